//! What the gateway knows about a running server's files.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::view::{Access, Mediation, Origin, View, Wishes};
use crate::{GitSettings, Home, Reports};

pub struct Confined {
    pub home: Option<Home>,
    /// `None` where the supervisor has nothing to report.
    pub reports: Option<Reports>,
    git: std::cell::RefCell<Option<GitSettings>>,
    view: View,
    /// The sandbox's root, as the gateway reaches it.
    root: Option<PathBuf>,
    /// Mounts and Landlock hold on to these files and folders, wherever they are moved.
    held: Vec<(PathBuf, Option<(u64, u64)>)>,
}

impl Confined {
    pub(crate) fn new(view: View, wishes: &Wishes, home: Option<Home>, git: Option<GitSettings>) -> Self {
        let folders = view.rules.iter().filter(|rule| rule.access == Access::Lookup).map(|rule| &rule.path);
        let held = wishes.held().chain(folders).map(|path| (path.clone(), identity(path))).collect();
        Self { home, reports: None, git: git.into(), view, root: None, held }
    }

    pub(crate) fn attach(&mut self, reports: Option<Reports>, keeper: Option<u32>) {
        self.reports = reports.filter(|_| self.view.mediation >= Mediation::Files);
        self.root = keeper.filter(|_| !self.view.mounts.is_empty()).map(|keeper| format!("/proc/{keeper}/root").into());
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

    /// Whether the server has a file of its own at this absolute path, in memory, where the user will not find it.
    pub fn holds_in_memory(&self, path: &Path) -> bool {
        let is_scratch = self.view.rule_for(path, Access::Write).is_some_and(|rule| rule.origin == Origin::Sandbox);
        let inside = self.root.as_ref().zip(path.strip_prefix("/").ok()).map(|(root, path)| root.join(path));
        is_scratch && inside.is_some_and(|inside| inside.exists() && !(inside.is_dir() && path.is_dir()))
    }

    /// Where `~/name` is for the server, if that exists and lies in its private home.
    pub fn in_private_home(&self, name: &Path) -> Option<PathBuf> {
        let real = self.view.home.join(name).canonicalize().ok().filter(|real| *real != self.view.home)?;
        self.view.rule_for(&real, Access::Write).filter(|rule| rule.origin == Origin::Private).map(|_| real.clone())
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
