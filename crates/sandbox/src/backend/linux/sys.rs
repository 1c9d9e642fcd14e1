//! The system calls that no safe wrapper offers. This is all of Toolweir's `unsafe` code.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use libc::{c_long, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp, sock_filter};
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked(outcome: impl Into<c_long>) -> io::Result<c_long> {
    Some(outcome.into()).filter(|outcome| *outcome >= 0).ok_or_else(io::Error::last_os_error)
}

/// Only the monitor may call this and `before_exec`: it starts no second thread until the server runs.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: a process 1 must come from a fork without an exec. With one thread, the child inherits no held lock.
    checked(unsafe { libc::fork() }).map(|pid| Pid::from_raw(pid as i32))
}

pub fn before_exec(command: &mut Command, work: impl FnMut() -> io::Result<()> + Send + Sync + 'static) {
    // SAFETY: spec must happen between fork and exec. The monitor has one thread, so `work` may allocate.
    unsafe { command.pre_exec(work) };
}

pub fn unshare_namespaces() -> io::Result<()> {
    let flags = UnshareFlags::NEWUSER
        | UnshareFlags::NEWNS
        | UnshareFlags::NEWNET
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWIPC
        | UnshareFlags::NEWUTS;
    // SAFETY: the call is unsafe only with the flag that splits the descriptor table, which is not among these.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

/// Ignores SIGCHLD, so that the kernel reaps this process's children by itself.
pub fn ignore_children() {
    // SAFETY: no handler is installed, so no code can run at a bad moment.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Keeps inherited descriptors from the server. A client may have left some of its own open for the gateway.
pub fn close_inherited_on_exec() -> io::Result<()> {
    for entry in std::fs::read_dir("/proc/self/fd")? {
        if let Some(descriptor @ 3..) = entry?.file_name().to_str().and_then(|name| name.parse::<i32>().ok()) {
            // SAFETY: nothing owns these descriptors, so there is no safe handle to them; only a flag changes.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// Adds `MOUNT_ATTR_*` flags to a mount, and if `is_recursive` to all beneath it, which a remount cannot do.
pub fn restrict_mount(path: &Path, attributes: u64, is_recursive: bool) -> io::Result<()> {
    let (path, request) = (CString::new(path.as_os_str().as_bytes())?, [attributes, 0, 0, 0]);
    let flags = if is_recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: `request` has the layout of `struct mount_attr`, and both pointers outlive the call.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            request.as_ptr(),
            size_of_val(&request),
        )
    })
    .map(drop)
}

/// The version of the kernel's Landlock, or 0 where it has none. The `landlock` crate keeps this number to itself.
pub fn landlock_abi() -> u32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory.
    checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, VERSION) }).unwrap_or(0) as u32
}

/// Installs a seccomp filter on this process. Returns the listener, if one is asked for.
pub fn install_filter(program: &[sock_filter], wants_listener: bool) -> io::Result<Option<OwnedFd>> {
    let program = libc::sock_fprog {
        len: program.len().try_into().map_err(io::Error::other)?,
        filter: program.as_ptr().cast_mut(),
    };
    let install = |flags: libc::c_ulong| {
        // SAFETY: the kernel copies `len` instructions from the slice and writes nothing.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) })
    };
    let flags = if wants_listener { libc::SECCOMP_FILTER_FLAG_NEW_LISTENER } else { 0 };
    // From Linux 5.19, a signal need not interrupt a call that the supervisor has begun, and so have it made twice.
    let outcome = install(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(flags))?;
    // SAFETY: with that flag the result is a new descriptor that nothing else owns.
    Ok(wants_listener.then(|| unsafe { OwnedFd::from_raw_fd(outcome as i32) }))
}

/// From Linux 6.6, the supervisor can run at once on the processor that the caller leaves, which is several times as
/// fast.
pub fn wake_on_callers_processor(listener: BorrowedFd<'_>) {
    const SYNC_WAKE_UP: u64 = 1;
    // SAFETY: the request takes its flags by value.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

/// Fills `buffer` from another process's memory.
pub fn read_memory(pid: u32, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
    let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let theirs = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: buffer.len() };
    // SAFETY: the kernel writes at most the buffer's length into it, and checks the other process's address itself.
    let count = unsafe { libc::process_vm_readv(pid as i32, &raw const ours, 1, &raw const theirs, 1, 0) };
    match checked(count as c_long) {
        Ok(count) if count as usize == buffer.len() => Ok(()),
        Ok(_) => Err(Errno::FAULT),
        Err(error) => Err(Errno::from_io_error(&error).unwrap_or(Errno::FAULT)),
    }
}

/// Whether any process has the file open for writing. Only a lease tells, and it is given back at once.
pub fn is_open_for_writing(readable: BorrowedFd<'_>) -> bool {
    const F_SETSIG: i32 = 10;
    // SAFETY: these commands take numbers. Whoever opens the file meanwhile causes a signal that is ignored by default.
    let control = |command, value: i32| checked(unsafe { libc::fcntl(readable.as_raw_fd(), command, value) });
    let lease = control(F_SETSIG, libc::SIGURG).and_then(|_| control(libc::F_SETLEASE, libc::F_RDLCK));
    let _ = control(libc::F_SETLEASE, libc::F_UNLCK);
    lease.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

/// Gives a TCP socket a signing key for every peer whose address is of the same kind as `any`.
pub fn sign_packets(socket: BorrowedFd<'_>, any: IpAddr, key: &[u8]) -> Result<(), Errno> {
    const HAS_PREFIX: u8 = 1;
    // A `struct tcp_md5sig`. The prefix's length is left at zero, which covers every address.
    let mut request = [0_u8; 216];
    let family = if any.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    request[..2].copy_from_slice(&(family as u16).to_ne_bytes());
    if let IpAddr::V6(any) = any {
        request[8..24].copy_from_slice(&any.octets());
    }
    request[128] = HAS_PREFIX;
    request[130..132].copy_from_slice(&(key.len() as u16).to_ne_bytes());
    request[136..][..key.len()].copy_from_slice(key);
    let (value, length) = (request.as_ptr().cast(), request.len() as libc::socklen_t);
    // SAFETY: the kernel reads `length` bytes of the array, and writes nothing.
    checked(unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_MD5SIG_EXT, value, length) })
        .map(drop)
        .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::ACCESS))
}

pub fn receive_notification(listener: BorrowedFd<'_>) -> io::Result<seccomp_notif> {
    let mut notification = seccomp_notif {
        id: 0,
        pid: 0,
        flags: 0,
        data: libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] },
    };
    // SAFETY: the request fills in exactly one zeroed `seccomp_notif`.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification) })
        .map(|_| notification)
}

/// Whether the notifying thread still waits, so that its process id has not been given to another.
pub fn is_still_waiting(listener: BorrowedFd<'_>, id: u64) -> bool {
    // SAFETY: the request reads one `u64`.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) == 0 }
}

pub fn respond(listener: BorrowedFd<'_>, mut response: seccomp_notif_resp) -> io::Result<()> {
    // SAFETY: the request reads one `seccomp_notif_resp`.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) }).map(drop)
}

pub fn add_descriptor(listener: BorrowedFd<'_>, request: seccomp_notif_addfd) -> io::Result<()> {
    // SAFETY: the request reads one `seccomp_notif_addfd`, and changes only the other process's descriptors.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request) }).map(drop)
}
