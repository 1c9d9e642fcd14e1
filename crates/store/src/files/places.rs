//! Where Toolweir's files lie.

use std::env;
use std::path::{self, Path, PathBuf};

use crate::error::{AtPath, StoreError};

#[derive(Debug, Clone)]
pub struct Places {
    pub config: PathBuf,
    pub lock: PathBuf,
    pub state: PathBuf,
    pub home: PathBuf,
}

impl Places {
    /// Finds them from `config` and the environment. The working directory is never searched: a cloned repository must not bring its own policy.
    pub fn find(config: Option<PathBuf>) -> Result<Self, StoreError> {
        let home = env::home_dir().filter(|home| home.is_absolute()).ok_or(StoreError::NoHome)?;
        let config = config.or_else(|| variable("TOOLWEIR_CONFIG")).unwrap_or_else(|| Self::default_config(&home));
        let state = variable("TOOLWEIR_STATE")
            .unwrap_or_else(|| base(&home, "XDG_STATE_HOME", ".local/state").join("toolweir"));
        let config = path::absolute(&config).at_path("find", &config)?;
        let state = path::absolute(&state).at_path("find", &state)?;
        Ok(Self { lock: config.with_file_name("toolweir.lock"), config, state, home })
    }

    /// The arguments that another Toolweir command needs to find this config.
    pub fn config_arguments(&self) -> Vec<String> {
        let is_usual = self.config == Self::default_config(&self.home);
        if is_usual { Vec::new() } else { vec!["--config".into(), self.config.display().to_string()] }
    }

    /// The command that reviews this config's servers, for the user to paste.
    pub fn review_command(&self) -> String {
        let arguments = self.config_arguments();
        let words = ["toolweir", "review"].into_iter().chain(arguments.iter().map(String::as_str));
        shlex::try_join(words).unwrap_or_default()
    }

    fn default_config(home: &Path) -> PathBuf {
        base(home, "XDG_CONFIG_HOME", ".config").join("toolweir/toolweir.toml")
    }
}

fn base(home: &Path, name: &str, fallback: &str) -> PathBuf {
    variable(name).filter(|path| path.is_absolute()).unwrap_or_else(|| home.join(fallback))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
