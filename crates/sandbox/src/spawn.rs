//! The gateway's side of starting a server.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use crate::KEEPER_ARGUMENT;

/// Everything about one start. It travels over a socket, so no variable shows in the keeper's environment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
}

pub struct Running {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
    pub keeper: Keeper,
}

/// The process that stands over a server. When this value goes, or the gateway dies, it ends the server's whole tree.
pub struct Keeper {
    process: Child,
    control: Option<UnixStream>,
}

impl Keeper {
    /// The server's own status, once it and all its descendants are gone.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }

    pub async fn stop(&mut self) -> io::Result<ExitStatus> {
        self.control = None;
        self.wait().await
    }
}

pub async fn spawn(plan: &Plan) -> io::Result<Running> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    // After an upgrade the path names a new file, and this link still names the running one.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0("toolweir").arg(KEEPER_ARGUMENT).env_clear().process_group(0);
    let (server_stdin, stdin) = io::pipe()?;
    crate::keeper::send_descriptor(&ours, &server_stdin)?;
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = command.spawn()?;
    ours.set_nonblocking(true)?;
    let mut control = UnixStream::from_std(ours)?;
    control.write_all((serde_json::to_string(plan)? + "\n").as_bytes()).await?;
    let stdin = ChildStdin::from_std(OwnedFd::from(stdin).into())?;
    let (stdout, stderr) = process.stdout.take().zip(process.stderr.take()).expect("both were piped above");
    Ok(Running { stdin, stdout, stderr, keeper: Keeper { process, control: Some(control) } })
}
