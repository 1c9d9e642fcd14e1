//! Runs npm and uv in a sandbox that holds their runtime, one folder, and the way to the server's registry.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toolweir_paths::{absolute, is_installed};
use toolweir_policy::config::Grants;
use toolweir_policy::hosts;
use toolweir_sandbox::program::Invocation;
use toolweir_sandbox::{Backend, Finished, LocalMachine, find_program, read_untrusted};
use toolweir_secrets::run_blocking;

use super::registry::{PackageLauncher, RegistrySettings, Trust};
use crate::cache;
use crate::error::{PackageError, PinObstacle};
use crate::git::Mirrors;

/// Python refuses to start with this variable set to no number, unless it is in isolated mode. uv asks an interpreter
/// about itself in that mode, and builds packages outside it. So uv resolves as ever, and stops where it would build.
pub const NO_PYTHON: (&str, &str) = ("PYTHONHASHSEED", "no-builds");

const OWN_CACHE: &str = ".cache";
const LONGEST_OUTPUT: u64 = 64 << 20;

#[derive(Clone)]
pub struct Installer<'a> {
    machine: &'a LocalMachine,
    backend: Option<Backend>,
    pub launcher: &'a PackageLauncher<'a>,
    pub registry: RegistrySettings,
    pub folder: PathBuf,
    /// An interpreter that the installer needs beside its own.
    pub interpreter: Option<PathBuf>,
    /// For the steps that run no package's code. The others have a cache in `folder`.
    pub shared_cache: Option<PathBuf>,
    /// Set if the request names a repository.
    pub mirrors: Option<&'a Mirrors>,
    /// The launcher's options that npm or `uv pip` is given as they are.
    arguments: Vec<String>,
}

/// What a step may reach.
#[derive(Clone, Copy, PartialEq)]
pub enum StepAccess {
    /// With the user's logins, so no package's code may run.
    Registry,
    /// A Python package is built: it gets the registry for its tools, and no login.
    RegistryWithoutLogins,
    /// The same, with only what earlier steps have fetched.
    Nothing,
    /// An install script runs: it gets the server's hosts, and none of the installer's settings.
    ServersHosts,
}

impl<'a> Installer<'a> {
    pub async fn new(
        machine: &'a LocalMachine,
        launcher: &'a PackageLauncher<'a>,
        registry: RegistrySettings,
        folder: &Path,
    ) -> Result<Self, PackageError> {
        let backend = match machine.backend().await {
            Err(_) if launcher.settings.sandbox.danger_unconfined => None,
            backend => Some(backend?),
        };
        // The cache holds what the user's logins have fetched.
        let shared_cache = (launcher.trust == Trust::Approved).then(|| cache::folder(machine));
        Ok(Self {
            machine,
            backend,
            launcher,
            registry,
            folder: folder.canonicalize()?,
            interpreter: None,
            shared_cache,
            mirrors: launcher.mirrors(machine).await?,
            arguments: launcher
                .request
                .installer_args
                .iter()
                .map(|text| launcher.expand(text))
                .collect::<Result<_, _>>()?,
        })
    }

    /// The same installer in an empty folder, which lasts as long as the second value.
    pub fn in_new_folder(&self) -> Result<(Self, tempfile::TempDir), PackageError> {
        let folder = tempfile::Builder::new().prefix("toolweir-build-").tempdir()?;
        Ok((Self { folder: folder.path().canonicalize()?, ..self.clone() }, folder))
    }

    /// Writes a file in the installer's folder, and never through a link that an earlier step may have left.
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> Result<(), PackageError> {
        let _ = fs::remove_file(self.folder.join(name));
        Ok(fs::File::create_new(self.folder.join(name))?.write_all(text.as_ref())?)
    }

    pub fn read(&self, file: impl AsRef<Path>) -> Result<String, PackageError> {
        let text =
            read_untrusted(&self.folder.join(&file), LONGEST_OUTPUT).and_then(|bytes| String::from_utf8(bytes).ok());
        text.ok_or_else(|| PackageError::NoInstallerOutput(file.as_ref().into()))
    }

    pub async fn remove_own_cache(&self) {
        let cache = self.folder.join(OWN_CACHE);
        let _ = run_blocking(move || fs::remove_dir_all(cache)).await;
    }

    /// The installer's `PATH`. The entry's picks the Node or the Python, as far as its folders are the user's own.
    pub fn search_path(&self) -> String {
        let own = self.launcher.variable("PATH").unwrap_or_default();
        let folders = own.split(':').filter(|folder| is_installed(&Path::new(folder).join("program")));
        folders.map(|folder| format!("{folder}:")).collect::<String>() + &env::var("PATH").unwrap_or_default()
    }

    /// The launcher that the config names by its path, or its sibling, if that is the user's own; else the one on
    /// `PATH`.
    pub fn tool(&self, name: &str) -> Result<PathBuf, PackageError> {
        let command = self.launcher.settings.command.as_ref().filter(|command| command.contains('/'));
        let beside = command.map(|command| absolute(command, Path::new("/")).with_file_name(name));
        let on_path = || find_program(name, &self.search_path(), Path::new("/"));
        match beside.filter(|path| path.is_file()) {
            Some(path) if is_installed(&path) => Ok(path),
            Some(path) => on_path().map_err(|_| PinObstacle::UnknownInstaller(path).into()),
            None => Ok(on_path()?),
        }
    }

    pub async fn run(&self, tool: &str, args: &[&str], access: StepAccess) -> Result<(), PackageError> {
        let mut args = args.to_vec();
        // Each of these commands starts with two words that belong together.
        if let ["pip" | "install" | "ci" | "pack", _, ..] = args[..] {
            args.splice(2..2, self.arguments.iter().map(String::as_str));
        }
        self.run_program(&self.tool(tool)?, &args, access).await
    }

    pub async fn run_program(&self, program: &Path, args: &[&str], access: StepAccess) -> Result<(), PackageError> {
        let home = &self.machine.places().home;
        let mut invocation = Invocation::bare(self.folder.clone(), self.backend.is_some());
        invocation.args = args.iter().map(|arg| (*arg).into()).collect();
        invocation.env.insert("PATH".into(), self.search_path());
        invocation.set_program(&program.to_string_lossy(), home)?;
        if let Some(interpreter) = &self.interpreter {
            invocation.runtime.add_interpreter(interpreter, home);
        }
        // Both installers resolve names through the C library.
        invocation.runtime.is_interpreted = true;
        let registry = match access {
            StepAccess::Registry => self.registry.clone(),
            StepAccess::RegistryWithoutLogins | StepAccess::Nothing => self.registry.without_logins(),
            StepAccess::ServersHosts => RegistrySettings::default(),
        };
        let net = match access {
            StepAccess::Registry | StepAccess::RegistryWithoutLogins => hosts_to_grant(&registry).await,
            StepAccess::Nothing => Vec::new(),
            StepAccess::ServersHosts => self.launcher.settings.sandbox.hosts().into(),
        };
        if access == StepAccess::ServersHosts {
            // node-gyp would download the headers that Node has brought along.
            let node = invocation.runtime.bin.as_ref().and_then(|bin| bin.join("node").canonicalize().ok());
            let prefix = node.as_ref().and_then(|node| node.ancestors().nth(2));
            let prefix = prefix.filter(|prefix| prefix.join("include/node/node.h").is_file());
            invocation.env.extend(prefix.map(|prefix| ("npm_config_nodedir".into(), prefix.display().to_string())));
        }
        let _copies = self.give_settings(registry, &mut invocation)?;
        if let Some(mirrors) = self.mirrors {
            invocation.runtime.paths.push(mirrors.folder().into());
            invocation.env.extend(mirrors.variables(&self.launcher.request.repositories));
        }
        let shared = self.shared_cache.as_ref().filter(|_| access == StepAccess::Registry);
        let shared = shared.map(fs::canonicalize).transpose()?;
        let cache = shared.clone().unwrap_or_else(|| self.folder.join(OWN_CACHE)).display().to_string();
        let mut variables = vec![("NPM_CONFIG_CACHE", &*cache), ("UV_CACHE_DIR", &cache), ("UV_NO_WRAP", "1")];
        variables.extend((access == StepAccess::Registry).then_some(NO_PYTHON));
        variables.extend((access == StepAccess::Nothing).then_some(("UV_OFFLINE", "1")));
        invocation.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));

        let grants = Grants { net: Some(net), memory_mb: Some(8192), ..Grants::default() };
        let Finished { has_succeeded, output } =
            self.machine.run_in_folder(invocation, shared, self.backend, &grants).await?;
        if has_succeeded {
            Ok(())
        } else {
            let tool = program.file_name().unwrap_or_default().display();
            Err(PackageError::InstallerFailed {
                step: format!("`{tool} {}`", args[..2.min(args.len())].join(" ")),
                output,
            })
        }
    }

    /// Writes the settings for one step into files. They lie in the state, where no server's grant reaches the logins
    /// in them.
    fn give_settings(
        &self,
        registry: RegistrySettings,
        invocation: &mut Invocation,
    ) -> Result<tempfile::TempDir, PackageError> {
        toolweir_store::create_private_folder(&self.machine.places().state)?;
        let copies = tempfile::Builder::new().prefix("installer-").tempdir_in(&self.machine.places().state)?;
        invocation.env.extend(registry.variables);
        for (variable, text) in registry.files {
            fs::write(copies.path().join(variable), text)?;
            invocation.env.insert(variable.into(), copies.path().join(variable).display().to_string());
        }
        invocation.runtime.paths.extend(registry.paths.into_iter().filter(|path| path.is_file()));
        invocation.runtime.paths.push(copies.path().into());
        Ok(copies)
    }
}

/// The hosts for a step: any public one, and the registries. A company's is often on a private address, which needs a
/// grant of its own.
async fn hosts_to_grant(registry: &RegistrySettings) -> Vec<String> {
    let mut net = vec!["*".to_owned()];
    let addresses = registry.addresses.iter();
    for (url, grant) in addresses.filter_map(|address| url::Url::parse(address).ok().zip(hosts::of_address(address))) {
        let port = url.port_or_known_default().unwrap_or(443);
        let found = toolweir_net::resolve(url.host_str().unwrap_or_default(), port).await;
        net.extend(found.iter().flatten().map(ToString::to_string).chain([grant]));
    }
    net
}
