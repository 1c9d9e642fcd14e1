//! Chooses the Python that `uvx` would.

use std::path::{Path, PathBuf};

use tokio::process::Command;
use toolweir_paths::is_installed;
use toolweir_policy::pins::package::PackagePin;
use toolweir_sandbox::program::resolve_shim;

use crate::error::{PackageError, PinObstacle};
use crate::installer::Installer;

/// What a pin that names no Python was resolved for.
const OLDEST: &str = ">=3.10";
const PREFERENCES: [&str; 3] = ["UV_MANAGED_PYTHON", "UV_NO_MANAGED_PYTHON", "UV_PYTHON_PREFERENCE"];

pub struct Python {
    pub path: String,
    /// Such as `3.12`.
    pub version: String,
}

impl Python {
    /// The version that the pin was resolved for, or else a newer one.
    pub async fn for_pin(installer: &Installer<'_>, pin: &PackagePin) -> Result<Self, PackageError> {
        match (&pin.python, pin.origin().python) {
            (None, Some(version)) => match Self::find(installer, Some(&version)).await {
                Err(_) => Self::find(installer, Some(&format!(">={version}"))).await,
                found => found,
            },
            (asked, _) => Self::find(installer, Some(asked.as_deref().unwrap_or(OLDEST))).await,
        }
    }

    pub async fn find(installer: &Installer<'_>, wanted: Option<&str>) -> Result<Self, PackageError> {
        // uv runs the interpreter to learn about it.
        if let Some(path) = wanted.filter(|wanted| wanted.contains('/') && !is_installed(wanted.as_ref())) {
            return Err(PinObstacle::UnknownPython(path.into()).into());
        }
        if let Some(program) = wanted.filter(|wanted| !names_python(wanted)) {
            return Err(PinObstacle::NotPython(program.into()).into());
        }
        let path = ask_uv(installer, &[], wanted).await?;
        let version = ask_uv(installer, &["--show-version"], Some(&path)).await?;
        Ok(Self {
            path: resolve_shim(&PathBuf::from(path))?.canonicalize()?.display().to_string(),
            version: version.split('.').take(2).collect::<Vec<_>>().join("."),
        })
    }

    /// The oldest newer Python that a failed resolution says a package needs. `uvx` tries once more with that one.
    pub fn newer_one_in(&self, output: &str) -> Option<String> {
        let own = minor(self.version.strip_prefix("3.")?)?;
        let needed =
            ["Python>=3.", "Python>3.", "Python==3."].into_iter().flat_map(|words| output.split(words).skip(1));
        needed.filter_map(minor).filter(|needed| *needed > own).min().map(|minor| format!("3.{minor}"))
    }
}

/// Whether `--python` names a Python. uv takes any other word for a program on the `PATH`, and runs that.
fn names_python(wanted: &str) -> bool {
    const STARTS: [&str; 12] = ["python", "cpython", "pypy", "graalpy", "cp3", "pp3", "3", "<", ">", "=", "~=", "!="];
    let name = wanted.rsplit('/').next().unwrap_or(wanted).to_lowercase();
    STARTS.iter().any(|start| name.starts_with(start))
        || ["", "any", "default"].contains(&name.as_str())
        || (wanted.starts_with('/') && Path::new(wanted).is_dir())
}

fn minor(text: &str) -> Option<u32> {
    text.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

async fn ask_uv(installer: &Installer<'_>, options: &[&str], wanted: Option<&str>) -> Result<String, PackageError> {
    let preferences = installer.registry.variables.iter().filter(|(name, _)| PREFERENCES.contains(&name.as_str()));
    let mut command = Command::new(installer.tool("uv")?);
    command.args(["python", "find", "--system", "--no-project"]).args(options).arg("--").args(wanted);
    let answer = command.envs(preferences).env("PATH", installer.search_path()).current_dir("/").output().await?;
    if !answer.status.success() {
        let version = wanted.filter(|wanted| wanted.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'));
        let version = version.map(|version| format!(" {version}")).unwrap_or_default();
        return Err(PackageError::InstallerFailed {
            step: format!("finding Python{version} (`uv python install{version}` gets it)"),
            output: String::from_utf8_lossy(&answer.stderr).into(),
        });
    }
    Ok(String::from_utf8_lossy(&answer.stdout).trim().into())
}
