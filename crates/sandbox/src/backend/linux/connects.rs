//! The gateway's end of the seccomp listener: each `connect` in the sandbox waits here for an answer, and on some
//! kernels each `listen` and [signal](super::signals).

use std::fs::{self, File};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use futures_util::stream::{self, Stream};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::{sys, tree};

const ADDRESS_BYTES: usize = size_of::<libc::sockaddr_un>();

/// The numbers of one call: its id, the caller, the call and six arguments.
const ENCODED: usize = 9;

pub struct ConnectListener {
    listener: OwnedFd,
    /// The supervisor receives every call, and passes on those that are not about files.
    passed: UnixStream,
    /// The `/proc` in which callers have the numbers that the supervisor gives.
    proc: PathBuf,
}

/// A call that is waiting. Dropped unanswered, it waits until the sandbox ends.
pub struct PendingCall<'a> {
    listener: BorrowedFd<'a>,
    proc: &'a Path,
    pub(super) call: libc::seccomp_notif,
}

impl ConnectListener {
    pub fn new(listener: OwnedFd, passed: OwnedFd, monitor: u32) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&passed, true)?;
        Ok(Self {
            listener,
            passed: UnixStream::from_std(passed.into())?,
            proc: format!("/proc/{monitor}/root/proc").into(),
        })
    }

    /// Ends once the supervisor has gone.
    pub fn pending_calls(&mut self) -> impl Stream<Item = PendingCall<'_>> {
        let (listener, proc) = (self.listener.as_fd(), self.proc.as_path());
        stream::unfold(&mut self.passed, move |passed| async move {
            // A sandbox's threads can keep the socket ready for ever.
            tokio::task::yield_now().await;
            let mut numbers = [[0; 8]; ENCODED];
            passed.read_exact(numbers.as_flattened_mut()).await.ok()?;
            let [id, pid, nr, args @ ..] = numbers.map(u64::from_ne_bytes);
            let data = libc::seccomp_data { nr: nr as i32, arch: 0, instruction_pointer: 0, args };
            let call = libc::seccomp_notif { id, pid: pid as u32, flags: 0, data };
            Some((PendingCall { listener, proc, call }, passed))
        })
    }
}

impl<'a> PendingCall<'a> {
    pub(super) fn new(listener: BorrowedFd<'a>, call: libc::seccomp_notif) -> Self {
        Self { listener, proc: Path::new("/proc"), call }
    }

    pub(super) fn encoded(&self) -> Vec<u8> {
        let libc::seccomp_notif { id, pid, data, .. } = self.call;
        [id, pid.into(), data.nr as u64].into_iter().chain(data.args).flat_map(u64::to_ne_bytes).collect()
    }

    /// A file of the caller's in `/proc`.
    fn in_proc(&self, name: impl std::fmt::Display) -> PathBuf {
        self.proc.join(format!("{}/{name}", self.call.pid))
    }

    pub fn is_listen(&self) -> bool {
        self.is(libc::SYS_listen)
    }

    pub(super) fn is(&self, call: libc::c_long) -> bool {
        libc::c_long::from(self.call.data.nr) == call
    }

    /// Whether the caller still waits. If so, its process id has not passed on, so what was read under it is the
    /// caller's.
    pub(super) fn is_waiting(&self) -> bool {
        sys::is_still_waiting(self.listener, self.call.id)
    }

    /// The process whose thread is calling.
    pub(super) fn process(&self) -> Option<Pid> {
        tree::process_of(self.call.pid as i32)
    }

    /// A copy of the internet address that it asks for. `None` for any other kind.
    pub fn address(&self) -> Option<SocketAddr> {
        let (family, bytes) = self.copy_address()?;
        let address: IpAddr = match family {
            libc::AF_INET => <[u8; 4]>::try_from(&bytes[4..8]).ok()?.into(),
            libc::AF_INET6 => <[u8; 16]>::try_from(&bytes[8..24]).ok()?.into(),
            _ => return None,
        };
        Some((address.to_canonical(), u16::from_be_bytes([bytes[2], bytes[3]])).into())
    }

    /// Copies the address that the call names. Returns its family, and its bytes filled up with zeros.
    fn copy_address(&self) -> Option<(i32, [u8; ADDRESS_BYTES])> {
        let mut bytes = [0; ADDRESS_BYTES];
        let length = (self.call.data.args[2] as usize).min(bytes.len());
        File::open(self.in_proc("mem")).ok()?.read_exact_at(&mut bytes[..length], self.call.data.args[1]).ok()?;
        self.is_waiting().then_some((u16::from_ne_bytes([bytes[0], bytes[1]]).into(), bytes))
    }

    /// Connects on the caller's behalf to a unix socket that lies in one of `places`, and refuses all else.
    pub fn connect_within(self, places: &[PathBuf]) {
        let connect = || {
            let (_, bytes) = self.copy_address().filter(|(family, _)| *family == libc::AF_UNIX).ok_or(Errno::ACCESS)?;
            // An abstract name begins with a zero, and could be anyone's.
            let name =
                bytes[2..].split(|byte| *byte == 0).next().filter(|name| !name.is_empty()).ok_or(Errno::ACCESS)?;
            let (only_named, mode) = (OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
            let cwd = rustix::fs::open(self.in_proc("cwd"), only_named, mode)?;
            // The check and the connection use one open file, so no link can be swapped between them. Through
            // /proc/PID/root, another namespace's file would pass under the same name.
            let file = rustix::fs::openat2(cwd, name, only_named, mode, ResolveFlags::NO_MAGICLINKS)?;
            let held = format!("/proc/self/fd/{}", file.as_raw_fd());
            if !fs::read_link(&held).is_ok_and(|real| places.iter().any(|place| real.starts_with(place))) {
                return Err(Errno::ACCESS);
            }
            // A listener that accepts nothing must not hold up the gateway.
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
            rustix::net::connect(&socket, &SocketAddrUnix::new(held)?).map(|()| socket)
        };
        match connect() {
            Ok(socket) => self.hand_over(socket),
            Err(error) => self.respond(error.raw_os_error(), 0),
        }
    }

    /// Whether the socket is anything but UDP. Resolvers connect UDP sockets just to learn a route, which in a
    /// namespace sends nothing and need not be reported.
    pub fn is_tcp(&self) -> bool {
        let path = self.in_proc(format_args!("fd/{}", self.call.data.args[0] as u32));
        let mut name = [0; 16];
        rustix::fs::getxattr(path, "system.sockprotoname", &mut name).is_err() || !name.starts_with(b"UDP")
    }

    /// Whether something inside the caller's network namespace listens on a loopback `address`.
    pub fn is_own_listener(&self, address: SocketAddr) -> bool {
        const LISTENING: &str = "0A";
        let port = format!(":{:04X}", address.port());
        let listens = |line: &str| matches!(line.split_whitespace().take(4).collect::<Vec<_>>()[..], [_, local, _, LISTENING] if local.ends_with(&port));
        let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
        is_local
            && ["tcp", "tcp6"].iter().any(|table| {
                fs::read_to_string(self.in_proc(format_args!("net/{table}")))
                    .is_ok_and(|table| table.lines().any(listens))
            })
    }

    /// Lets the call go on. Another thread can change the address before the kernel reads it, so a namespace or
    /// Landlock must be the boundary.
    pub fn let_the_kernel_decide(self) {
        self.respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    pub fn refuse(&self) {
        self.respond(libc::EACCES, 0);
    }

    /// Puts a socket that is connected already in the place of the caller's.
    pub fn hand_over(self, socket: impl AsFd) {
        let (socket, target) = (socket.as_fd(), self.call.data.args[0] as u32);
        let replace = || {
            let info = fs::read_to_string(self.in_proc(format_args!("fdinfo/{target}")))?;
            let flags = info
                .lines()
                .find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok())
                .ok_or(io::ErrorKind::InvalidData)?;
            rustix::io::ioctl_fionbio(socket, flags & libc::O_NONBLOCK != 0)?;
            let (id, srcfd, newfd_flags) = (self.call.id, socket.as_raw_fd() as u32, (flags & libc::O_CLOEXEC) as u32);
            sys::add_descriptor(
                self.listener,
                libc::seccomp_notif_addfd {
                    id,
                    flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
                    srcfd,
                    newfd: target,
                    newfd_flags,
                },
            )
        };
        self.respond(if replace().is_ok() { 0 } else { libc::EACCES }, 0);
    }

    /// Ends the call with a new descriptor for `file` as its result.
    pub(super) fn answer_with(&self, file: OwnedFd, closes_on_exec: bool) {
        let request = libc::seccomp_notif_addfd {
            id: self.call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        if let Err(error) = sys::add_descriptor(self.listener, request) {
            self.respond(error.raw_os_error().unwrap_or(libc::EIO), 0);
        }
    }

    /// Listens on the caller's behalf if its socket is a unix one. Doing it on our own copy leaves no race.
    pub fn listen_if_local(self) {
        let listen = || {
            let process =
                process::pidfd_open(self.process()?, PidfdFlags::empty()).ok().filter(|_| self.is_waiting())?;
            let socket = process::pidfd_getfd(process, self.call.data.args[0] as i32, PidfdGetfdFlags::empty()).ok()?;
            (rustix::net::sockopt::socket_domain(&socket).ok()? == AddressFamily::UNIX)
                .then(|| rustix::net::listen(&socket, self.call.data.args[1] as i32).ok())?
        };
        self.respond(if listen().is_some() { 0 } else { libc::EACCES }, 0);
    }

    pub(super) fn respond(&self, error: i32, flags: u32) {
        // It fails only if the caller has been interrupted or killed.
        let _ =
            sys::respond(self.listener, libc::seccomp_notif_resp { id: self.call.id, val: 0, error: -error, flags });
    }
}
