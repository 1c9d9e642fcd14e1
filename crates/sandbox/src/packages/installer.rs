//! Runs npm and uv in a sandbox that holds their runtime, one folder, and the way to the user's registry.

use std::fs;
use std::path::{Path, PathBuf};

use toolweir_policy::config::{Grants, ServerConfig};
use toolweir_policy::hosts;

use crate::installed::is_installed;
use crate::invocation::{Invocation, absolute};
use crate::terms::Terms;
use crate::{Host, LaunchError, Mode, find_program};

/// Where an installer keeps its own settings, which name the registry and may hold its token.
struct Settings {
    variables: &'static str,
    file_variable: &'static str,
    user_file: &'static str,
    system_file: &'static str,
}

const NPM: Settings = Settings {
    variables: "NPM_CONFIG_",
    file_variable: "NPM_CONFIG_USERCONFIG",
    user_file: "~/.npmrc",
    system_file: "/etc/npmrc",
};
const UV: Settings = Settings {
    variables: "UV_",
    file_variable: "UV_CONFIG_FILE",
    user_file: "~/.config/uv/uv.toml",
    system_file: "/etc/uv/uv.toml",
};

pub struct Installer<'a> {
    host: &'a Host,
    mode: Option<Mode>,
    pub settings: &'a ServerConfig,
    pub folder: PathBuf,
    /// An interpreter that the installer needs beside its own.
    pub interpreter: std::cell::OnceCell<PathBuf>,
}

/// What a step may reach.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Registry,
    /// A package's own code runs: it gets the server's hosts, and none of the installer's settings.
    ServersHosts,
}

impl<'a> Installer<'a> {
    pub async fn new(host: &'a Host, settings: &'a ServerConfig, folder: &Path) -> Result<Self, LaunchError> {
        let mode = match host.mode().await {
            Err(_) if settings.sandbox.danger_unconfined => None,
            mode => Some(mode?),
        };
        Ok(Self { host, mode, settings, folder: folder.canonicalize()?, interpreter: Default::default() })
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> Result<(), LaunchError> {
        Ok(fs::write(self.folder.join(name), text)?)
    }

    /// The launcher that the config names by its path, or its sibling, if that is the user's own; else the one on `PATH`.
    pub fn tool(&self, name: &str) -> Result<PathBuf, LaunchError> {
        let beside = self
            .settings
            .command
            .as_ref()
            .filter(|command| command.contains('/'))
            .map(|command| absolute(command, Path::new("/")).with_file_name(name));
        let on_path = || find_program(name, &std::env::var("PATH").unwrap_or_default(), Path::new("/"));
        match beside.filter(|path| path.is_file()) {
            Some(path) if is_installed(&path) => Ok(path),
            Some(path) => on_path().map_err(|_| {
                let path = path.display();
                LaunchError::Unpinnable(format!("{path} is not known to be your own. Put its folder on your PATH"))
            }),
            None => on_path(),
        }
    }

    pub async fn run(&self, tool: &str, args: &[&str], reach: Reach) -> Result<(), LaunchError> {
        let home = &self.host.places.home;
        let mut invocation = Invocation::bare(self.folder.clone(), self.mode.is_some());
        invocation.args = args.iter().map(|arg| (*arg).into()).collect();
        invocation.set_program(&self.tool(tool)?.to_string_lossy(), home)?;
        self.interpreter.get().inspect(|interpreter| invocation.runtime.add_interpreter(interpreter, home));
        // Both installers resolve names through the C library.
        invocation.runtime.is_interpreted = true;
        let net = if reach == Reach::Registry {
            self.give_settings(tool, &mut invocation).await
        } else {
            self.settings.sandbox.hosts().into()
        };
        // A cache that outlived one install could poison the next: uv does not check its own again.
        let cache = self.folder.join(".cache");
        invocation
            .env
            .extend(["NPM_CONFIG_CACHE", "UV_CACHE_DIR"].map(|name| (name.into(), cache.display().to_string())));
        let mut terms = Terms::new(self.mode, &Grants { net: Some(net), memory_mb: Some(8192), ..Grants::default() })?;
        terms.wishes.private.push(self.folder.clone());
        let (has_succeeded, output) = self.host.run(invocation, terms).await?.running.finish().await?;
        let _ = fs::remove_dir_all(cache);
        if has_succeeded {
            Ok(())
        } else {
            Err(LaunchError::Installer { step: format!("`{tool} {}`", args[..2.min(args.len())].join(" ")), output })
        }
    }

    /// Passes the user's registry settings on, and returns the hosts to grant: any public one, and those that the settings name.
    async fn give_settings(&self, tool: &str, invocation: &mut Invocation) -> Vec<String> {
        let own = if tool == "npm" { NPM } else { UV };
        let is_setting = |name: &str| {
            let name = name.to_ascii_uppercase();
            name.starts_with(own.variables) && !name.contains("CACHE") && !name.contains("PROXY")
        };
        let variables: Vec<_> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| is_setting(name))
            .collect();
        let mut texts: Vec<_> = variables.iter().map(|(_, value)| value.clone()).collect();
        invocation.env.extend(variables);
        let file = invocation
            .env
            .get(own.file_variable)
            .map_or_else(|| absolute(own.user_file, Path::new("/")), PathBuf::from);
        // A copy, since the original lies in a place that sandboxes hide.
        let copy = self.folder.join(".cache").join(own.file_variable);
        if fs::create_dir_all(self.folder.join(".cache")).and_then(|()| fs::copy(&file, &copy)).is_ok() {
            invocation.env.insert(own.file_variable.into(), copy.display().to_string());
            texts.extend(fs::read_to_string(copy));
        }
        texts.extend(fs::read_to_string(own.system_file));
        invocation.runtime.paths.push(own.system_file.into());

        let mut net = vec!["*".to_owned()];
        let addresses = texts
            .iter()
            .flat_map(|text| text.split([' ', '\n', '\r', '=', '"', '\'', ',']))
            .filter(|word| word.starts_with("http"));
        for (url, grant) in
            addresses.filter_map(|address| url::Url::parse(address).ok().zip(hosts::of_address(address)))
        {
            // A company's registry is often on a private address, which needs a grant of its own.
            let found =
                toolweir_net::resolve(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(443))
                    .await;
            net.extend(found.iter().flatten().map(ToString::to_string).chain([grant]));
        }
        net
    }
}
