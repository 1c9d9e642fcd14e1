//! Runs one program, in a sandbox if it is to have one, and joins that sandbox to the gateway.

use std::path::PathBuf;
use std::rc::Rc;

use toolweir_egress::{Credential, Egress, EgressPolicy, FixedGrants};
use toolweir_policy::config::Grants;
use toolweir_policy::hosts::HostGrant;
use toolweir_secrets::run_blocking;

use super::confined::Confined;
use super::machine::LocalMachine;
use super::network;
use super::prepare::{FileOptions, PreparedFiles};
use super::spawn::{Finished, Running, spawn};
use crate::backend::Backend;
use crate::error::LaunchError;
use crate::home::contents::SetAside;
use crate::program::invocation::{Invocation, host_grants};
use crate::protocol::StartPlan;
use crate::spec::SandboxSpec;

const DEFAULT_MEMORY_MB: u32 = 4096;
const DEFAULT_PROCESSES: u32 = 1024;

pub struct Launched {
    pub running: Running,
    /// `None` for a program that runs outside the sandbox.
    pub confined: Option<Confined>,
    /// The real values, for keeping them out of whatever a model reads.
    pub secrets: Vec<String>,
}

/// Whoever a sandbox is run for. The default allows what the grants cover, and listens to nothing.
pub struct SandboxOwner {
    /// Decides on its lookups and connections.
    pub network: Rc<dyn EgressPolicy>,
    /// Is told of each file in its private home that had to be moved out of the way.
    pub on_set_aside: Box<dyn Fn(SetAside)>,
}

impl Default for SandboxOwner {
    fn default() -> Self {
        Self { network: Rc::new(FixedGrants(drop)), on_set_aside: Box::new(drop) }
    }
}

/// What one program is allowed and given, with variables filled in.
#[derive(Default)]
pub(super) struct RunOptions {
    /// `None` for a program that runs outside the sandbox.
    pub backend: Option<Backend>,
    pub files: FileOptions,
    pub hosts: Vec<HostGrant>,
    pub credentials: Vec<Credential>,
    /// The settings as they were written, for its limits.
    pub settings: Grants,
    /// Removed afterwards if the program has left nothing in it.
    pub output_folder: Option<PathBuf>,
    pub reports_tries: bool,
}

impl RunOptions {
    /// With the hosts and the limits of `settings`, and no files yet.
    pub fn new(backend: Option<Backend>, settings: &Grants) -> Result<Self, LaunchError> {
        Ok(Self { backend, hosts: host_grants(settings.hosts())?, settings: settings.clone(), ..Self::default() })
    }
}

impl LocalMachine {
    /// Runs a tool to its end, with the hosts and the limits of `settings`. It may write only to its working directory
    /// and to `cache`.
    pub async fn run_in_folder(
        &self,
        invocation: Invocation,
        cache: Option<PathBuf>,
        backend: Option<Backend>,
        settings: &Grants,
    ) -> Result<Finished, LaunchError> {
        let mut options = RunOptions::new(backend, settings)?;
        options.files.paths.private.push(invocation.cwd.clone());
        options.files.paths.private.extend(cache);
        Ok(self.run(invocation, options, SandboxOwner::default()).await?.running.finish().await?)
    }

    pub(super) async fn run(
        &self,
        mut invocation: Invocation,
        options: RunOptions,
        owner: SandboxOwner,
    ) -> Result<Launched, LaunchError> {
        invocation.put_interpreter_on_path();
        let Invocation { program, args, env, cwd, runtime } = invocation;
        let RunOptions { backend, mut files, hosts, credentials, settings, output_folder, reports_tries } = options;
        let mut plan = StartPlan { program, args, env, cwd, output_folder, ..StartPlan::default() };
        let Some(backend) = backend else {
            return Ok(Launched { running: spawn(&plan, None, None).await?, confined: None, secrets: Vec::new() });
        };
        let guarantees = backend.guarantees();

        let egress = Egress::new(owner.network, hosts.clone(), credentials, &self.places)?;
        let proxy_port = network::prepare(&egress, guarantees, &mut plan.env, runtime.is_interpreted)?;

        (files.paths.runtime, files.paths.listed, files.paths.linked) = (runtime.paths, runtime.listed, runtime.linked);
        (files.variables, files.copies) = (runtime.variables, runtime.copies);
        files.trusted_roots = egress.trusted_roots();
        let places = self.places.clone();
        let prepare = move || {
            let prepared = files.prepare(&mut plan, &places, guarantees, settings.lasting_home)?;
            let spec = SandboxSpec {
                guarantees,
                view: prepared.view.clone(),
                repositories: prepared.git.as_ref().map(|git| git.known_repositories()),
                reports_tries,
                unix_sockets: settings.unix_sockets,
                memory_bytes: u64::from(settings.memory_mb.unwrap_or(DEFAULT_MEMORY_MB)) << 20,
                processes: settings.processes.unwrap_or(DEFAULT_PROCESSES).into(),
            };
            backend.confine(&mut plan, spec, &hosts, proxy_port);
            Ok::<_, LaunchError>((plan, prepared))
        };
        // The proxy's task holds on to the egress, also if this start fails or is given up.
        let stop_unless_started = scopeguard::guard(egress.clone(), |egress| egress.stop());
        let (plan, PreparedFiles { view, grants, home, git, scratch, set_aside }) = run_blocking(prepare).await?;
        for set_aside in set_aside {
            (owner.on_set_aside)(set_aside);
        }

        let mut confined = Confined::new(view, &grants, home, git);
        let running = spawn(&plan, Some(egress), Some(scratch)).await;
        if running.is_err() {
            self.forget_backend();
        }
        let mut running = running?;
        scopeguard::ScopeGuard::into_inner(stop_unless_started);
        confined.attach(&mut running, reports_tries)?;
        Ok(Launched { running, confined: Some(confined), secrets: Vec::new() })
    }
}
