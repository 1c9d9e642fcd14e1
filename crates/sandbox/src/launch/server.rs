//! Starts a configured server: reads its secrets, checks its program against the lock, and gathers what it is allowed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toolweir_egress::Credential;
use toolweir_paths::{GrantedPaths, expand, working_directory};
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::container::Container;
use toolweir_policy::config::package::{PackageRequest, StartOptions};
use toolweir_policy::servers::catalog::Server;
use toolweir_secrets::run_blocking;
use toolweir_store::{Places, Principal};
use toolweir_wire::Digest;

use super::grants::{self, GrantHistory};
use super::machine::LocalMachine;
use super::run::{Launched, RunOptions, SandboxOwner};
use super::{env_files, profile};
use crate::backend::Backend;
use crate::error::LaunchError;
use crate::git::GitSources;
use crate::home::{Home, HomeOwner};
use crate::program::invocation::{Invocation, host_grants};
use crate::program::scripts;
use crate::spec::{FileView, SandboxPaths};

/// The installed package that runs in the place of a launcher such as `npx`.
pub struct PackageProgram {
    pub program: PathBuf,
    /// Holds the package and all that it depends on.
    pub folder: PathBuf,
    pub args: Vec<String>,
    /// The programs of these packages, which a launcher puts on the `PATH`.
    pub programs: PathBuf,
    pub start: StartOptions,
}

/// All that a start needs to know of a server, in a form that can go to another thread.
struct ServerStart {
    places: Places,
    backend: Option<Backend>,
    owner: HomeOwner,
    settings: ServerConfig,
    /// The lock's digests of its program and scripts.
    pins: BTreeMap<String, Digest>,
    package: Option<PackageProgram>,
    roots: Vec<PathBuf>,
}

impl LocalMachine {
    /// Starts a server. `package` is what runs in the place of its launcher, if its command is one. `roots` are the
    /// client's folders that the user has confirmed.
    pub async fn launch(
        &self,
        server: &Server,
        package: Option<PackageProgram>,
        principal: &Principal,
        roots: &[PathBuf],
        owner: SandboxOwner,
    ) -> Result<Launched, LaunchError> {
        let configured = server.config.servers.keys().cloned().collect();
        let start = ServerStart {
            places: self.places.clone(),
            backend: self.isolation(&server.settings).await?.backend(),
            owner: HomeOwner { name: server.name.clone(), principal: principal.clone(), configured },
            settings: server.settings.clone(),
            pins: server.pins.program.clone(),
            package,
            roots: roots.into(),
        };
        let (invocation, options, secrets) = run_blocking(move || start.gather()).await?;
        Ok(Launched { secrets, ..self.run(invocation, options, owner).await? })
    }

    /// The key and digest for the lock of a server that is a local file.
    pub fn program_digest(&self, settings: &ServerConfig) -> Result<Option<(String, Digest)>, LaunchError> {
        Ok(self.invocation_without_secrets(settings)?.program_digest()?)
    }

    /// The file that `program_digest` is of.
    pub fn program_file(&self, settings: &ServerConfig) -> Option<PathBuf> {
        Some(self.invocation_without_secrets(settings).ok()?.runtime.entry?.0)
    }

    /// Fails if a server is a local file, and not the pinned one.
    pub fn check_program(&self, server: &Server) -> Result<(), LaunchError> {
        let (settings, pins) = (&server.settings, &server.pins.program);
        scripts::approved(settings, pins)?;
        let is_local = settings.command.is_some() && PackageRequest::read(settings).is_none();
        if is_local { check_digest(settings, pins, &self.invocation_without_secrets(settings)?) } else { Ok(()) }
    }

    /// Fails if a server's grants are ones that no sandbox gives.
    pub async fn check_grants(&self, settings: &ServerConfig) -> Result<(), LaunchError> {
        let Some(backend) = self.isolation(settings).await?.backend() else { return Ok(()) };
        let grants = grants::resolve(&settings.sandbox, &working_directory(settings)?, &[])?;
        GrantHistory::new(&self.places).check(&grants, backend.guarantees())?;
        let paths = SandboxPaths { grants, ..SandboxPaths::default() };
        FileView::new(&paths, &self.places.home, &self.places, backend.guarantees()).map(drop)
    }

    /// Enough of an invocation to tell which file would run.
    fn invocation_without_secrets(&self, settings: &ServerConfig) -> Result<Invocation, LaunchError> {
        let mut settings = settings.clone();
        settings.env.retain(|name, _| name == "PATH");
        for argument in settings.args.iter_mut().filter(|argument| expand(argument).is_err()) {
            argument.clear();
        }
        invocation_of(&settings, None, &BTreeMap::new(), &[], &self.places, true)
    }
}

impl ServerStart {
    /// Works out what to run and what it is allowed. Also returns the real values of its secrets.
    fn gather(self) -> Result<(Invocation, RunOptions, Vec<String>), LaunchError> {
        let Self { places, settings, pins, roots, .. } = &self;
        let is_confined = self.backend.is_some();
        let mut options = RunOptions::new(self.backend, &settings.sandbox)?;
        let grants = grants::resolve(&settings.sandbox, &working_directory(settings)?, roots)?;
        let history = GrantHistory::new(places);
        if let Some(backend) = self.backend {
            history.check(&grants, backend.guarantees())?;
        }
        options.files.paths.grants = grants;
        options.reports_tries = toolweir_policy::access::is_watched(settings);

        let (mut shown, mut real) = (BTreeMap::new(), Vec::new());
        for (name, secret) in &settings.secrets {
            let value = toolweir_secrets::read_secret_blocking(settings, name, secret)?;
            let hosts = host_grants(&secret.hosts)?;
            options.hosts.extend(hosts.clone());
            real.push(value.clone());
            if is_confined && !hosts.is_empty() && !value.is_empty() {
                let credential = Credential::new(value, hosts, secret.header.as_deref());
                shown.insert(name.clone(), credential.placeholder.clone());
                options.credentials.push(credential);
            } else {
                shown.insert(name.clone(), value);
            }
        }
        let mut invocation = invocation_of(settings, self.package.as_ref(), &shown, roots, places, is_confined)?;
        check_digest(settings, pins, &invocation)?;
        let scripts = scripts::approved(settings, pins)?;
        if is_confined {
            real.extend(invocation.withhold_tokens(settings, &mut options.credentials)?);
            scripts.add_to(&mut invocation, &real_paths(&options), &places.home);
        }

        if settings.sandbox.lasting_home.unwrap_or(is_confined) {
            options.files.home = Some(Home::open(places, &self.owner, settings)?);
        }
        profile::apply(settings, &places.home, &mut invocation, &mut options)?;
        // These come last, so that no variable from a file has a say in what the server is granted.
        if let Some(package) = self.package.as_ref().filter(|package| !package.start.env_files.is_empty()) {
            real.extend(env_files::load(&package.start.env_files, &mut invocation, &history, self.backend)?);
            if is_confined {
                real.extend(invocation.withhold_tokens(settings, &mut options.credentials)?);
            }
        }
        if is_confined {
            history.record(&options.files.paths.grants)?;
            let search_path = invocation.env.get("PATH").map_or("", String::as_str);
            options.files.git = GitSources::find(real_paths(&options), places, search_path);
        }
        Ok((invocation, options, real))
    }
}

impl PackageProgram {
    /// Does what the launcher would between finding the program and running it.
    fn apply_to(&self, invocation: &mut Invocation) -> Result<(), LaunchError> {
        if let Some(options) = &self.start.node_options {
            invocation.env.insert("NODE_OPTIONS".into(), expand(options)?);
        }
        let search_path = invocation.env.entry("PATH".into()).or_insert("/usr/bin:/bin".into());
        // At the end, they cover none of the user's own programs.
        *search_path += &format!(":{}", self.programs.display());
        Ok(())
    }
}

fn real_paths(options: &RunOptions) -> GrantedPaths {
    GrantedPaths(options.files.paths.grants.iter().map(|grant| grant.real.clone()).collect())
}

/// `secrets` are the values that the server is to see, by name.
fn invocation_of(
    settings: &ServerConfig,
    package: Option<&PackageProgram>,
    secrets: &BTreeMap<String, String>,
    roots: &[PathBuf],
    places: &Places,
    is_confined: bool,
) -> Result<Invocation, LaunchError> {
    let mut invocation = Invocation::of(settings, secrets, is_confined)?;
    let (program, args, takes_script) = match package {
        // A runner such as `tsx` is given a script of the user's.
        Some(package) => (package.program.to_string_lossy().into(), &package.args, !settings.has_built_in_profile()),
        None => (
            expand(settings.command.as_deref().unwrap_or_default())?,
            &settings.args,
            Container::read(settings).is_none(),
        ),
    };
    invocation.set_args(args, secrets, roots)?;
    invocation.runtime.paths.extend(package.map(|package| package.folder.clone()));
    invocation.set_program(&program, &places.home)?;
    package.map(|package| package.apply_to(&mut invocation)).transpose()?;
    // A package is pinned by its hashes and a container not at all, so neither has a file of its own to pin.
    let has_own_file = package.is_none() && takes_script;
    invocation.runtime.entry.take_if(|_| !has_own_file);
    if takes_script {
        invocation.runtime.add_script_among(&invocation.args, &invocation.cwd, &places.home);
    }
    invocation.runtime.entry.take_if(|_| !has_own_file);
    Ok(invocation)
}

fn check_digest(
    settings: &ServerConfig,
    pins: &BTreeMap<String, Digest>,
    invocation: &Invocation,
) -> Result<(), LaunchError> {
    match (invocation.program_digest()?, &invocation.runtime.entry) {
        (Some((platform, digest)), Some((path, _)))
            if !settings.danger_unpinned && pins.get(&platform) != Some(&digest) =>
        {
            Err(LaunchError::ProgramChanged(path.clone()))
        }
        _ => Ok(()),
    }
}
