//! What the gateway knows about a running server's files.

use std::cell::{Cell, LazyCell};
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolweir_policy::protected::ProtectedPlace;
use walkdir::{DirEntry, WalkDir};

use super::spawn::Running;
use crate::git::GitSettings;
use crate::home::Home;
use crate::protocol::reports::FileReports;
use crate::spec::{FileAccess, FileView, Mediation, PathGrant, RuleOrigin};

#[cfg(target_os = "linux")]
use crate::protocol::repositories::RepositoryQuestions;

/// The entries of a private home that are looked at after a call.
const SEARCHED: usize = 300;
/// The precision of a file's times.
const TICK: Duration = Duration::from_millis(10);

pub struct Confined {
    pub home: Option<Home>,
    /// `None` where the supervisor has nothing to report.
    pub reports: Option<FileReports>,
    /// Shared with the thread that examines repositories.
    git: Option<Arc<Mutex<GitSettings>>>,
    is_git_outdated: Cell<bool>,
    view: FileView,
    /// The sandbox's root, as the gateway reaches it.
    root: Option<PathBuf>,
    /// The granted files and folders as they were at the start. Mounts and Landlock hold on to them if they are moved.
    held: Vec<(PathBuf, Option<(u64, u64)>)>,
}

/// How a running sandbox compares with the user's files and settings now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    Current,
    /// The user's git settings have changed, and the next call must wait for [`Confined::catch_up`].
    Outdated,
    /// It lacks something that only a new start can show it, such as a project folder that was replaced.
    NeedsNewStart,
}

impl Confined {
    pub(super) fn new(view: FileView, grants: &[PathGrant], home: Option<Home>, git: Option<GitSettings>) -> Self {
        let folders = view.rules.iter().filter(|rule| rule.access == FileAccess::Lookup).map(|rule| &rule.path);
        let granted = grants.iter().filter(|grant| !grant.is_data_file()).map(|grant| &grant.named);
        let held = granted.chain(folders).map(|path| (path.clone(), identity(path))).collect();
        let git = git.map(|git| Arc::new(Mutex::new(git)));
        Self { home, reports: None, git, is_git_outdated: false.into(), view, root: None, held }
    }

    /// Takes over the sockets on which the supervisor reports and asks.
    pub(super) fn attach(&mut self, running: &mut Running, reports_tries: bool) -> io::Result<()> {
        let reports = running.reports.take().filter(|_| reports_tries || self.view.mediation >= Mediation::Files);
        self.reports = reports.map(FileReports::new).transpose()?;
        let monitor = running.monitor.pid().filter(|_| !self.view.mounts.is_empty());
        self.root = monitor.map(|monitor| format!("/proc/{monitor}/root").into());
        #[cfg(target_os = "linux")]
        if let Some((socket, git)) = running.repositories.take().zip(self.git.clone()) {
            tokio::task::spawn_local(examine_repositories(RepositoryQuestions::new(socket)?, git));
        }
        Ok(())
    }

    /// Whether the sandbox still shows things as they are. It is asked before each call, and never blocks.
    pub fn freshness(&self) -> Freshness {
        if self.held.iter().any(|(path, known)| identity(path) != *known) {
            return Freshness::NeedsNewStart;
        }
        match self.git.as_ref().map(|git| git.try_lock()) {
            Some(Ok(git)) if git.needs_new_start() => return Freshness::NeedsNewStart,
            Some(Err(TryLockError::Poisoned(_))) => return Freshness::NeedsNewStart,
            Some(Ok(mut git)) => self.is_git_outdated.set(self.is_git_outdated.get() || git.is_outdated()),
            // Another thread is copying the settings, or examining a repository, which copies them too.
            Some(Err(TryLockError::WouldBlock)) | None => {}
        }
        if self.is_git_outdated.get() { Freshness::Outdated } else { Freshness::Current }
    }

    /// Brings a sandbox that is [`Freshness::Outdated`] up to date, or finds that it needs a new start.
    pub async fn catch_up(&self) {
        let Some(git) = self.git.clone().filter(|_| self.is_git_outdated.get()) else { return };
        // A failure poisons the lock, which `freshness` then sees.
        let _ = tokio::task::spawn_blocking(move || git.lock().map(|mut git| git.follow_changes()).is_ok()).await;
        self.is_git_outdated.set(false);
    }

    /// Whether the grants or the runtime cover a real path.
    pub fn covers(&self, path: &Path, is_write: bool) -> bool {
        let needed = if is_write { FileAccess::Write } else { FileAccess::Read };
        self.view.rule_for(path, needed).is_some_and(|rule| rule.origin != RuleOrigin::Sandbox)
    }

    pub fn is_beside_data_file(&self, path: &Path) -> bool {
        self.view.data_files.iter().any(|file| file.parent() == path.parent())
    }

    /// Whether the server has lately written at this absolute path, in memory, where the user will not find it.
    pub fn has_written_in_memory(&self, path: &Path, since: SystemTime) -> bool {
        let is_scratch =
            self.view.rule_for(path, FileAccess::Write).is_some_and(|rule| rule.origin == RuleOrigin::Sandbox);
        let inside = self.root.as_ref().zip(path.strip_prefix("/").ok()).map(|(root, path)| root.join(path));
        is_scratch && inside.is_some_and(|inside| has_changed(&inside, since))
    }

    /// Where `~/name` is for the server, if that lies in its private home and has lately been written.
    pub fn written_in_private_home(&self, name: &Path, since: SystemTime) -> Option<PathBuf> {
        let real = self.view.home.join(name).canonicalize().ok().filter(|real| *real != self.view.home)?;
        let is_private =
            self.view.rule_for(&real, FileAccess::Write).is_some_and(|rule| rule.origin == RuleOrigin::Private);
        (is_private && has_changed(&real, since)).then_some(real)
    }

    /// The user's files whose names the server has in its private home too. It would have used those, but cannot see
    /// them.
    pub fn shadowed(&self, real_home: &Path) -> Vec<PathBuf> {
        let is_data = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            let is_dull = name.contains("cache") || name.ends_with(".log") || name.ends_with("logs") || name == ".npm";
            entry.depth() == 0 || !(is_dull || self.view.home_links.contains_key(entry.path()))
        };
        let home = Some(&self.view.home).filter(|home| *home != real_home);
        let entries = home.into_iter().flat_map(|home| WalkDir::new(home).into_iter().filter_entry(is_data));
        let files = entries.take(SEARCHED).flatten().filter(|entry| entry.file_type().is_file());
        let twins = files.filter_map(|file| Some(real_home.join(file.path().strip_prefix(&self.view.home).ok()?)));
        // Else a server could have the user advised to grant it their keys.
        let fixed = LazyCell::new(|| ProtectedPlace::fixed(real_home, |name| std::env::var_os(name)));
        let is_open =
            |twin: &PathBuf| ProtectedPlace::around(twin).is_empty() && !fixed.iter().any(|place| place.holds(twin));
        twins.filter(|twin| twin.is_file()).filter(is_open).collect()
    }
}

/// Answers the supervisor until the sandbox ends.
#[cfg(target_os = "linux")]
async fn examine_repositories(questions: RepositoryQuestions, git: Arc<Mutex<GitSettings>>) {
    while let Some(question) = questions.next().await {
        let git = git.clone();
        let examine = move || {
            let is_admitted = git.lock().is_ok_and(|mut git| git.admit_repository(&question.folder));
            question.answer(is_admitted);
        };
        // A question that is dropped counts as unanswered.
        let _ = tokio::task::spawn_blocking(examine).await;
    }
}

fn has_changed(path: &Path, since: SystemTime) -> bool {
    // A file's time comes from a coarser clock.
    let changed = |file: Metadata| UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32) + TICK;
    path.metadata().is_ok_and(|file| changed(file) >= since)
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
