//! The monitor: Toolweir's own binary, run once for each server. Its standard input is a socket to the
//! gateway, and when that closes, for whatever reason, it ends the server and all that the server started.

pub mod shutdown;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

#[cfg(target_os = "linux")]
use crate::backend::linux::Sandbox;
use crate::protocol::StartPlan;
use crate::protocol::channel;
use crate::protocol::{Grace, Order};
use shutdown::Shutdown;

/// Its value must stay: a gateway of another release knows a monitor by it, and on macOS starts one by it.
pub const MONITOR_ARGUMENT: &str = "__keep";

/// How often a server that is shutting down is looked at.
const SHUTDOWN_TICK: Duration = Duration::from_millis(100);

/// The monitor's `main`.
pub fn run_monitor() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::from(127)
    })
}

fn run() -> io::Result<ExitCode> {
    let input = channel::receive(io::stdin())?.1.ok_or(io::ErrorKind::InvalidInput)?;
    let mut gateway = GatewayConnection::connect()?;
    let plan: StartPlan = serde_json::from_str(&gateway.next_line().ok_or(io::ErrorKind::UnexpectedEof)?)?;
    let nowhere = File::open("/dev/null")?;
    // In full mode this process gets the sandbox's root, from which the scratch folder cannot be removed.
    let outside = plan.scratch.as_deref().and_then(Path::parent).and_then(|folder| File::open(folder).ok());
    let home_lock = plan.home_lock.as_ref().map(File::open).transpose()?;
    home_lock.iter().try_for_each(toolweir_store::locks::lock_shared)?;
    let mut command = Command::new(&plan.program);
    command.args(&plan.args).envs(&plan.env).current_dir(&plan.cwd).stdin(input);
    let mut sandbox = Sandbox::enter(&plan, &mut command)
        .map_err(|error| io::Error::other(format!("the sandbox could not be set up: {error}")))?;
    if plan.confinement.is_none() {
        command.process_group(0);
    }
    let server = command
        .spawn()
        .map_err(|error| io::Error::other(format!("{} could not be run: {error}", plan.program.display())))?;
    let server = Pid::from_child(&server);
    drop(command);
    sandbox.start_supervisor()?;
    rustix::stdio::dup2_stdout(nowhere)?;
    // A gateway that has gone by now is noticed below.
    let _ = channel::send(io::stdin(), channel::STARTED, None);

    let status = watch_server(server, &mut sandbox, &mut gateway);
    let _ = process::kill_process_group(server, Signal::KILL);
    sandbox.end();
    if let Some((outside, name)) = outside.zip(plan.scratch.as_deref().and_then(Path::file_name)) {
        let _ = process::fchdir(outside).map(|()| std::fs::remove_dir_all(name));
    }
    let status = status?;
    Ok(ExitCode::from(
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    ))
}

fn watch_server(server: Pid, sandbox: &mut Sandbox, gateway: &mut GatewayConnection) -> io::Result<WaitStatus> {
    // A logout signals every process. If the monitor died of that, the server would be killed before it had saved.
    let is_signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_signalled.clone())?;
    }
    let (stdin, exit) = (io::stdin(), Sandbox::exit_notice(server));
    let mut shutdown: Option<Shutdown> = None;
    loop {
        while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
            if pid == server {
                return Ok(status);
            }
        }
        let signal = match &mut shutdown {
            _ if !sandbox.is_within_limits() => Some(Signal::KILL),
            Some(shutdown) => shutdown.due_signal(&sandbox.processes()),
            None => None,
        };
        if let Some(signal) = signal {
            let _ = process::kill_process_group(server, signal).or_else(|_| process::kill_process(server, signal));
            if signal == Signal::KILL {
                let _ = process::kill_process(server, signal);
            }
        }
        let watched = [shutdown.is_none().then(|| stdin.as_fd()), exit.as_ref().map(AsFd::as_fd)];
        let mut watched: Vec<_> = watched
            .into_iter()
            .flatten()
            .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
            .collect();
        let tick = if shutdown.is_some() { SHUTDOWN_TICK.min(sandbox.tick()) } else { sandbox.tick() };
        let _ = poll(&mut watched, Some(&tick.try_into().map_err(io::Error::other)?));
        if shutdown.is_some() {
            gateway.discard_output_if_dead();
        } else if (!watched[0].revents().is_empty() && !gateway.carry_out_orders())
            || is_signalled.load(Ordering::Relaxed)
        {
            shutdown = Some(Shutdown::begin(gateway.grace));
        }
    }
}

/// The monitor's side of its connection to the gateway.
struct GatewayConnection {
    pid: Option<Pid>,
    orders: BufReader<File>,
    grace: Grace,
    /// Second reading ends of the server's stdout and stderr. Without them, a server that prints a line after the
    /// gateway has been killed would die of the broken pipe.
    outputs: Vec<File>,
}

impl GatewayConnection {
    fn connect() -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let outputs = ["/proc/self/fd/1", "/proc/self/fd/2"].map(|path| rustix::fs::open(path, flags, Mode::empty()));
        Ok(Self {
            pid: process::getppid(),
            orders: BufReader::new(io::stdin().as_fd().try_clone_to_owned()?.into()),
            grace: Grace::Short,
            outputs: outputs.into_iter().flatten().map(File::from).collect(),
        })
    }

    fn next_line(&mut self) -> Option<String> {
        (&mut self.orders).lines().next()?.ok()
    }

    /// Carries out the orders that have come. Returns whether the gateway is still connected.
    fn carry_out_orders(&mut self) -> bool {
        while let Some(order) = self.next_line().and_then(|line| serde_json::from_str(&line).ok()) {
            match order {
                // The monitor shares the sandbox's network.
                Order::Listen(address) => {
                    let listener = TcpListener::bind(address).ok();
                    let _ = channel::send(io::stdin(), channel::LISTENER, listener.as_ref().map(AsFd::as_fd));
                }
                Order::Allow(grace) => self.grace = grace,
            }
            if self.orders.buffer().is_empty() {
                return true;
            }
        }
        false
    }

    /// Keeps the server from blocking on a full pipe that nobody reads.
    fn discard_output_if_dead(&self) {
        if process::getppid() != self.pid {
            for output in &self.outputs {
                let _ = io::copy(&mut output.take(16 << 20), &mut io::sink());
            }
        }
    }
}

/// Elsewhere `sandbox-exec` is the program, and a process group is all that holds the tree together.
#[cfg(not(target_os = "linux"))]
struct Sandbox;

#[cfg(not(target_os = "linux"))]
impl Sandbox {
    fn enter(_: &StartPlan, _: &mut Command) -> io::Result<Self> {
        Ok(Self)
    }

    fn start_supervisor(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn exit_notice(_: Pid) -> Option<std::os::fd::OwnedFd> {
        None
    }

    fn tick(&self) -> Duration {
        Duration::from_millis(100)
    }

    fn is_within_limits(&mut self) -> bool {
        true
    }

    fn processes(&self) -> Vec<i32> {
        Vec::new()
    }

    fn end(self) {}
}
