//! Full mode: new user, mount, network, process, IPC and host name namespaces.

use std::fs;
use std::io::{self, PipeWriter, Read, Write};
use std::net::UdpSocket;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::supervisor::SupervisorSockets;
use super::{name_step, root, sys};
use crate::protocol::channel;
use crate::spec::SandboxSpec;

pub struct Namespaces {
    /// Process 1. When it goes, the kernel kills everything in the sandbox.
    init: Pid,
    /// Process 1 leaves when this closes, so also if the monitor is killed.
    _lifeline: PipeWriter,
}

impl Namespaces {
    /// Moves this process into new namespaces, and forks their process 1, which builds the root and becomes the
    /// supervisor.
    pub fn enter(spec: &SandboxSpec, cwd: &Path, sockets: SupervisorSockets) -> io::Result<Self> {
        let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
        name_step("creating user namespaces", sys::unshare_namespaces())?;
        for (file, text) in [
            ("setgroups", "deny".into()),
            ("uid_map", format!("{user} {user} 1")),
            ("gid_map", format!("{group} {group} 1")),
        ] {
            name_step(format_args!("writing {file}"), fs::write(format!("/proc/self/{file}"), text))?;
        }
        rustix::system::sethostname(b"sandbox")?;

        let ((mut lifeline_end, lifeline), (mut report_end, mut report)) = (io::pipe()?, io::pipe()?);
        let Some(init) = sys::fork()? else {
            drop((lifeline, report_end));
            // Only a process inside the namespace can mount its /proc.
            let built = root::build(&spec.view, cwd)
                .and_then(|()| detach_stdio())
                .and_then(|()| sockets.supervise(spec.clone()));
            let _ = report.write_all(built.map_or_else(|error| error.to_string(), |()| "ready".into()).as_bytes());
            drop(report);
            sys::ignore_children();
            let _ = lifeline_end.read(&mut [0]);
            std::process::exit(0);
        };
        drop((report, sockets));
        name_step("configuring the sandbox's network", configure_loopback())?;
        channel::send(io::stdin(), channel::DNS, Some(UdpSocket::bind("127.0.0.1:53")?.as_fd()))?;
        let mut outcome = String::new();
        report_end.read_to_string(&mut outcome)?;
        if outcome != "ready" {
            return Err(io::Error::other(outcome));
        }
        process::chdir("/")?;
        Ok(Self { init, _lifeline: lifeline })
    }

    pub fn end(self) {
        let _ = process::kill_process(self.init, Signal::KILL);
        while process::wait(WaitOptions::empty()).is_ok() {}
    }
}

fn detach_stdio() -> io::Result<()> {
    let nowhere = fs::File::open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nowhere)?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    Ok(rustix::stdio::dup2_stderr(&nowhere)?)
}

/// Makes every address local, so that the gateway can listen on whichever one the server may reach.
fn configure_loopback() -> io::Result<()> {
    const LOOPBACK: [u8; 4] = 1_u32.to_ne_bytes();
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    let request = |kind: u16, flags: i32, body: &[&[u8]]| {
        let body = body.concat();
        let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | flags) as u16;
        let header =
            [&(16 + body.len() as u32).to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();
        rustix::net::send(&socket, &[header, body].concat(), SendFlags::empty())?;
        let mut answer = [0; 256];
        rustix::net::recv(&socket, &mut answer, RecvFlags::empty())?;
        match i32::from_ne_bytes([answer[16], answer[17], answer[18], answer[19]]) {
            0 => Ok(()),
            error => Err(io::Error::from_raw_os_error(-error)),
        }
    };
    let attribute = |kind: u16, value: [u8; 4]| [&8_u16.to_ne_bytes()[..], &kind.to_ne_bytes(), &value].concat();
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    request(libc::RTM_NEWLINK, 0, &[&[0; 4], &LOOPBACK, &up, &up])?;
    // Without an address beyond 127/8, lookups with AI_ADDRCONFIG find nothing.
    request(
        libc::RTM_NEWADDR,
        libc::NLM_F_CREATE,
        &[&[libc::AF_INET as u8, 15, 0, 0], &LOOPBACK, &attribute(libc::IFA_LOCAL, [198, 18, 0, 1])],
    )?;
    let route_all = |family: i32| {
        let route = [
            family as u8,
            0,
            0,
            0,
            libc::RT_TABLE_LOCAL,
            libc::RTPROT_BOOT,
            libc::RT_SCOPE_HOST,
            libc::RTN_LOCAL,
            0,
            0,
            0,
            0,
        ];
        request(libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &[&route, &attribute(libc::RTA_OIF, LOOPBACK)])
    };
    // Not every kernel has IPv6.
    let _ = route_all(libc::AF_INET6).and_then(|()| fs::write("/proc/sys/net/ipv6/ip_nonlocal_bind", "1"));
    route_all(libc::AF_INET)
}
