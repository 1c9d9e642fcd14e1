//! The gateway's side of starting a monitor.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;
use toolweir_egress::{Egress, SandboxPorts};

use crate::error::LaunchError;
use crate::monitor::MONITOR_ARGUMENT;
use crate::protocol::{Grace, Order, StartPlan, channel};
use crate::untrusted::read_untrusted;

pub struct Running {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
    pub monitor: Monitor,
    /// The supervisor's sockets, until they are taken over.
    pub(super) reports: Option<OwnedFd>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) repositories: Option<OwnedFd>,
}

/// How a program that needs no input has ended.
pub struct Finished {
    pub has_succeeded: bool,
    /// All that it printed, on both streams.
    pub output: String,
}

/// The process that stands over a server. When this value goes, or the gateway dies, it ends the server's whole tree.
pub struct Monitor {
    process: Child,
    control: Rc<MonitorSocket>,
    egress: Option<Rc<Egress>>,
    _scratch: Option<TempDir>,
    output_folder: Option<PathBuf>,
}

impl Monitor {
    /// The monitor's process id, or `None` once it has ended.
    pub fn pid(&self) -> Option<u32> {
        self.process.id()
    }

    /// Waits for the server's own status, which comes once it and all its descendants are gone.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }

    /// Sets how much time the program gets to save when it is stopped, or when the gateway dies. At first it gets
    /// little.
    pub async fn allow(&self, grace: Grace) {
        // A monitor that has gone needs no order.
        let _ = self.control.socket.lock().await.write_all(line_of(&Order::Allow(grace)).as_bytes()).await;
    }

    pub async fn stop(&mut self) -> io::Result<ExitStatus> {
        self.hang_up();
        self.wait().await
    }

    fn hang_up(&self) {
        let _ = rustix::net::shutdown(&self.control.handle, rustix::net::Shutdown::Both);
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.hang_up();
        if let Some(egress) = &self.egress {
            egress.stop();
        }
        if let Some(folder) = &self.output_folder {
            let _ = remove_if_unused(folder);
        }
    }
}

/// Removes a folder that holds at most the `.gitignore` that it was started with.
fn remove_if_unused(folder: &Path) -> io::Result<()> {
    let ignore_file = folder.join(".gitignore");
    let is_as_made = !folder.is_symlink() && read_untrusted(&ignore_file, 2).is_some_and(|text| text == b"*\n");
    if is_as_made && std::fs::read_dir(folder)?.nth(1).is_none() {
        std::fs::remove_file(ignore_file)?;
    }
    std::fs::remove_dir(folder)
}

/// The gateway's end of the socket to a monitor.
pub struct MonitorSocket {
    socket: Mutex<UnixStream>,
    handle: OwnedFd,
}

impl SandboxPorts for MonitorSocket {
    /// Has the monitor listen on `address` inside the sandbox.
    fn listen(&self, address: SocketAddr) -> LocalBoxFuture<'_, io::Result<OwnedFd>> {
        Box::pin(async move {
            let mut socket = self.socket.lock().await;
            socket.write_all(line_of(&Order::Listen(address)).as_bytes()).await?;
            receive(&socket).await?.1.ok_or_else(|| io::ErrorKind::AddrInUse.into())
        })
    }
}

fn line_of(order: &Order) -> String {
    serde_json::json!(order).to_string() + "\n"
}

async fn receive(socket: &UnixStream) -> io::Result<(u8, Option<OwnedFd>)> {
    socket.async_io(Interest::READABLE, || channel::receive(socket)).await
}

pub async fn spawn(
    plan: &StartPlan,
    egress: Option<Rc<Egress>>,
    scratch: Option<TempDir>,
) -> Result<Running, LaunchError> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let (server_stdin, stdin) = io::pipe()?;
    channel::send(&ours, channel::INPUT, Some(server_stdin.as_fd()))?;
    drop(server_stdin);
    let mut command = Command::new(toolweir_store::program::running_image()?);
    command.arg0("toolweir").arg(MONITOR_ARGUMENT).env_clear().process_group(0);
    let mut process = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    drop(command);
    let (stdout, mut stderr) = process.stdout.take().zip(process.stderr.take()).expect("both were piped above");

    ours.set_nonblocking(true)?;
    let control =
        Rc::new(MonitorSocket { handle: ours.try_clone()?.into(), socket: Mutex::new(UnixStream::from_std(ours)?) });
    let monitor = Monitor {
        process,
        control: control.clone(),
        egress,
        _scratch: scratch,
        output_folder: plan.output_folder.clone(),
    };
    let mut socket = control.socket.lock().await;
    socket.write_all((serde_json::to_string(plan).map_err(io::Error::other)? + "\n").as_bytes()).await?;
    let (mut filter, mut connects, mut reports, mut repositories, mut dns) = (None, None, None, None, None);
    loop {
        match receive(&socket).await {
            Ok((channel::CONNECTS, descriptor)) => connects = descriptor,
            Ok((channel::FILTER, descriptor)) => filter = descriptor,
            Ok((channel::REPORTS, descriptor)) => reports = descriptor,
            Ok((channel::REPOSITORIES, descriptor)) => repositories = descriptor,
            Ok((channel::DNS, descriptor)) => dns = descriptor,
            Ok(_) => break,
            Err(_) => {
                // The server has not run yet, so these words are the monitor's own.
                let mut reason = String::new();
                stderr.read_to_string(&mut reason).await?;
                return Err(LaunchError::Monitor(reason.trim().into()));
            }
        }
    }
    drop(socket);
    if let Some(egress) = &monitor.egress {
        #[cfg(target_os = "linux")]
        if let (Some(filter), Some(passed), Some(pid), Some(confinement)) =
            (filter, connects, monitor.pid(), &plan.confinement)
        {
            let answers = crate::backend::linux::answers::ConnectAnswers {
                egress: egress.clone(),
                is_contained: confinement.needs_namespaces(),
            };
            egress.spawn(answers.serve(crate::backend::linux::connects::ConnectListener::new(filter, passed, pid)?));
        }
        #[cfg(not(target_os = "linux"))]
        drop((filter, connects));
        if let Some(dns) = dns {
            egress.serve_namespace(control, dns).await?;
        }
    }
    Ok(Running {
        stdin: ChildStdin::from_std(OwnedFd::from(stdin).into())?,
        stdout,
        stderr,
        monitor,
        reports,
        repositories,
    })
}

impl Running {
    /// Runs a program that needs no input to its end.
    pub(crate) async fn finish(self) -> io::Result<Finished> {
        let Self { stdin, mut stdout, mut stderr, mut monitor, .. } = self;
        drop(stdin);
        let (mut printed, mut complained) = (Vec::new(), Vec::new());
        let (mut stdout, mut stderr) = ((&mut stdout).take(1 << 24), (&mut stderr).take(1 << 24));
        let (_, _, status) =
            tokio::try_join!(stdout.read_to_end(&mut printed), stderr.read_to_end(&mut complained), monitor.wait())?;
        Ok(Finished {
            has_succeeded: status.success(),
            output: String::from_utf8_lossy(&[printed, complained].concat()).into(),
        })
    }
}
