//! The supervisor's question whether git may work in a repository. It names the folder, and brings a pipe for the
//! answer.

use std::ffi::OsStr;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tokio::io::Interest;
use tokio::net::UnixStream;

use super::channel;

/// The gateway's end of the socket.
pub struct RepositoryQuestions(UnixStream);

pub struct RepositoryQuestion {
    /// The folder that holds the repository's config.
    pub folder: PathBuf,
    answer: PipeWriter,
}

/// Waits for the gateway's answer. `None` if the gateway has gone.
pub fn ask(socket: &OwnedFd, folder: &Path) -> Option<bool> {
    let ((mut answer, theirs), mut byte) = (io::pipe().ok()?, [0]);
    channel::send_message(socket, folder.as_os_str().as_bytes(), Some(theirs.as_fd())).ok()?;
    drop(theirs);
    answer.read_exact(&mut byte).ok().map(|()| byte == [1])
}

impl RepositoryQuestions {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        UnixStream::from_std(socket.into()).map(Self)
    }

    /// Waits for the next one. `None` once the supervisor has gone.
    pub async fn next(&self) -> Option<RepositoryQuestion> {
        let receive = || {
            let mut path = vec![0; libc::PATH_MAX as usize];
            let (length, pipe) = channel::receive_message(&self.0, &mut path)?;
            let answer = pipe.ok_or(io::ErrorKind::InvalidData)?.into();
            Ok(RepositoryQuestion { folder: OsStr::from_bytes(&path[..length]).into(), answer })
        };
        self.0.async_io(Interest::READABLE, receive).await.ok()
    }
}

impl RepositoryQuestion {
    pub fn answer(mut self, is_admitted: bool) {
        // It fails only if the sandbox has ended.
        let _ = self.answer.write_all(&[is_admitted.into()]);
    }
}
