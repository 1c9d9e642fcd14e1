//! What the gateway knows about a running server's files and connections.

use std::cell::LazyCell;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolweir_policy::protected::ProtectedPlace;
use walkdir::{DirEntry, WalkDir};

use crate::LocalConnections;
use crate::git::GitSettings;
use crate::home::Home;
use crate::protocol::reports::FileReports;
use crate::spec::{Access, FileView, Mediation, Origin, PathGrants};

/// The entries of a private home that are looked at after a call.
const SEARCHED: usize = 300;
const TICK: Duration = Duration::from_millis(10);

pub struct Confined {
    pub home: Option<Home>,
    /// `None` where the supervisor has nothing to report.
    pub reports: Option<FileReports>,
    /// `None` unless it is granted a local service.
    pub local_connections: Option<Rc<LocalConnections>>,
    git: std::cell::RefCell<Option<GitSettings>>,
    view: FileView,
    /// The sandbox's root, as the gateway reaches it.
    root: Option<PathBuf>,
    /// Mounts and Landlock hold on to these files and folders, wherever they are moved.
    held: Vec<(PathBuf, Option<(u64, u64)>)>,
}

impl Confined {
    pub(crate) fn new(view: FileView, path_grants: &PathGrants, home: Option<Home>, git: Option<GitSettings>) -> Self {
        let folders = view.rules.iter().filter(|rule| rule.access == Access::Lookup).map(|rule| &rule.path);
        let held = path_grants.held().chain(folders).map(|path| (path.clone(), identity(path))).collect();
        Self { home, reports: None, local_connections: None, git: git.into(), view, root: None, held }
    }

    pub(crate) fn attach(&mut self, reports: Option<FileReports>, monitor: Option<u32>) {
        self.reports = reports.filter(|_| self.view.mediation >= Mediation::Files);
        self.root =
            monitor.filter(|_| !self.view.mounts.is_empty()).map(|monitor| format!("/proc/{monitor}/root").into());
    }

    /// Passes on changes to the user's git settings. False if only a new start can show the server things as they are now.
    pub fn refresh(&self) -> bool {
        self.held.iter().all(|(path, known)| identity(path) == *known)
            && self.git.borrow_mut().as_mut().is_none_or(GitSettings::refresh)
    }

    /// Whether the grants or the runtime cover a real path.
    pub fn covers(&self, path: &Path, is_write: bool) -> bool {
        let needed = if is_write { Access::Write } else { Access::Read };
        self.view.rule_for(path, needed).is_some_and(|rule| rule.origin != Origin::Sandbox)
    }

    pub fn is_beside_data_file(&self, path: &Path) -> bool {
        self.view.data_files.iter().any(|file| file.parent() == path.parent())
    }

    /// Whether the server has lately written at this absolute path, in memory, where the user will not find it.
    pub fn has_written_in_memory(&self, path: &Path, since: SystemTime) -> bool {
        let is_scratch = self.view.rule_for(path, Access::Write).is_some_and(|rule| rule.origin == Origin::Sandbox);
        let inside = self.root.as_ref().zip(path.strip_prefix("/").ok()).map(|(root, path)| root.join(path));
        is_scratch && inside.is_some_and(|inside| has_changed(&inside, since))
    }

    /// Where `~/name` is for the server, if that lies in its private home and has lately been written.
    pub fn written_in_private_home(&self, name: &Path, since: SystemTime) -> Option<PathBuf> {
        let real = self.view.home.join(name).canonicalize().ok().filter(|real| *real != self.view.home)?;
        let is_private = self.view.rule_for(&real, Access::Write).is_some_and(|rule| rule.origin == Origin::Private);
        (is_private && has_changed(&real, since)).then_some(real)
    }

    /// The user's files whose names the server has in its private home too. It would have used those, but cannot see them.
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

fn has_changed(path: &Path, since: SystemTime) -> bool {
    // A file's time comes from a coarser clock.
    let changed = |file: Metadata| UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32) + TICK;
    path.metadata().is_ok_and(|file| changed(file) >= since)
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
