//! Starts a configured server: its secrets, its pinned program or package, and what its profile adds.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use toolweir_egress::Credential;
use toolweir_policy::config::container::Container;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::config::{Grants, ServerConfig};
use toolweir_policy::servers::catalog::Server;
use toolweir_store::Principal;
use toolweir_wire::Digest;

use crate::error::LaunchError;
use crate::git;
use crate::home::{Home, left_by_npx};
use crate::launch::host::{Event, Host, Protection};
use crate::launch::run::{Launched, RunOptions};
use crate::program::invocation::{Invocation, absolute, expand, host_grants, working_directory};
use crate::program::scripts;
use crate::spec::FileView;

/// For a `PATH` that must not be empty, and must find nothing. Every sandbox can look into it, which Node's `spawn` and
/// Python's `subprocess` need in order to report a program as missing.
const NO_PROGRAMS: &str = "/dev";

/// The installed package that runs in the place of a launcher such as `npx`.
pub struct PackageProgram {
    pub program: PathBuf,
    /// Holds the package and all that it depends on.
    pub folder: PathBuf,
    pub args: Vec<String>,
}

impl Host {
    /// `roots` are the client's folders that the user has confirmed.
    pub async fn launch(
        &self,
        server: &Server,
        package: Option<PackageProgram>,
        principal: &Principal,
        roots: &[PathBuf],
        listener: Rc<dyn Fn(Event)>,
    ) -> Result<Launched, LaunchError> {
        let settings = &server.settings;
        let mode = if let Protection::Sandbox(mode) = self.protection(settings).await? { Some(mode) } else { None };
        let mut options = RunOptions {
            listener: Some(listener),
            ..RunOptions::at(mode, &settings.sandbox, &working_directory(settings)?, roots)?
        };
        let (mut seen, mut real) = (BTreeMap::new(), Vec::new());
        for (name, secret) in &settings.secrets {
            let value = toolweir_secrets::read(settings, name, secret)?;
            let hosts = host_grants(&secret.hosts)?;
            options.hosts.extend(hosts.clone());
            real.push(value.clone());
            if mode.is_some() && !hosts.is_empty() && !value.is_empty() {
                let credential = Credential::new(value, hosts, secret.header.as_deref());
                seen.insert(name.clone(), credential.placeholder.clone());
                options.credentials.push(credential);
            } else {
                seen.insert(name.clone(), value);
            }
        }
        let mut invocation = self.invocation(settings, package, &seen, roots, mode.is_some())?;
        if mode.is_some() {
            real.extend(invocation.withhold_tokens(settings, &mut options.credentials)?);
        }
        check_digest(server, &invocation)?;
        let granted = options.path_grants.read.iter().chain(&options.path_grants.write);
        let granted: Vec<_> = granted.filter_map(|grant| grant.canonicalize().ok()).collect();
        let scripts = scripts::check(server)?;
        if mode.is_some() {
            scripts.add_to(&mut invocation, &granted, &self.places.home);
        }
        let is_wanted = settings.sandbox.lasting_home.unwrap_or(mode.is_some());
        options.home = is_wanted.then(|| Home::open(&self.places, server, principal)).transpose()?;
        self.apply_profile(server, &mut invocation, &mut options)?;
        let search_path = invocation.env.get("PATH").map_or("", String::as_str);
        let grants = options.path_grants.read.iter().chain(&options.path_grants.write);
        options.git = mode.and_then(|_| git::find(grants, &self.places.home, search_path));
        Ok(Launched { secrets: real, ..self.run(invocation, options).await? })
    }

    /// The key and digest for the lock of a server that is a local file.
    pub fn program_digest(&self, settings: &ServerConfig) -> Result<Option<(String, Digest)>, LaunchError> {
        Ok(self.sketch(settings)?.program_digest()?)
    }

    /// The file that `program_digest` is of.
    pub fn program_file(&self, settings: &ServerConfig) -> Option<PathBuf> {
        Some(self.sketch(settings).ok()?.runtime.entry?.0)
    }

    /// Fails if a server is a local file, and not the pinned one.
    pub fn check_program(&self, server: &Server) -> Result<(), LaunchError> {
        scripts::check(server)?;
        let is_local = server.settings.command.is_some() && PackageRequest::read(&server.settings).is_none();
        if is_local { check_digest(server, &self.sketch(&server.settings)?) } else { Ok(()) }
    }

    /// Enough of an invocation to tell which file would run. It reads no secret.
    fn sketch(&self, settings: &ServerConfig) -> Result<Invocation, LaunchError> {
        let env = settings
            .env
            .iter()
            .filter(|(name, _)| *name == "PATH")
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let args =
            settings.args.iter().map(|arg| if expand(arg).is_ok() { arg.clone() } else { String::new() }).collect();
        self.invocation(&ServerConfig { env, args, ..settings.clone() }, None, &BTreeMap::new(), &[], true)
    }

    /// Fails if a server's grants are ones that no sandbox gives.
    pub async fn check_grants(&self, settings: &ServerConfig) -> Result<(), LaunchError> {
        let Protection::Sandbox(mode) = self.protection(settings).await? else { return Ok(()) };
        let grants = Grants { net: None, ..settings.sandbox.clone() };
        let options = RunOptions::at(Some(mode), &grants, &working_directory(settings)?, &[])?;
        FileView::new(&options.path_grants, &self.places.home, &self.places, mode).map(drop)
    }

    /// `package` is the server's installed package, if its command is a launcher.
    fn invocation(
        &self,
        settings: &ServerConfig,
        package: Option<PackageProgram>,
        secrets: &BTreeMap<String, String>,
        roots: &[PathBuf],
        is_confined: bool,
    ) -> Result<Invocation, LaunchError> {
        let mut invocation = Invocation::of(settings, secrets, is_confined)?;
        let (program, args, takes_script) = match &package {
            // A runner such as `tsx` is given a script of the user's.
            Some(package) => (package.program.to_string_lossy().into(), &package.args, settings.builtin.is_none()),
            None => (
                expand(settings.command.as_deref().unwrap_or_default())?,
                &settings.args,
                Container::read(settings).is_none(),
            ),
        };
        invocation.set_args(args, secrets, roots)?;
        invocation.runtime.paths.extend(package.as_ref().map(|package| package.folder.clone()));
        invocation.set_program(&program, &self.places.home)?;
        // A package is pinned by its hashes and a container not at all, so neither has a file of its own to pin.
        let has_own_file = package.is_none() && takes_script;
        invocation.runtime.entry.take_if(|_| !has_own_file);
        if takes_script {
            invocation.runtime.add_script_among(&invocation.args, &invocation.cwd, &self.places.home);
        }
        invocation.runtime.entry.take_if(|_| !has_own_file);
        Ok(invocation)
    }

    fn apply_profile(
        &self,
        server: &Server,
        invocation: &mut Invocation,
        options: &mut RunOptions,
    ) -> Result<(), LaunchError> {
        let Some(profile) = &server.settings.builtin else { return Ok(()) };
        let runtime: Vec<_> =
            profile.runtime.iter().map(|path| absolute(path, Path::new("/"))).filter(|path| path.exists()).collect();
        if let Some((variable, folder)) =
            profile.browsers_variable.as_ref().zip(runtime.first().filter(|path| path.starts_with(&self.places.home)))
        {
            invocation.env.entry(variable.clone()).or_insert(folder.display().to_string());
        }
        invocation.runtime.paths.extend(runtime);
        for grant in options.path_grants.write.iter().filter(|path| profile.keeps_data() && path.extension().is_none())
        {
            let named = profile.data_file.as_ref().and_then(|data| invocation.env.get(&data.variable));
            let is_the_file = invocation.args.iter().chain(named).any(|word| absolute(word, &invocation.cwd) == *grant);
            if !is_the_file {
                let _ = fs::create_dir_all(grant);
            }
        }
        if profile.bare_path && options.mode.is_some() {
            invocation.env.insert("PATH".into(), NO_PROGRAMS.into());
        }
        // A cloned repository could make it a link to anywhere.
        let output =
            profile.output_folder.as_ref().map(|name| invocation.cwd.join(name)).filter(|folder| !folder.is_symlink());
        options.output_folder = output.filter(|folder| fs::create_dir_all(folder).is_ok());
        options.path_grants.write.extend(options.output_folder.clone());
        if let Some((variable, folder)) = profile.output_variable.as_ref().zip(options.output_folder.as_ref())
            && options.mode.is_some()
        {
            invocation.env.entry(variable.clone()).or_insert(folder.display().to_string());
            // The server keeps git out of that folder only when it has chosen the folder itself.
            let _ = fs::File::create_new(folder.join(".gitignore")).and_then(|mut file| file.write_all(b"*\n"));
        }
        if let Some((data, home)) = profile.data_file.as_ref().zip(options.home.as_ref())
            && server.settings.sandbox.lasting_home == Some(true)
        {
            let file = home.folder.join(invocation.env.get(&data.variable).unwrap_or(&data.name));
            if fs::symlink_metadata(&file).is_err()
                && let Some(earlier) = PackageRequest::read(&server.settings)
                    .and_then(Result::ok)
                    .and_then(|request| left_by_npx(&self.places.home, &request, &data.in_package))
            {
                io::copy(&mut fs::File::open(earlier)?, &mut fs::File::create_new(&file)?)?;
            }
            invocation.env.insert(data.variable.clone(), file.display().to_string());
        }
        Ok(())
    }
}

fn check_digest(server: &Server, invocation: &Invocation) -> Result<(), LaunchError> {
    match (invocation.program_digest()?, &invocation.runtime.entry) {
        (Some((platform, digest)), Some((path, _)))
            if !server.settings.danger_unpinned && server.pins.program.get(&platform) != Some(&digest) =>
        {
            Err(LaunchError::ProgramChanged(path.clone()))
        }
        _ => Ok(()),
    }
}
