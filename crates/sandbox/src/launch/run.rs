//! Runs one program under the options of one start: its view of the files, its home, and its way to the network.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use toolweir_egress::{Credential, Egress, EgressEvent, FixedGrants};
use toolweir_policy::config::{Grants, ServerConfig};
use toolweir_policy::hosts::HostGrant;

use crate::backend::{Mode, seatbelt};
use crate::error::LaunchError;
use crate::git;
use crate::git::repository;
use crate::home::{Home, contents};
use crate::launch::confined::Confined;
use crate::launch::host::{Event, Host};
use crate::launch::network;
use crate::launch::spawn::{Running, spawn};
use crate::program::invocation::{Invocation, TRUST, absolute, expand, host_grants, working_directory};
use crate::protocol::StartPlan;
use crate::spec::{FileView, PathGrants, SandboxSpec};

const MEMORY_MB: u32 = 4096;
const PROCESSES: u32 = 1024;

pub struct Launched {
    pub running: Running,
    /// `None` for a program that runs outside the sandbox.
    pub confined: Option<Confined>,
    /// The real values, for keeping them out of whatever a model reads.
    pub secrets: Vec<String>,
}

/// The grants of one start, with variables expanded.
#[derive(Default)]
pub(crate) struct RunOptions {
    pub mode: Option<Mode>,
    pub path_grants: PathGrants,
    pub hosts: Vec<HostGrant>,
    pub grants: Grants,
    /// Without one, its home lasts for this start only.
    pub home: Option<Home>,
    pub output_folder: Option<PathBuf>,
    pub git: Option<git::Found>,
    pub credentials: Vec<Credential>,
    pub listener: Option<Rc<dyn Fn(Event)>>,
}

impl RunOptions {
    /// For grants that are absolute and hold no variable.
    pub fn new(mode: Option<Mode>, grants: &Grants) -> Result<Self, LaunchError> {
        Self::at(mode, grants, Path::new("/"), &[])
    }

    pub fn at(mode: Option<Mode>, grants: &Grants, cwd: &Path, roots: &[PathBuf]) -> Result<Self, LaunchError> {
        let (read, write) = (paths_of(&grants.read, cwd, roots)?, paths_of(&grants.write, cwd, roots)?);
        let [read, write] = [read, write].map(|mut paths| {
            // A checkout's history belongs to it, also where git keeps that elsewhere.
            paths.extend(paths.iter().filter_map(|path| repository::folders_outside(path)).collect::<Vec<_>>());
            paths
        });
        let path_grants = PathGrants { read, write, ..PathGrants::default() };
        Ok(Self { mode, path_grants, hosts: host_grants(grants.hosts())?, grants: grants.clone(), ..Self::default() })
    }
}

/// The absolute paths that a server may read or write, when `roots` are the client's folders.
pub fn granted_paths(settings: &ServerConfig, roots: &[PathBuf]) -> Result<Vec<PathBuf>, LaunchError> {
    paths_of(settings.sandbox.paths(), &working_directory(settings)?, roots)
}

fn paths_of<'a>(
    granted: impl IntoIterator<Item = &'a String>,
    cwd: &Path,
    roots: &[PathBuf],
) -> Result<Vec<PathBuf>, LaunchError> {
    let each = granted.into_iter().map(|path| {
        Ok(if path == Grants::ROOTS {
            roots.to_vec()
        } else {
            Vec::from_iter(Some(expand(path)?).filter(|path| !path.is_empty()).map(|path| absolute(&path, cwd)))
        })
    });
    Ok(each.collect::<Result<Vec<_>, LaunchError>>()?.concat())
}

impl Host {
    /// Runs a tool to its end. It may write to its working directory. Returns whether it succeeded, and what it printed.
    pub async fn run_in_folder(
        &self,
        invocation: Invocation,
        mode: Option<Mode>,
        grants: &Grants,
    ) -> Result<(bool, String), LaunchError> {
        let mut options = RunOptions::new(mode, grants)?;
        options.path_grants.private.push(invocation.cwd.clone());
        Ok(self.run(invocation, options).await?.running.finish().await?)
    }

    pub(crate) async fn run(&self, invocation: Invocation, options: RunOptions) -> Result<Launched, LaunchError> {
        let Invocation { program, args, mut env, cwd, runtime } = invocation;
        // The system's folder holds many programs, and in front it would cover the user's newer ones.
        let is_in_place = |bin: &&PathBuf| {
            ["/usr/bin", "/bin"].iter().any(|system| bin.as_os_str() == *system)
                && env.get("PATH").is_some_and(|path| std::env::split_paths(path).any(|folder| folder == **bin))
        };
        if let Some(bin) = runtime.bin.as_ref().filter(|bin| !is_in_place(bin)) {
            env.insert(
                "PATH".into(),
                format!("{}:{}", bin.display(), env.get("PATH").map_or("/usr/bin:/bin", String::as_str)),
            );
        }
        let mut plan = StartPlan {
            program,
            args,
            env,
            cwd,
            confinement: None,
            scratch: None,
            home_lock: None,
            output_folder: options.output_folder.clone(),
        };
        let RunOptions {
            mode: Some(mode), mut path_grants, hosts, grants, mut home, git, credentials, listener, ..
        } = options
        else {
            return Ok(Launched { running: spawn(&plan, None, None).await?, confined: None, secrets: Vec::new() });
        };
        (path_grants.runtime, path_grants.listed, path_grants.linked) = (runtime.paths, runtime.listed, runtime.linked);
        path_grants.reaches_visible_sockets = grants.unix_sockets && mode.lets_visible_sockets_be_reached();
        let hearing = listener.clone();
        let policy = Rc::new(FixedGrants(move |event: EgressEvent| {
            if let Some(listener) = &hearing {
                listener(event.into());
            }
        }));
        let egress = Egress::new(policy, hosts.clone(), credentials, &self.places)?;

        // Full mode has its temporary files in memory. All else that lasts for one start needs a real folder.
        let needs_scratch = mode != Mode::Namespaces || home.is_none() || git.is_some() || egress.intercepts_tls();
        let scratch = needs_scratch.then(|| tempfile::Builder::new().prefix("toolweir-").tempdir()).transpose()?;
        plan.scratch = scratch.as_ref().map(|scratch| scratch.path().canonicalize()).transpose()?;
        let in_scratch = |name| {
            let folder = plan.scratch.as_ref().ok_or(io::ErrorKind::NotFound)?.join(name);
            fs::create_dir(&folder).map(|()| folder)
        };
        let private_home = home.as_ref().map_or_else(|| in_scratch("home"), |home| Ok(home.folder.clone()))?;
        let temporary = (mode != Mode::Namespaces).then(|| in_scratch("tmp")).transpose()?;
        path_grants.private.extend(temporary.iter().chain([&private_home]).cloned());
        let git = git.zip(plan.scratch.as_ref()).map(|(git, scratch)| git.copy_to(scratch.join("git"))).transpose()?;
        if let Some(git) = &git {
            git.variables().into_iter().for_each(|(name, value)| _ = plan.env.entry(name).or_insert(value));
            path_grants.runtime.extend(git.read_only());
            path_grants.hidden.extend_from_slice(git.hidden());
            path_grants.code.extend_from_slice(git.code());
        }
        let furnished =
            contents::furnish(&private_home, &self.places.home, &path_grants, git.as_ref(), grants.lasting_home)?;
        if let Some(home) = &mut home {
            home.replace_links(furnished.links.keys().cloned())?;
            plan.home_lock = Some(home.lock_file());
        }
        for set_aside in &furnished.set_aside {
            listener.iter().for_each(|listener| listener(Event::SetAside(set_aside.clone())));
        }
        if let Some((roots, scratch)) = egress.trusted_roots().zip(plan.scratch.as_ref()) {
            let bundle = scratch.join("roots.pem");
            fs::write(&bundle, roots)?;
            plan.env.extend(
                TRUST
                    .iter()
                    .chain(&["AWS_CA_BUNDLE", "DENO_CERT"])
                    .map(|name| ((*name).into(), bundle.display().to_string())),
            );
            path_grants.runtime.push(bundle);
        }
        for (name, value) in
            [("HOME", &*furnished.home), ("TMPDIR", temporary.as_deref().unwrap_or(Path::new("/dev/shm")))]
        {
            plan.env.entry(name.into()).or_insert(value.display().to_string());
        }
        if furnished.home == private_home {
            // Else Python would run what the server has put into its home, at every later start.
            plan.env.entry("PYTHONNOUSERSITE".into()).or_insert("1".into());
        }
        let proxy_port = network::prepare(&egress, mode, &mut plan.env, runtime.is_interpreted)?;

        let mut view = FileView::new(&path_grants, &furnished.home, &self.places, mode)?;
        view.home_links = furnished.links.into_iter().map(|(name, target)| (private_home.join(name), target)).collect();
        view.start_in(&plan.cwd);
        let mut confined = Confined::new(view.clone(), &path_grants, home, git);
        confined.local_connections.clone_from(&egress.local);
        if mode == Mode::Seatbelt {
            plan.args.splice(
                0..0,
                ["-p".into(), seatbelt::profile(&view, &hosts, proxy_port), plan.program.display().to_string()],
            );
            plan.program = seatbelt::PROGRAM.into();
        }
        let (memory_bytes, processes) =
            (u64::from(grants.memory_mb.unwrap_or(MEMORY_MB)) << 20, grants.processes.unwrap_or(PROCESSES).into());
        plan.confinement = Some(SandboxSpec { mode, view, unix_sockets: grants.unix_sockets, memory_bytes, processes });
        let running = spawn(&plan, Some(egress), scratch).await;
        if running.is_err() {
            self.forget_mode();
        }
        let mut running = running?;
        confined.attach(running.reports.take(), running.monitor.pid());
        Ok(Launched { running, confined: Some(confined), secrets: Vec::new() })
    }
}
