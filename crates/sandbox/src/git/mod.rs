//! Gives git inside a sandbox the user's own settings, without their credentials.
//!
//! Git passes over an ignore file, a hooks folder or a filter that it cannot see, and reports success. So a server that
//! is granted a folder gets a copy of the settings, and read access to the hooks and programs that they name. A search
//! at the start finds most repositories, and the supervisor has each one examined when git opens its config.

mod config;
mod copy;
mod credentials;
mod programs;
pub mod repository;
mod role;
mod search;
mod snapshot;
mod sources;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use copy::SettingsCopy;
use copy::WatchedFiles;
use search::Repository;
use snapshot::GitSnapshot;
pub use sources::GitSources;

/// How often the settings are checked for a server in whose grants no repository was found.
const RARELY: Duration = Duration::from_secs(1);

/// The same for any other. A call that runs git takes longer than this, so the next one is always checked.
const OFTEN: Duration = Duration::from_millis(1);

/// A server can make repositories without end.
const ADMISSIONS_KEPT: usize = 4096;

/// Keeps one running server's git in step with the user's settings and with the repositories that it works in.
pub struct GitSettings {
    sources: GitSources,
    /// `None` if there was nothing to copy at the start.
    copy: Option<SettingsCopy>,
    checked: Instant,
    /// By the folder that holds the repository's config.
    admitted: HashMap<PathBuf, Admission>,
    /// Whether the user's settings have come to need files that the sandbox lacks. Only a new start can show it more.
    lacks_users_files: bool,
    /// Whether git has been stopped in a repository for the same reason.
    has_stopped_git: bool,
}

/// A repository in which git was found to work as it does outside, or to stop with an error.
struct Admission {
    read_from: WatchedFiles,
    /// Whether the copy has entries for it, which must go when it no longer needs them.
    has_entries: bool,
}

impl GitSettings {
    pub fn new(sources: GitSources, copy: Option<SettingsCopy>) -> Self {
        Self {
            sources,
            copy,
            checked: Instant::now(),
            admitted: HashMap::new(),
            lacks_users_files: false,
            has_stopped_git: false,
        }
    }

    /// The folders with the configs of the repositories that have been read.
    pub fn known_repositories(&self) -> Vec<PathBuf> {
        self.sources.repositories.iter().map(|repository| repository.common.clone()).collect()
    }

    /// Whether the user has changed a setting since the copy was made. It costs a few `stat` calls at most.
    pub fn is_outdated(&mut self) -> bool {
        let pause = if self.sources.repositories.is_empty() { RARELY } else { OFTEN };
        let Some(copy) = self.copy.as_ref().filter(|_| self.checked.elapsed() > pause) else { return false };
        self.checked = Instant::now();
        copy.is_outdated()
    }

    pub fn needs_new_start(&self) -> bool {
        self.lacks_users_files || self.has_stopped_git
    }

    /// Makes ready for git to read the config in the folder `common`. Returns false if that takes a new start.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a supervisor"))]
    pub fn admit_repository(&mut self, common: &Path) -> bool {
        self.follow_changes();
        if self.lacks_users_files {
            return false;
        }
        let earlier = self.admitted.get(common);
        if earlier.is_some_and(|earlier| !earlier.read_from.have_changed()) {
            return true;
        }
        let had_entries = earlier.is_some_and(|earlier| earlier.has_entries);
        let known = self.sources.repositories.iter().find(|known| known.common == common);
        let repository = known.cloned().unwrap_or_else(|| Repository::with_folder(common));
        let needs = match &self.copy {
            Some(copy) => copy.snapshot.needs_of(&repository, &self.sources, copy.folder()),
            None => GitSnapshot::default().needs_of(&repository, &self.sources, Path::new("/")),
        };
        let has_entries = !needs.for_repositories.is_empty();
        if has_entries || !needs.read_only.is_empty() {
            self.sources.remember(&repository);
        }
        let is_admitted = match &mut self.copy {
            Some(copy) => {
                let is_copied =
                    needs.for_repositories.iter().all(|entry| copy.snapshot.for_repositories.contains(entry));
                copy.shows(&needs.read_only) && ((is_copied && !had_entries) || copy.renew(&self.sources))
            }
            None => self.sources.is_empty(),
        };
        if self.admitted.len() >= ADMISSIONS_KEPT {
            self.admitted.clear();
        }
        if is_admitted {
            self.admitted
                .insert(common.into(), Admission { read_from: WatchedFiles::new(&needs.watched), has_entries });
        }
        self.has_stopped_git |= !is_admitted;
        is_admitted
    }

    /// Copies the settings again if the user has changed them. That runs git, and so blocks.
    pub fn follow_changes(&mut self) {
        let is_outdated = self.copy.as_ref().map_or_else(|| !self.sources.is_empty(), SettingsCopy::is_outdated);
        if is_outdated {
            self.admitted.clear();
            self.lacks_users_files |= !self.copy.as_mut().is_some_and(|copy| copy.renew(&self.sources));
        }
    }
}
