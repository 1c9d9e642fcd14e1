//! A call that waits on the seccomp listener, and the gateway's end of that listener. Each `connect` that leads out of
//! the sandbox waits there for an answer, and on some kernels each [signal](super::signals).

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use futures_util::stream::{self, Stream};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::{landlock, sys, tree};

const ADDRESS_BYTES: usize = size_of::<libc::sockaddr_un>();

/// The numbers of one call: its id, the caller, the call and six arguments.
pub(super) const ENCODED_BYTES: usize = 9 * 8;

pub struct ConnectListener {
    listener: OwnedFd,
    /// The supervisor receives every call, and passes on those that are not about files.
    passed: UnixStream,
    /// The same socket, for handing calls back. `None` where an admitted call may go on by itself.
    handed_back: Option<OwnedFd>,
    /// The `/proc` in which callers have the numbers that the supervisor gives.
    proc: PathBuf,
}

/// A call that is waiting. Dropped unanswered, it waits until the sandbox ends.
pub struct PendingCall<'a> {
    listener: BorrowedFd<'a>,
    proc: &'a Path,
    handed_back: Option<BorrowedFd<'a>>,
    pub(super) call: libc::seccomp_notif,
}

/// What a `connect` names.
pub(super) enum Destination {
    Internet(SocketAddr),
    Path(Vec<u8>),
    Abstract(Vec<u8>),
    /// It ends the socket's connection.
    Nowhere,
    Other,
}

impl ConnectListener {
    pub fn new(listener: OwnedFd, passed: OwnedFd, monitor: u32) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&passed, true)?;
        Ok(Self {
            listener,
            handed_back: (!landlock::confines_sockets()).then(|| passed.try_clone()).transpose()?,
            passed: UnixStream::from_std(passed.into())?,
            proc: format!("/proc/{monitor}/root/proc").into(),
        })
    }

    /// Ends once the supervisor has gone.
    pub fn pending_calls(&mut self) -> impl Stream<Item = PendingCall<'_>> {
        let (listener, proc) = (self.listener.as_fd(), self.proc.as_path());
        let handed_back = self.handed_back.as_ref().map(AsFd::as_fd);
        stream::unfold(&mut self.passed, move |passed| async move {
            // A sandbox's threads can keep the socket ready for ever.
            tokio::task::yield_now().await;
            let mut encoded = [0; ENCODED_BYTES];
            passed.read_exact(&mut encoded).await.ok()?;
            Some((PendingCall { proc, handed_back, ..PendingCall::decoded(listener, &encoded) }, passed))
        })
    }
}

impl<'a> PendingCall<'a> {
    pub(super) fn new(listener: BorrowedFd<'a>, call: libc::seccomp_notif) -> Self {
        Self { listener, proc: Path::new("/proc"), handed_back: None, call }
    }

    pub(super) fn decoded(listener: BorrowedFd<'a>, encoded: &[u8; ENCODED_BYTES]) -> Self {
        let [id, pid, nr, args @ ..]: [u64; 9] =
            std::array::from_fn(|at| u64::from_ne_bytes(encoded.as_chunks().0[at]));
        let data = libc::seccomp_data { nr: nr as i32, arch: 0, instruction_pointer: 0, args };
        Self::new(listener, libc::seccomp_notif { id, pid: pid as u32, flags: 0, data })
    }

    pub(super) fn encoded(&self) -> Vec<u8> {
        let libc::seccomp_notif { id, pid, data, .. } = self.call;
        [id, pid.into(), data.nr as u64].into_iter().chain(data.args).flat_map(u64::to_ne_bytes).collect()
    }

    /// A file of the caller's in `/proc`.
    fn in_proc(&self, name: impl std::fmt::Display) -> PathBuf {
        self.proc.join(format!("{}/{name}", self.call.pid))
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

    /// For the gateway: a copy of the internet address that it asks for. `None` for any other kind.
    pub fn address(&self) -> Option<SocketAddr> {
        let read = |bytes: &mut [u8]| File::open(self.in_proc("mem"))?.read_exact_at(bytes, self.call.data.args[1]);
        match self.copy_destination(read) {
            Ok(Destination::Internet(address)) if self.is_waiting() => {
                Some((address.ip().to_canonical(), address.port()).into())
            }
            _ => None,
        }
    }

    /// For the supervisor, which knows the caller by its number: a copy of what it asks for.
    pub(super) fn destination(&self) -> Result<Destination, Errno> {
        self.copy_destination(|bytes| sys::read_memory(self.call.pid, self.call.data.args[1], bytes))
    }

    fn copy_destination<E>(&self, read: impl FnOnce(&mut [u8]) -> Result<(), E>) -> Result<Destination, E> {
        let mut bytes = [0; ADDRESS_BYTES];
        let length = (self.call.data.args[2] as u32 as usize).min(bytes.len());
        read(&mut bytes[..length])?;
        let port = u16::from_be_bytes([bytes[2], bytes[3]]);
        Ok(match u16::from_ne_bytes([bytes[0], bytes[1]]).into() {
            libc::AF_INET => Destination::Internet((Ipv4Addr::from(bytes.as_chunks::<4>().0[1]), port).into()),
            libc::AF_INET6 => Destination::Internet((Ipv6Addr::from(bytes[8..].as_chunks::<16>().0[0]), port).into()),
            libc::AF_UNIX if length > 2 && bytes[2] == 0 => Destination::Abstract(bytes[3..length].into()),
            libc::AF_UNIX if length > 2 => {
                Destination::Path(bytes[2..].iter().copied().take_while(|byte| *byte != 0).collect())
            }
            libc::AF_UNSPEC => Destination::Nowhere,
            _ => Destination::Other,
        })
    }

    /// For the supervisor: a second descriptor of the socket that the call is about.
    pub(super) fn copy_socket(&self) -> Result<OwnedFd, Errno> {
        // Before Linux 6.9 only a whole process can be opened, and finding its number takes longer than all the rest.
        let thread = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
        let caller = process::pidfd_open(Pid::from_raw(self.call.pid as i32).ok_or(Errno::SRCH)?, thread)
            .or_else(|_| process::pidfd_open(self.process().ok_or(Errno::SRCH)?, PidfdFlags::empty()))?;
        if !self.is_waiting() {
            return Err(Errno::SRCH);
        }
        process::pidfd_getfd(caller, self.call.data.args[0] as i32, PidfdGetfdFlags::empty())
    }

    /// Whether the socket is anything but UDP. Resolvers connect UDP sockets just to learn a route, which in a
    /// namespace sends nothing and need not be reported.
    pub fn is_tcp(&self) -> bool {
        let path = self.in_proc(format_args!("fd/{}", self.call.data.args[0] as u32));
        let mut name = [0; 16];
        rustix::fs::getxattr(path, "system.sockprotoname", &mut name).is_err() || !name.starts_with(b"UDP")
    }

    /// Has the connection made in the sandbox's own network. The supervisor makes it if the caller could otherwise turn
    /// it, at the last moment, into one to a unix socket of the user's.
    pub fn connect_inside_namespace(self) {
        match self.handed_back {
            None => self.let_the_kernel_decide(),
            Some(supervisor) if rustix::io::write(supervisor, &self.encoded()).is_ok() => {}
            Some(_) => self.refuse(),
        }
    }

    /// Lets the call go on. Another thread can change the address before the kernel reads it, so a namespace or
    /// Landlock must be the boundary.
    pub fn let_the_kernel_decide(&self) {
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

    pub(super) fn respond(&self, error: i32, flags: u32) {
        // It fails only if the caller has been interrupted or killed.
        let _ =
            sys::respond(self.listener, libc::seccomp_notif_resp { id: self.call.id, val: 0, error: -error, flags });
    }
}
