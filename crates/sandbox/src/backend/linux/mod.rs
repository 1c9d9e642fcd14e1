//! The two Linux modes, as the monitor sets them up and watches them.

pub mod answers;
pub mod connects;

mod landlock;
mod namespaces;
mod root;
mod seccomp;
mod signals;
mod supervisor;
mod sys;
mod tree;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::protocol::StartPlan;
use crate::protocol::channel;
use crate::spec::SandboxSpec;
use namespaces::Namespaces;
use supervisor::SupervisorSockets;

pub struct Sandbox {
    spec: Option<SandboxSpec>,
    namespaces: Option<Namespaces>,
    sockets: Option<SupervisorSockets>,
    measured: Instant,
}

impl Sandbox {
    /// Puts this process where the server will live, and has `command` confine itself just before it executes.
    pub fn enter(plan: &StartPlan, command: &mut Command) -> io::Result<Self> {
        sys::close_inherited_on_exec()?;
        // Each orphan becomes our child, whichever session or group it has moved to.
        process::set_child_subreaper(Some(process::getpid()))?;
        let Some(spec) = plan.confinement.clone() else {
            return Ok(Self { spec: None, namespaces: None, sockets: None, measured: Instant::now() });
        };
        let (sockets, supervisor) = SupervisorSockets::open()?;
        let (namespaces, sockets) = if spec.needs_namespaces() {
            (Some(Namespaces::enter(&spec, &plan.cwd, sockets)?), None)
        } else {
            (None, Some(sockets))
        };
        let (own_spec, listeners) = (spec.clone(), [supervisor.into(), io::stdin().as_fd().try_clone_to_owned()?]);
        sys::before_exec(command, move || {
            let outcome = confine(&own_spec, &listeners);
            if let Err(error) = &outcome {
                eprintln!("the sandbox could not be set up: {error}");
            }
            outcome
        });
        Ok(Self { spec: Some(spec), namespaces, sockets, measured: Instant::now() })
    }

    /// Starts the supervisor, once the server runs. In full mode, process 1 has done so already.
    pub fn start_supervisor(&mut self) -> io::Result<()> {
        self.sockets.take().zip(self.spec.clone()).map_or(Ok(()), |(sockets, spec)| sockets.supervise(spec))
    }

    pub fn exit_notice(server: Pid) -> Option<OwnedFd> {
        process::pidfd_open(server, PidfdFlags::empty()).ok()
    }

    pub fn tick(&self) -> Duration {
        Duration::from_secs(1)
    }

    /// Whether the sandbox's processes together keep to its limits. The kernel limits only each one.
    pub fn is_within_limits(&mut self) -> bool {
        let Some(spec) = &self.spec else { return true };
        if self.measured.elapsed() < Duration::from_secs(if self.namespaces.is_some() { 1 } else { 2 }) {
            return true;
        }
        self.measured = Instant::now();
        let (processes, bytes) = tree::usage(self.namespaces.is_none());
        let is_within = processes <= spec.processes && bytes <= spec.memory_bytes;
        if !is_within {
            eprintln!(
                "Toolweir ended the server: its {processes} processes used {} MB. If it needs that, raise `sandbox.memory_mb` or `sandbox.processes`.",
                bytes >> 20
            );
        }
        is_within
    }

    pub fn processes(&self) -> Vec<i32> {
        tree::members(self.namespaces.is_none())
    }

    pub fn end(self) {
        match self.namespaces {
            Some(namespaces) => namespaces.end(),
            None => tree::kill_descendants(),
        }
    }
}

/// Confines the server's own process, just before it executes. Each of the `listeners` is sent the filter's descriptor.
fn confine(spec: &SandboxSpec, listeners: &[OwnedFd]) -> io::Result<()> {
    process::setsid()?;
    // Outside a user namespace the kernel counts all of the user's threads.
    let others = if spec.needs_namespaces() { 0 } else { tree::threads_on_this_machine()? };
    for (resource, most) in
        [(Resource::Core, 0), (Resource::Data, spec.memory_bytes), (Resource::Nproc, spec.processes + others)]
    {
        let most = Some(process::getrlimit(resource).maximum.map_or(most, |ceiling| ceiling.min(most)));
        process::setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    thread::set_no_new_privs(true)?;
    // With no new privileges, not even root gets a capability back by executing.
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    landlock::restrict(spec)?;
    let Some(filter) = seccomp::install(spec, landlock::abi())? else { return Ok(()) };
    listeners.iter().try_for_each(|listener| channel::send(listener, channel::FILTER, Some(filter.as_fd())))
}

/// Says which step an error comes from.
fn name_step<T>(name: impl std::fmt::Display, outcome: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    outcome.map_err(Into::into).map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))
}
