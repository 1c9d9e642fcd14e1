//! Starts a stdio server and joins its pipes to a link.

use std::cell::LazyCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::task::spawn_local;
use tokio::time::timeout;
use toolweir_egress::EgressPolicy;
use toolweir_inspect::secrets::Scanner;
use toolweir_policy::servers::catalog::Server;
use toolweir_sandbox::{Grace, Launched, LocalMachine, Running, SandboxOwner};
use toolweir_store::{Places, Principal};
use toolweir_wire::Capabilities;

use super::StartError;
use super::handover::ProcessSlots;
use super::link::{Link, Listener, Phase, ServerEvent};
use super::running::{Marker, Processes};
use crate::pipe::{Outbox, read_lines, widen};
use crate::upstream::files::Files;

const STDERR_KEPT: usize = 4096;

/// An unfinished line on stderr is shown once it is this long, or when nothing more has come for this time.
const LONGEST_STDERR_LINE: usize = 1 << 20;
const REST_OF_LINE: Duration = Duration::from_millis(100);

const LAST_WORDS: Duration = Duration::from_millis(200);

/// What all clients of one process share in order to start servers.
pub struct Launcher {
    pub(super) machine: LocalMachine,
    pub(super) slots: ProcessSlots,
}

impl Launcher {
    pub fn new(places: &Places) -> Rc<Self> {
        Rc::new(Self { machine: LocalMachine::new(places.clone()), slots: ProcessSlots::default() })
    }
}

/// What is needed to start a server, once or again.
pub struct Start<'a> {
    pub machine: &'a LocalMachine,
    pub principal: &'a Principal,
    pub server: &'a Server,
    pub roots: &'a [PathBuf],
    pub capabilities: Capabilities,
    pub listener: Listener,
    /// Decides on the lookups and connections of its sandbox.
    pub network: Rc<dyn EgressPolicy>,
    pub shows_stderr: bool,
}

pub async fn start(start: &Start<'_>) -> Result<Rc<Link>, StartError> {
    let Start { machine, server, roots, capabilities, shows_stderr, .. } = *start;
    let (listener, events) = (start.listener.clone(), start.listener.clone());
    let processes = Processes::of(machine.places(), start.principal, &server.name);
    processes.wait_for_those_that_are_ending().await;
    let package = toolweir_packages::program(machine, server).await?;
    let on_set_aside = Box::new(move |moved| events(ServerEvent::SetAside(moved)));
    let owner = SandboxOwner { network: start.network.clone(), on_set_aside };
    let Launched { running, confined, secrets } =
        machine.launch(server, package, start.principal, roots, owner).await?;
    listener(ServerEvent::Secrets(secrets.clone()));
    let Running { stdin, stdout, stderr, mut monitor, .. } = running;
    let marker = match monitor.pid() {
        Some(pid) => processes.add(pid).await,
        None => None,
    };
    widen(&stdout);
    let (outbox, outflow) = Outbox::new();
    let link = Link::new(outbox, capabilities, listener.clone());
    let files = confined.map(|sandbox| Files::new(sandbox, listener));
    let following = files.map(|files| {
        let files = link.files.get_or_init(|| files).clone();
        spawn_local(async move { files.follow_reports().await })
    });
    let draining = spawn_local(drain(stderr, link.clone(), secrets, shows_stderr.then(|| server.name.clone())));
    let mut writer = spawn_local(outflow.write_lines(stdin));
    let mut reader = spawn_local({
        let (link, writer) = (link.clone(), writer.abort_handle());
        // Once the server has closed its input, there is little time left to read its last answers.
        let must_pause = move |link: &Link| link.is_inspection_behind() && !writer.is_finished();
        async move { read_lines(stdout, || must_pause(&link), |frame| link.receive(frame)).await }
    });
    let supervised = link.clone();
    spawn_local(async move {
        monitor.allow(Grace::Long).await;
        tokio::select! {
            _ = &mut reader => {}
            // An answer may still be on its way from a server that has closed its input.
            _ = &mut writer => drop(timeout(LAST_WORDS, &mut reader).await),
            () = supervised.reached(Phase::Closed) => {}
        }
        supervised.enter(Phase::Closed);
        marker.iter().for_each(Marker::mark_as_ending);
        writer.abort();
        if !supervised.calls.has_had_any() {
            monitor.allow(Grace::LongIfWriting).await;
        }
        let status = monitor.stop().await;
        drop(marker);
        reader.abort();
        if let Some(following) = following {
            let _ = timeout(LAST_WORDS, following).await;
        }
        let _ = timeout(LAST_WORDS, draining).await;
        status.iter().for_each(|status| supervised.last_words.borrow_mut().push_str(&format!("({status})")));
        supervised.enter(Phase::Ended);
    });
    Ok(link)
}

/// Shows what a server writes to its stderr, and keeps the end of it. Clients store those lines, so the server's own
/// `secrets` are masked, which may have no shape to know them by.
async fn drain(mut stderr: ChildStderr, link: Rc<Link>, secrets: Vec<String>, shown_as: Option<String>) {
    let scanner = LazyCell::new(|| Scanner::knowing(secrets.iter().map(String::as_str)));
    let mut chunk = Vec::with_capacity(STDERR_KEPT);
    while let Ok(1..) = stderr.read_buf(&mut chunk).await {
        // A secret may arrive in two reads, and neither half would be recognised.
        while !chunk.ends_with(b"\n")
            && chunk.len() < LONGEST_STDERR_LINE
            && matches!(timeout(REST_OF_LINE, stderr.read_buf(&mut chunk)).await, Ok(Ok(1..)))
        {}
        let text = String::from_utf8_lossy(&chunk);
        let text = if secrets.is_empty() { text } else { scanner.mask(&text).into_owned().into() };
        if let Some(name) = &shown_as {
            for line in text.lines().take(64) {
                tracing::info!("[{name}] {line}");
            }
        }
        {
            let mut kept = link.last_words.borrow_mut();
            kept.push_str(&text);
            let excess = kept.ceil_char_boundary(kept.len().saturating_sub(STDERR_KEPT));
            kept.drain(..excess);
        }
        chunk.clear();
        tokio::task::yield_now().await;
    }
}
