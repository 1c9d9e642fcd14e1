//! What the supervisor tells the gateway about a server's files, and the gateway's end of that socket.

use std::io::{self, Write};
use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::net::UnixStream;
use toolweir_policy::access::PathTry;

use crate::protocol::channel;

/// The longest report: two paths, each byte of which may be escaped.
const LONGEST: usize = 64 << 10;

/// Something that happened to a file. A server chooses the paths, so they are untrusted text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileReport {
    /// The server waits to change `path`, which lies in the protected `place`.
    Change {
        path: String,
        place: String,
    },
    Refused {
        path: String,
        why: RefusalReason,
    },
    /// It has tried a path outside its grants.
    Tried(PathTry),
    /// The server has begun a file beside a granted one. It is kept only if it is renamed onto that one.
    Drafted {
        path: String,
    },
    /// That file has been renamed or removed.
    Settled {
        path: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RefusalReason {
    Credential,
    /// A client's settings that hold a secret.
    Secret,
    /// Toolweir's own files, or a client's.
    Closed,
    /// A part of the server's pinned program, inside a write grant.
    OwnProgram,
    /// A change outside the write grants.
    NotGranted,
    /// A repository whose git settings or hooks need files that only a new start can show the server.
    GitNeedsNewStart,
}

/// A change that waits for an answer. Dropping this refuses the change.
pub struct PendingChange(Option<OwnedFd>);

pub struct FileReports(UnixStream);

impl PendingChange {
    pub fn allow(self) {
        // It fails only if the server has gone.
        let _ = self.0.map(|pipe| io::PipeWriter::from(pipe).write_all(&[1]));
    }
}

impl FileReports {
    pub(crate) fn new(socket: OwnedFd) -> io::Result<Self> {
        UnixStream::from_std(socket.into()).map(Self)
    }

    /// Waits for the next one. `None` once the supervisor has gone.
    pub async fn next(&self) -> Option<(FileReport, PendingChange)> {
        self.0.async_io(Interest::READABLE, || self.receive()).await.ok()
    }

    /// A report that has been sent already. Each is sent before the server hears the outcome of its call.
    pub fn sent(&self) -> Option<(FileReport, PendingChange)> {
        // Most calls leave none, and are spared the buffer.
        rustix::io::ioctl_fionread(&self.0).ok().filter(|bytes| *bytes > 0)?;
        self.receive().ok()
    }

    fn receive(&self) -> io::Result<(FileReport, PendingChange)> {
        let mut message = vec![0; LONGEST];
        let (length, pipe) = channel::receive_message(&self.0, &mut message)?;
        Ok((serde_json::from_slice(&message[..length])?, PendingChange(pipe)))
    }
}

#[cfg(target_os = "linux")]
impl FileReport {
    /// Sends it to the gateway. It is lost if the gateway has gone, or if the server floods it.
    pub(crate) fn send(&self, socket: &OwnedFd, pipe: Option<std::os::fd::BorrowedFd<'_>>) {
        let _ = serde_json::to_vec(self).map(|message| channel::send_message(socket, &message, pipe));
    }
}

#[cfg(target_os = "linux")]
impl RefusalReason {
    pub(crate) fn hidden(kind: toolweir_policy::protected::Protection) -> Self {
        use toolweir_policy::protected::Protection;
        match kind {
            Protection::Code | Protection::Settings => Self::Secret,
            Protection::Credential => Self::Credential,
            Protection::Closed => Self::Closed,
        }
    }
}
