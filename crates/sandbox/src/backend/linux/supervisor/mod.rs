//! The supervisor: it makes a server's system calls on files in the server's place, once it has checked them.
//!
//! Mounts and Landlock hold on to files, so they miss a protected file that is made later or saved by rename. The
//! supervisor goes by the name at the moment of the call. It never lets a call continue, since another thread could
//! change the path after the check.
//!
//! It runs beside the server and sees the same files: as process 1 in full mode, else in the monitor. So a server can
//! still save once the gateway has gone.

mod changes;
mod drafts;
mod fresh;
mod guard;
mod open;
mod own_ports;
mod repositories;
mod request;
mod resolve;
mod sockets;
mod terminals;
mod tries;

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::connects::PendingCall;
use super::sys;
use crate::protocol::reports::{FileReport, RefusalReason};
use crate::protocol::{self, channel};
use crate::spec::SandboxSpec;
use repositories::{AdmittedRepositories, ChangeTimes};
use request::FileRequest;
pub use request::{ATTRIBUTE_CALLS, CHANGING_CALLS, OPENS};
use resolve::{OpenFile, PathResolver};
use sockets::SocketCalls;
pub use terminals::MOST_TERMINALS;
use tries::TryReporter;
pub use tries::{LOOKS, MAKES};

/// Calls that wait at once, each on a thread of its own. More fail.
const WAITING: usize = 64;
const RETRY: Duration = Duration::from_millis(50);

/// The supervisor's sockets, made before the server exists.
pub struct SupervisorSockets {
    /// Brings the seccomp listener from the server's process.
    listener: UnixStream,
    /// Takes the calls that the gateway answers.
    connects: UnixStream,
    reports: OwnedFd,
    repositories: OwnedFd,
}

impl SupervisorSockets {
    /// Gives the gateway its ends. Also returns the socket that the listener is to be sent on.
    pub fn open() -> io::Result<(Self, UnixStream)> {
        let ((listener, sender), (connects, their_connects)) = (UnixStream::pair()?, UnixStream::pair()?);
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let open = |tag| {
            let (ours, theirs) = rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
            channel::send(io::stdin(), tag, Some(theirs.as_fd())).map(|()| ours)
        };
        channel::send(io::stdin(), channel::CONNECTS, Some(their_connects.as_fd()))?;
        let (reports, repositories) = (open(channel::REPORTS)?, open(channel::REPOSITORIES)?);
        Ok((Self { listener, connects, reports, repositories }, sender))
    }

    /// Starts the supervisor on a thread of this process, which must not fork afterwards.
    pub fn supervise(self, spec: SandboxSpec) -> io::Result<()> {
        let work = move || {
            let Ok((_, Some(listener))) = channel::receive(&self.listener) else { return Ok(()) };
            drop_capabilities(&spec)?;
            sys::wake_on_callers_processor(listener.as_fd());
            let reports = self.reports.try_clone()?;
            let tries = spec.reports_tries.then(|| TryReporter { view: spec.view.clone(), reports });
            let sockets = SocketCalls::new(&spec);
            let files = Mutex::new(FileCalls::new(spec, self.reports.try_clone()?)?);
            let waiting = AtomicUsize::new(0);
            let Self { reports, repositories, connects, .. } = self;
            Arc::new(Supervisor { listener, reports, repositories, files, waiting, tries }).serve(sockets, connects)
        };
        std::thread::Builder::new().spawn(move || {
            // The listener is the gateway's too, so the server's calls would wait for ever.
            if let Err(error) = work() {
                eprintln!("the sandbox's supervisor failed: {error}");
                std::process::exit(127);
            }
        })?;
        Ok(())
    }
}

/// Gives up privileges, so that the supervisor can do nothing to a file that the server's own user may not.
fn drop_capabilities(spec: &SandboxSpec) -> io::Result<()> {
    // In its own user namespace this reaches only the sandbox, whose processes are not its descendants.
    let is_contained = spec.needs_namespaces();
    let kept = if is_contained { CapabilitySet::SYS_PTRACE } else { CapabilitySet::empty() };
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

struct Supervisor {
    listener: OwnedFd,
    reports: OwnedFd,
    repositories: OwnedFd,
    /// One call at a time, so that no call can change what another's check has found.
    files: Mutex<FileCalls>,
    waiting: AtomicUsize,
    tries: Option<TryReporter>,
}

/// What the supervisor keeps from one call to the next.
struct FileCalls {
    resolver: PathResolver,
    guard: guard::FileGuard,
    drafts: drafts::Drafts,
    made: fresh::OwnNewFiles,
    terminals: terminals::OwnTerminals,
    /// `None` for a server that is granted no folder.
    repositories: Option<AdmittedRepositories>,
    /// The hidden files that were refused lately, by their numbers: when, and the nanoseconds of their last change.
    refused: HashMap<u64, (Instant, u32)>,
    reports: OwnedFd,
}

enum FileReply {
    Done,
    Opened(OwnedFd),
}

/// Why a call has not been made.
enum Unfinished {
    Failed(Errno),
    /// The user and the model should hear of it.
    Refused(PathBuf, RefusalReason),
    /// It would change `path`, which lies in the protected `place`.
    Ask {
        path: PathBuf,
        place: PathBuf,
    },
    /// It opens the config of the repository in this folder, which the gateway must examine first.
    Examine(PathBuf, ChangeTimes),
    /// Another program may be in the middle of saving that file.
    Retry,
    /// Opening a pipe waits for its other end.
    Blocks(Box<OpenFile>),
}

impl From<Errno> for Unfinished {
    fn from(error: Errno) -> Self {
        Self::Failed(error)
    }
}

impl From<io::Error> for Unfinished {
    fn from(error: io::Error) -> Self {
        Self::Failed(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

impl Supervisor {
    fn serve(self: Arc<Self>, mut sockets: SocketCalls, mut connects: UnixStream) -> io::Result<()> {
        if sockets.takes_admitted_calls() {
            let (supervisor, admitted) = (self.clone(), connects.try_clone()?);
            std::thread::Builder::new().spawn(|| supervisor.connect_admitted(admitted))?;
        }
        loop {
            let Ok(call) = sys::receive_notification(self.listener.as_fd()) else {
                let mut state = [PollFd::new(&self.listener, PollFlags::IN)];
                let _ = poll(&mut state, Some(&Timespec::default()));
                if state[0].revents().contains(PollFlags::HUP) {
                    return Ok(());
                }
                continue;
            };
            let attempt = PendingCall::new(self.listener.as_fd(), call);
            if self.tries.as_ref().is_some_and(|tries| tries.observe(&attempt)) {
                attempt.let_the_kernel_decide();
                continue;
            }
            match FileRequest::read(&attempt) {
                Ok(Some(request)) => self.begin_call(&attempt, request),
                Ok(None) if sockets.answer(&self, &attempt) || connects.write_all(&attempt.encoded()).is_ok() => {}
                Ok(None) => attempt.refuse(),
                Err(error) => attempt.respond(error.raw_os_error(), 0),
            }
        }
    }

    fn begin_call(self: &Arc<Self>, attempt: &PendingCall<'_>, request: FileRequest) {
        let outcome = self.try_call(attempt, &request, &[]);
        if !matches!(
            outcome,
            Err(Unfinished::Ask { .. } | Unfinished::Examine(..) | Unfinished::Retry | Unfinished::Blocks(_))
        ) {
            return self.finish_call(attempt, &request, outcome);
        }
        self.finish_on_thread(attempt, move |supervisor, attempt| supervisor.finish_call(attempt, &request, outcome));
    }

    /// Leaves a call that must wait to a thread of its own.
    fn finish_on_thread(
        self: &Arc<Self>,
        attempt: &PendingCall<'_>,
        finish: impl FnOnce(&Self, &PendingCall<'_>) + Send + 'static,
    ) {
        let (supervisor, call) = (self.clone(), attempt.call);
        let wait = move || {
            finish(&supervisor, &PendingCall::new(supervisor.listener.as_fd(), call));
            supervisor.waiting.fetch_sub(1, Ordering::Relaxed);
        };
        if self.waiting.fetch_add(1, Ordering::Relaxed) >= WAITING || std::thread::Builder::new().spawn(wait).is_err() {
            self.waiting.fetch_sub(1, Ordering::Relaxed);
            attempt.respond(libc::EAGAIN, 0);
        }
    }

    /// Waits as `outcome` demands, tries again, and answers the call.
    fn finish_call(
        &self,
        attempt: &PendingCall<'_>,
        request: &FileRequest,
        mut outcome: Result<FileReply, Unfinished>,
    ) {
        let mut approved = Vec::new();
        loop {
            match outcome {
                Ok(FileReply::Done) => return attempt.respond(0, 0),
                Ok(FileReply::Opened(file)) => return attempt.answer_with(file, request.closes_on_exec()),
                Err(Unfinished::Failed(error)) => return attempt.respond(error.raw_os_error(), 0),
                Err(Unfinished::Refused(path, why)) => {
                    // Before the answer, so that the gateway has it before the server's result.
                    FileReport::Refused { path: path.to_string_lossy().into(), why }.send(&self.reports, None);
                    return attempt.refuse();
                }
                Err(Unfinished::Blocks(pipe)) => {
                    outcome = open::wait_for_other_end(attempt, &pipe, request);
                    continue;
                }
                Err(Unfinished::Ask { path, place }) if self.is_allowed(&path, &place) => approved.push(place),
                Err(Unfinished::Ask { .. }) => return attempt.refuse(),
                Err(Unfinished::Examine(folder, times)) if self.is_admitted(&folder, times) => {}
                Err(Unfinished::Examine(folder, _)) => {
                    outcome = Err(Unfinished::Refused(folder, RefusalReason::GitNeedsNewStart));
                    continue;
                }
                Err(Unfinished::Retry) => std::thread::sleep(RETRY),
            }
            outcome = self.try_call(attempt, request, &approved);
        }
    }

    fn try_call(
        &self,
        attempt: &PendingCall<'_>,
        request: &FileRequest,
        approved: &[PathBuf],
    ) -> Result<FileReply, Unfinished> {
        let mut files = self.files.lock().map_err(|_| Errno::ACCESS)?;
        files.guard.approved = approved.into();
        files.perform(attempt, request)
    }

    fn is_admitted(&self, repository: &Path, times: ChangeTimes) -> bool {
        let answer = protocol::repositories::ask(&self.repositories, repository);
        let Ok(mut files) = self.files.lock() else { return false };
        files.repositories.as_mut().is_some_and(|admitted| admitted.note_answer(repository, times, answer))
    }

    /// Asks the gateway about a change. It says yes with a byte. If it says no, or has gone, the pipe closes.
    fn is_allowed(&self, path: &Path, place: &Path) -> bool {
        let Ok((mut answer, theirs)) = io::pipe() else { return false };
        let [path, place] = [path, place].map(|path| path.to_string_lossy().into());
        FileReport::Change { path, place }.send(&self.reports, Some(theirs.as_fd()));
        drop(theirs);
        answer.read_exact(&mut [0]).is_ok()
    }
}

impl FileCalls {
    fn new(spec: SandboxSpec, reports: OwnedFd) -> io::Result<Self> {
        let resolver = PathResolver::new(spec.needs_namespaces(), &spec.view)?;
        let repositories = spec.repositories.as_deref().map(AdmittedRepositories::new);
        let guard = guard::FileGuard::new(spec.view);
        Ok(Self {
            resolver,
            guard,
            drafts: drafts::Drafts::default(),
            made: fresh::OwnNewFiles::default(),
            terminals: terminals::OwnTerminals::default(),
            repositories,
            refused: HashMap::new(),
            reports,
        })
    }

    fn perform(&mut self, attempt: &PendingCall<'_>, request: &FileRequest) -> Result<FileReply, Unfinished> {
        match request {
            FileRequest::Open { name, flags, mode } => {
                return self.open(attempt, name, *flags, *mode).map(FileReply::Opened);
            }
            FileRequest::Create { name, node } => self.create(attempt, name, node),
            FileRequest::Remove { name, flags } => self.remove(attempt, name, *flags),
            FileRequest::Rename { from, to, flags } => self.rename(attempt, from, to, *flags),
            FileRequest::Link { from, to } => self.link(attempt, from, to),
            FileRequest::Set { name, attribute } => self.set(attempt, name, attribute),
        }
        .map(|()| FileReply::Done)
    }
}
