//! The keeper: Toolweir's own binary, run once for each server. Its standard input is a socket to the
//! gateway, and when that closes, for whatever reason, it ends the server and all that the server started.

use std::fs::File;
use std::io::{self, BufRead};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use crate::channel;
#[cfg(target_os = "linux")]
use crate::linux::Sandbox;
use crate::spawn::Plan;

pub const KEEPER_ARGUMENT: &str = "__keep";

/// How long a server gets to leave after its input closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(400);

pub fn keep() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::from(127)
    })
}

fn run() -> io::Result<ExitCode> {
    let input = channel::receive(io::stdin())?.1.ok_or(io::ErrorKind::InvalidInput)?;
    let plan: Plan = serde_json::from_str(&next_line().ok_or(io::ErrorKind::UnexpectedEof)?)?;
    let nowhere = File::open("/dev/null")?;
    let mut command = Command::new(&plan.program);
    command.args(&plan.args).envs(&plan.env).current_dir(&plan.cwd).stdin(input);
    let mut sandbox = Sandbox::enter(&plan, &mut command)
        .map_err(|error| io::Error::other(format!("the sandbox could not be set up: {error}")))?;
    if plan.confinement.is_none() || cfg!(not(target_os = "linux")) {
        command.process_group(0);
    }
    let server = command
        .spawn()
        .map_err(|error| io::Error::other(format!("{} could not be run: {error}", plan.program.display())))?;
    let server = Pid::from_child(&server);
    drop(command);
    rustix::stdio::dup2_stdout(nowhere)?;
    // A gateway that has gone by now is noticed below.
    let _ = channel::send(io::stdin(), channel::STARTED, None);

    let status = supervise(server, &mut sandbox);
    let _ = process::kill_process_group(server, Signal::KILL);
    sandbox.end();
    plan.scratch.iter().for_each(|scratch| _ = std::fs::remove_dir_all(scratch));
    let status = status?;
    Ok(ExitCode::from(
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    ))
}

fn supervise(server: Pid, sandbox: &mut Sandbox) -> io::Result<WaitStatus> {
    let (stdin, exit) = (io::stdin(), Sandbox::exit_notice(server));
    let mut abandoned: Option<Instant> = None;
    loop {
        while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
            if pid == server {
                return Ok(status);
            }
        }
        let signal = match abandoned.map(|since| since.elapsed()) {
            _ if !sandbox.is_within_limits() => Some(Signal::KILL),
            Some(waited) if waited >= 2 * GRACE => Some(Signal::KILL),
            Some(waited) if waited >= GRACE => Some(Signal::TERM),
            _ => None,
        };
        if let Some(signal) = signal {
            let _ = process::kill_process_group(server, signal).or_else(|_| process::kill_process(server, signal));
            let _ = (signal == Signal::KILL).then(|| process::kill_process(server, signal));
        }
        let watched = [abandoned.is_none().then(|| stdin.as_fd()), exit.as_ref().map(AsFd::as_fd)];
        let mut watched: Vec<_> = watched
            .into_iter()
            .flatten()
            .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
            .collect();
        let tick = if abandoned.is_some() { GRACE } else { sandbox.tick() };
        let _ = poll(&mut watched, Some(&tick.try_into().map_err(io::Error::other)?));
        if abandoned.is_none() && !watched[0].revents().is_empty() {
            match next_line() {
                Some(address) => {
                    drop(channel::send(&stdin, channel::LISTENER, listen(&address).as_ref().map(AsFd::as_fd)))
                }
                None => abandoned = Some(Instant::now()),
            }
        }
    }
}

fn next_line() -> Option<String> {
    io::stdin().lock().lines().next()?.ok()
}

/// The keeper shares the sandbox's network, so this listens inside it.
fn listen(address: &str) -> Option<std::net::TcpListener> {
    std::net::TcpListener::bind(address.parse::<std::net::SocketAddr>().ok()?).ok()
}

/// Elsewhere `sandbox-exec` is the program, and a process group is all that holds the tree together.
#[cfg(not(target_os = "linux"))]
struct Sandbox;

#[cfg(not(target_os = "linux"))]
impl Sandbox {
    fn enter(_: &Plan, _: &mut Command) -> io::Result<Self> {
        Ok(Self)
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

    fn end(self) {}
}
