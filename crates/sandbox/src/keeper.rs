//! The keeper: Toolweir's own binary, run once for each server. Its standard input is a socket to the
//! gateway, and when that closes, for whatever reason, it ends the server and all that the server started.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::Plan;

pub const KEEPER_ARGUMENT: &str = "__keep";

/// How long a server gets to leave after its input closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(400);

pub fn keep() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("toolweir: {error}");
        ExitCode::from(127)
    })
}

fn run() -> io::Result<ExitCode> {
    let stdin = receive_descriptor(io::stdin())?;
    let mut line = String::new();
    BufReader::new(io::stdin()).read_line(&mut line)?;
    let plan: Plan = serde_json::from_str(&line)?;
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;
    let server = Command::new(&plan.program)
        .args(&plan.args)
        .envs(&plan.env)
        .current_dir(&plan.cwd)
        .stdin(stdin)
        .process_group(0)
        .spawn();
    let server = Pid::from_child(
        &server.map_err(|error| io::Error::other(format!("cannot run {}: {error}", plan.program.display())))?,
    );
    rustix::stdio::dup2_stdout(File::open("/dev/null")?)?;

    let (ended, has_ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        let _ = io::stdin().read(&mut [0]);
        for signal in [Signal::TERM, Signal::KILL] {
            if has_ended.recv_timeout(GRACE) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = process::kill_process_group(server, signal);
                let _ = process::kill_process(server, signal);
            }
        }
    });
    let status = loop {
        match process::wait(WaitOptions::empty())? {
            Some((pid, status)) if pid == server => break status,
            _ => {}
        }
    };
    drop(ended);
    let _ = process::kill_process_group(server, Signal::KILL);
    // Each orphan becomes our child, whichever session or group it has moved to.
    while process::wait(WaitOptions::NOHANG).is_ok() {
        children().for_each(|child| _ = process::kill_process(child, Signal::KILL));
        let _ = process::wait(WaitOptions::empty());
    }
    Ok(ExitCode::from(
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    ))
}

fn children() -> impl Iterator<Item = Pid> {
    let own = std::process::id().to_string();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        (String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)? == own).then_some(pid)
    })
}

pub(crate) fn send_descriptor(socket: impl AsFd, descriptor: impl AsFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, descriptors) = (SendAncillaryBuffer::new(&mut space), [descriptor.as_fd()]);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn receive_descriptor(socket: impl AsFd) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let descriptor = descriptor.ok_or(io::ErrorKind::UnexpectedEof)?;
    rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC)?;
    Ok(descriptor)
}
