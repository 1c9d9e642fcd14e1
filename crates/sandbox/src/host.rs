//! Starts a configured server on this machine, under the best confinement that has proved itself here.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use toolweir_policy::catalog::Server;
use toolweir_policy::config::{Grants, ServerConfig};
use toolweir_policy::container::Container;
use toolweir_policy::hosts::{self, HostGrant};
use toolweir_policy::package::Request;
use toolweir_store::{Places, create_private_folder, replace_file};
use toolweir_wire::Digest;

use crate::egress::{Credential, Egress};
use crate::invocation::{Invocation, TRUST, absolute, expand, working_directory};
use crate::spawn::{Confinement, Plan, Running, spawn};
use crate::view::{View, Wishes};
use crate::{LaunchError, Mode, Watch, packages, seatbelt, secrets};

const MEMORY_MB: u32 = 4096;
const PROCESSES: u32 = 1024;

pub struct Host {
    pub(crate) places: Places,
    mode: Cell<Option<Mode>>,
}

/// Something that the user should hear of. Its text is made of checked names only.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Event {
    /// A connection that this grant would have allowed.
    HostRefused(String),
    /// A request that no grant would have allowed.
    RequestRefused { host: String, why: &'static str },
}

pub struct Launched {
    pub running: Running,
    pub watch: Watch,
    /// The real values, for keeping them out of whatever a model reads.
    pub secrets: Vec<String>,
}

/// What is in force around a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    Sandbox(Mode),
    Container,
    Unconfined,
}

/// The grants of one start, with variables expanded.
#[derive(Default)]
pub(crate) struct Terms {
    pub mode: Option<Mode>,
    pub wishes: Wishes,
    pub hosts: Vec<HostGrant>,
    pub grants: Grants,
    pub lasting_home: Option<PathBuf>,
    pub output_folder: Option<PathBuf>,
    /// Files to put into a temporary home, by name.
    pub home_files: Vec<(&'static str, String)>,
    pub credentials: Vec<Credential>,
    pub listener: Option<Rc<dyn Fn(Event)>>,
}

impl Terms {
    /// For grants that are absolute and hold no variable.
    pub fn new(mode: Option<Mode>, grants: &Grants) -> Result<Self, LaunchError> {
        Self::at(mode, grants, Path::new("/"), &[])
    }

    fn at(mode: Option<Mode>, grants: &Grants, cwd: &Path, roots: &[PathBuf]) -> Result<Self, LaunchError> {
        let paths = |granted: &[String]| -> Result<Vec<_>, LaunchError> {
            let each = granted.iter().map(|path| {
                Ok(if path == Grants::ROOTS {
                    roots.to_vec()
                } else {
                    Vec::from_iter(Some(expand(path)?).filter(|path| !path.is_empty()).map(|path| absolute(&path, cwd)))
                })
            });
            Ok(each.collect::<Result<Vec<_>, LaunchError>>()?.concat())
        };
        let wishes = Wishes { read: paths(&grants.read)?, write: paths(&grants.write)?, ..Wishes::default() };
        Ok(Self { mode, wishes, hosts: host_grants(grants.hosts())?, grants: grants.clone(), ..Self::default() })
    }
}

fn host_grants(texts: &[String]) -> Result<Vec<HostGrant>, LaunchError> {
    let parse = |text: &String| {
        let expanded = expand(text)?;
        let host = if expanded.contains("://") { hosts::of_address(&expanded).unwrap_or_default() } else { expanded };
        // The value may hold a password, so the error names the grant as it was written.
        host.parse().map_err(|_| LaunchError::Other(format!("its grant `{text}` does not give a host")))
    };
    texts.iter().map(parse).collect()
}

impl Host {
    pub fn new(places: Places) -> Self {
        Self { places, mode: Cell::new(None) }
    }

    pub fn places(&self) -> &Places {
        &self.places
    }

    /// Each candidate mode with the outcome of its self-test, up to the first that passes.
    pub async fn test_modes(&self) -> Vec<(Mode, Result<(), LaunchError>)> {
        let mut outcomes = Vec::new();
        for &mode in Mode::CANDIDATES {
            outcomes.push((mode, mode.prove(self).await));
            if outcomes.last().is_some_and(|(_, outcome)| outcome.is_ok()) {
                self.mode.set(Some(mode));
                // Only the best mode is remembered, so that a mended machine gets it at once.
                let _ = (mode == Mode::CANDIDATES[0])
                    .then(|| replace_file(&self.proof_path(), self.circumstances().as_bytes()));
                return outcomes;
            }
            let _ = fs::remove_file(self.proof_path());
        }
        self.mode.set(None);
        outcomes
    }

    pub async fn mode(&self) -> Result<Mode, LaunchError> {
        if self.mode.get().is_none() {
            create_private_folder(&self.places.state)?;
            if fs::read_to_string(self.proof_path()).is_ok_and(|proof| proof == self.circumstances()) {
                self.mode.set(Some(Mode::CANDIDATES[0]));
            } else {
                Box::pin(self.test_modes()).await;
            }
        }
        self.mode.get().ok_or(LaunchError::NoSandbox)
    }

    fn proof_path(&self) -> PathBuf {
        self.places.state.join("sandbox-proof")
    }

    /// A self-test holds for one binary, one boot and one enclosing sandbox.
    fn circumstances(&self) -> String {
        let program = std::env::current_exe().and_then(fs::metadata).map(|file| (file.ino(), file.ctime())).ok();
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let status = read("/proc/self/status");
        let filters = status.lines().find(|line| line.starts_with("Seccomp_filters"));
        let facts = (
            program,
            read("/proc/sys/kernel/random/boot_id"),
            fs::read_link("/proc/self/ns/user").ok(),
            read("/proc/sys/user/max_user_namespaces"),
            filters,
        );
        Digest::of(&[format!("{facts:?}").as_bytes()]).to_string()
    }

    pub async fn protection(&self, settings: &ServerConfig) -> Result<Protection, LaunchError> {
        Ok(match Container::read(settings) {
            Some(_) => Protection::Container,
            None if settings.sandbox.danger_unconfined => Protection::Unconfined,
            None => Protection::Sandbox(self.mode().await?),
        })
    }

    /// `roots` are the client's folders that the user has confirmed.
    pub async fn launch(
        &self,
        server: &Server,
        roots: &[PathBuf],
        listener: Rc<dyn Fn(Event)>,
    ) -> Result<Launched, LaunchError> {
        let settings = &server.settings;
        let mode = if let Protection::Sandbox(mode) = self.protection(settings).await? { Some(mode) } else { None };
        let mut terms = Terms {
            listener: Some(listener),
            ..Terms::at(mode, &settings.sandbox, &working_directory(settings)?, roots)?
        };
        let (mut seen, mut real) = (BTreeMap::new(), Vec::new());
        for (name, secret) in &settings.secrets {
            let value = secrets::read(settings, name, secret)?;
            let hosts = host_grants(&secret.hosts)?;
            terms.hosts.extend(hosts.clone());
            real.push(value.clone());
            if mode.is_some() && !hosts.is_empty() && !value.is_empty() {
                let credential = Credential::new(value, hosts, secret.header.as_deref());
                seen.insert(name.clone(), credential.placeholder.clone());
                terms.credentials.push(credential);
            } else {
                seen.insert(name.clone(), value);
            }
        }
        let mut invocation = self.invocation(server, &seen, roots, mode.is_some()).await?;
        check_digest(server, &invocation)?;
        self.apply_profile(server, &mut invocation, &mut terms)?;
        Ok(Launched { secrets: real, ..self.run(invocation, terms).await? })
    }

    /// The key and digest for the lock of a server that is a local file.
    pub fn program_digest(&self, settings: &ServerConfig) -> Result<Option<(String, Digest)>, LaunchError> {
        Ok(self.sketch(settings)?.program_digest()?)
    }

    /// Fails if a server is a local file, and not the pinned one.
    pub fn check_program(&self, server: &Server) -> Result<(), LaunchError> {
        let is_local = server.settings.command.is_some() && Request::read(&server.settings).is_none();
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
        self.local_invocation(&ServerConfig { env, args, ..settings.clone() }, &BTreeMap::new(), &[], true)
    }

    /// The places in a server's write grants that run code outside the sandbox and cannot be masked.
    pub async fn unmasked(&self, settings: &ServerConfig) -> Result<Vec<PathBuf>, LaunchError> {
        let Protection::Sandbox(mode) = self.protection(settings).await? else { return Ok(Vec::new()) };
        let terms = Terms::at(
            Some(mode),
            &Grants { net: None, ..settings.sandbox.clone() },
            &working_directory(settings)?,
            &[],
        )?;
        Ok(View::new(&terms.wishes, &self.places.home, &self.places, mode)?.unmasked)
    }

    async fn invocation(
        &self,
        server: &Server,
        secrets: &BTreeMap<String, String>,
        roots: &[PathBuf],
        is_confined: bool,
    ) -> Result<Invocation, LaunchError> {
        let Some(request) = packages::request(&server.settings)? else {
            return self.local_invocation(&server.settings, secrets, roots, is_confined);
        };
        let pin = server.pins.package.as_ref().filter(|pin| request.is_met_by(pin)).ok_or(LaunchError::Unpinned)?;
        let mut invocation = Invocation::of(&server.settings, secrets, is_confined)?;
        invocation.set_args(&request.args, secrets, roots)?;
        let (program, folder) = Box::pin(packages::program(self, &server.settings, &request, pin)).await?;
        invocation.runtime.paths.push(folder);
        invocation.set_program(&program.to_string_lossy(), &self.places.home)?;
        invocation.runtime.entry = None;
        // A runner such as `tsx` is given a script of the user's.
        if server.settings.builtin.is_none() {
            invocation.runtime.add_script_among(&invocation.args, &invocation.cwd, &self.places.home);
            invocation.runtime.entry = None;
        }
        Ok(invocation)
    }

    fn local_invocation(
        &self,
        settings: &ServerConfig,
        secrets: &BTreeMap<String, String>,
        roots: &[PathBuf],
        is_confined: bool,
    ) -> Result<Invocation, LaunchError> {
        let mut invocation = Invocation::of(settings, secrets, is_confined)?;
        invocation.set_args(&settings.args, secrets, roots)?;
        invocation.set_program(&expand(settings.command.as_deref().unwrap_or_default())?, &self.places.home)?;
        if Container::read(settings).is_some() {
            invocation.runtime.entry = None;
        } else {
            invocation.runtime.add_script_among(&invocation.args, &invocation.cwd, &self.places.home);
        }
        Ok(invocation)
    }

    fn apply_profile(
        &self,
        server: &Server,
        invocation: &mut Invocation,
        terms: &mut Terms,
    ) -> Result<(), LaunchError> {
        if server.settings.sandbox.lasting_home {
            let plain: String = server.name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
            // Two configs may each have a server of this name, and must not share its data.
            let owner = Digest::of(&[server.name.as_bytes(), self.places.config.as_os_str().as_encoded_bytes()]);
            let home = self.places.state.join("homes").join(format!("{plain}-{}", owner.short(8)));
            create_private_folder(&home)?;
            terms.lasting_home = Some(home.canonicalize()?);
        }
        let Some(profile) = &server.settings.builtin else { return Ok(()) };
        let runtime: Vec<_> =
            profile.runtime.iter().map(|path| absolute(path, Path::new("/"))).filter(|path| path.exists()).collect();
        if let Some((variable, folder)) =
            profile.browsers_variable.as_ref().zip(runtime.first().filter(|path| path.starts_with(&self.places.home)))
        {
            invocation.env.entry(variable.clone()).or_insert(folder.display().to_string());
        }
        invocation.runtime.paths.extend(runtime);
        if profile.bare_path && terms.mode.is_some() {
            invocation.env.insert("PATH".into(), "/nonexistent".into());
        }
        // A cloned repository could make it a link to anywhere.
        let output =
            profile.output_folder.as_ref().map(|name| invocation.cwd.join(name)).filter(|folder| !folder.is_symlink());
        terms.output_folder = output.filter(|folder| fs::create_dir_all(folder).is_ok());
        terms.wishes.write.extend(terms.output_folder.clone());
        if profile.git_identity && terms.mode.is_some() {
            let asked = std::process::Command::new("git")
                .args(["config", "--global", "--includes", "--get-regexp", "^user\\.(name|email)$"])
                .current_dir("/")
                .output();
            let identity = String::from_utf8_lossy(&asked.map(|answer| answer.stdout).unwrap_or_default()).into_owned();
            let lines = identity.lines().filter_map(|line| line.strip_prefix("user.")?.split_once(' '));
            terms.home_files.push((
                ".gitconfig",
                lines.fold("[user]\n".into(), |text, (key, value)| {
                    format!("{text}{key} = {}\n", toolweir_wire::quote(value))
                }),
            ));
        }
        if let Some((data, home)) = profile.data_file.as_ref().zip(terms.lasting_home.as_ref()) {
            let file = home.join(invocation.env.get(&data.variable).unwrap_or(&data.name));
            if fs::symlink_metadata(&file).is_err()
                && let Some(earlier) = Request::read(&server.settings)
                    .and_then(Result::ok)
                    .and_then(|request| packages::left_by_npx(&self.places.home, &request, &data.in_package))
            {
                fs::copy(earlier, &file)?;
            }
            invocation.env.insert(data.variable.clone(), file.display().to_string());
        }
        Ok(())
    }

    pub(crate) async fn run(&self, invocation: Invocation, terms: Terms) -> Result<Launched, LaunchError> {
        let Invocation { program, args, mut env, cwd, runtime } = invocation;
        if let Some(bin) = &runtime.bin {
            env.insert(
                "PATH".into(),
                format!("{}:{}", bin.display(), env.get("PATH").map_or("/usr/bin:/bin", String::as_str)),
            );
        }
        let mut plan = Plan {
            program,
            args,
            env,
            cwd,
            confinement: None,
            scratch: None,
            output_folder: terms.output_folder.clone(),
        };
        let Terms {
            mode: Some(mode), mut wishes, hosts, grants, lasting_home, home_files, credentials, listener, ..
        } = terms
        else {
            return Ok(Launched {
                running: spawn(&plan, None, None).await?,
                watch: Watch::default(),
                secrets: Vec::new(),
            });
        };
        wishes.write.iter().for_each(|path| create_if_data_file(path));
        (wishes.runtime, wishes.listed) = (runtime.paths, runtime.listed);
        let egress = Egress::new(mode, hosts.clone(), credentials, &self.places, listener)?;

        // Full mode has a /tmp and a home in memory. The others need a real folder, as does a list of roots to trust.
        let has_real_home = mode != Mode::Namespaces || !home_files.is_empty();
        let needs_scratch = has_real_home || egress.authority().is_some();
        let scratch = needs_scratch.then(|| tempfile::Builder::new().prefix("toolweir-").tempdir()).transpose()?;
        plan.scratch = scratch.as_ref().map(|scratch| scratch.path().canonicalize()).transpose()?;
        let (mut home, mut temporary) = (self.places.home.clone(), PathBuf::from("/dev/shm"));
        if let Some(scratch) = plan.scratch.as_ref().filter(|_| has_real_home) {
            (home, temporary) = (scratch.join("home"), scratch.join("tmp"));
            [&home, &temporary].into_iter().try_for_each(fs::create_dir)?;
            home_files.iter().try_for_each(|(name, text)| fs::write(home.join(name), text))?;
            link_grants(&wishes, &self.places.home, &home);
            wishes.private.extend([home.clone(), temporary.clone()]);
        }
        wishes.private.extend(lasting_home.clone());
        let home = lasting_home.unwrap_or(home);
        if let Some((authority, scratch)) = egress.authority().zip(plan.scratch.as_ref()) {
            let bundle = scratch.join("roots.pem");
            fs::write(&bundle, authority.bundle())?;
            plan.env.extend(
                TRUST
                    .iter()
                    .chain(&["AWS_CA_BUNDLE", "DENO_CERT"])
                    .map(|name| ((*name).into(), bundle.display().to_string())),
            );
            wishes.runtime.push(bundle);
        }
        for (name, value) in [("HOME", &home), ("TMPDIR", &temporary)] {
            plan.env.entry(name.into()).or_insert(value.display().to_string());
        }
        let proxy_port = egress.set_variables(&mut plan.env, runtime.is_interpreted)?;

        let view = View::new(&wishes, &home, &self.places, mode)?;
        let watch = Watch::new(&view.unmasked);
        if mode == Mode::Seatbelt {
            plan.args.splice(
                0..0,
                ["-p".into(), seatbelt::profile(&view, &hosts, proxy_port), plan.program.display().to_string()],
            );
            plan.program = seatbelt::PROGRAM.into();
        }
        let (memory_bytes, processes) =
            (u64::from(grants.memory_mb.unwrap_or(MEMORY_MB)) << 20, grants.processes.unwrap_or(PROCESSES).into());
        plan.confinement = Some(Confinement { mode, view, unix_sockets: grants.unix_sockets, memory_bytes, processes });
        let running = spawn(&plan, Some(egress), scratch).await;
        if running.is_err() {
            // The machine may have changed, so the next start tests it again.
            self.mode.set(None);
            let _ = fs::remove_file(self.proof_path());
        }
        Ok(Launched { running: running?, watch, secrets: Vec::new() })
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

/// A grant of a file that does not exist yet would give nothing.
fn create_if_data_file(path: &Path) {
    if path
        .extension()
        .is_some_and(|ending| ["db", "sqlite", "sqlite3", "json", "jsonl", "log"].iter().any(|known| ending == *known))
    {
        let _ = fs::File::create_new(path);
    }
}

/// Makes `~/notes` lead to the granted folder from a home that is not the user's.
fn link_grants(wishes: &Wishes, real_home: &Path, home: &Path) {
    for grant in wishes.read.iter().chain(&wishes.write) {
        let Some(link) = grant
            .strip_prefix(real_home)
            .ok()
            .filter(|inside| inside.file_name().is_some())
            .map(|inside| home.join(inside))
        else {
            continue;
        };
        // Never through an earlier link, which would lead into the real home.
        if !link.ancestors().take_while(|above| *above != home).any(Path::is_symlink) {
            let _ = fs::create_dir_all(link.parent().unwrap_or(home))
                .and_then(|()| std::os::unix::fs::symlink(grant, link));
        }
    }
}
