//! The socket between the gateway and a monitor. The gateway sends lines; the monitor sends one-byte tags, some with a
//! descriptor.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

/// The server's input, from the gateway.
pub const INPUT: u8 = b'I';
/// The seccomp listener, on which the gateway answers each `connect`.
pub const FILTER: u8 = b'F';
/// The socket on which the supervisor passes those calls on.
pub const CONNECTS: u8 = b'C';
/// The socket for the supervisor's [reports](crate::protocol::reports).
pub const REPORTS: u8 = b'R';
/// The socket on which the supervisor asks whether git may work in a repository.
pub const REPOSITORIES: u8 = b'G';
/// The UDP socket that the sandbox's resolver talks to.
pub const DNS: u8 = b'D';
/// A listener inside the sandbox, or without a descriptor, the failure to open one.
pub const LISTENER: u8 = b'L';
/// The server has been executed.
pub const STARTED: u8 = b'S';

/// Another thread may start a program at any moment, and that program must not inherit a descriptor that has just come.
/// If it held the pipe for an answer, a "no" would never reach the supervisor. macOS has no such flag.
#[cfg(target_os = "linux")]
const RECEIVING: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVING: RecvFlags = RecvFlags::empty();

pub fn send(socket: impl AsFd, tag: u8, descriptor: Option<BorrowedFd<'_>>) -> io::Result<()> {
    send_message(socket, &[tag], descriptor)
}

pub fn receive(socket: impl AsFd) -> io::Result<(u8, Option<OwnedFd>)> {
    let mut tag = [0];
    receive_message(socket, &mut tag).map(|(_, descriptor)| (tag[0], descriptor))
}

pub fn send_message(socket: impl AsFd, message: &[u8], descriptor: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(message)], &mut control, SendFlags::empty())?;
    Ok(())
}

/// Returns the message's length.
pub fn receive_message(socket: impl AsFd, message: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let length = rustix::net::recvmsg(socket, &mut [IoSliceMut::new(message)], &mut control, RECEIVING)?.bytes;
    if length == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    #[cfg(not(target_os = "linux"))]
    descriptor.iter().try_for_each(|descriptor| rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::CLOEXEC))?;
    Ok((length, descriptor))
}
