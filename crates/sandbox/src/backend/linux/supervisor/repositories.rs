//! Has the gateway examine each repository before git reads its config.
//!
//! Git silently passes over the hooks and ignore files that it cannot see, but stops when it cannot read a config.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::guard::is_git_folder;
use super::resolve::OpenFile;
use super::{FileCalls, Unfinished};

/// How long an answer holds while the config and the list of hooks stay the same. One git command opens a config often.
const ANSWER_HOLDS: Duration = Duration::from_secs(1);
const ANSWERS_KEPT: usize = 4096;

/// When a repository's config and its folder of hooks were last changed.
pub type ChangeTimes = [Option<(i64, i64)>; 2];

/// The repositories that the gateway has admitted, by the folders that hold their configs.
pub struct AdmittedRepositories {
    /// Those that the sandbox was started for have no answer until git first opens them.
    answers: HashMap<PathBuf, Option<(Instant, ChangeTimes)>>,
}

impl AdmittedRepositories {
    pub fn new(known_at_start: &[PathBuf]) -> Self {
        Self { answers: known_at_start.iter().map(|folder| (folder.clone(), None)).collect() }
    }

    /// Notes the gateway's answer, and returns whether git may go on. Once the gateway has gone, a server can still
    /// save in the repositories that were admitted before.
    pub fn note_answer(&mut self, folder: &Path, times: ChangeTimes, answer: Option<bool>) -> bool {
        let was_admitted = self.answers.remove(folder).is_some();
        let is_admitted = answer.unwrap_or(was_admitted);
        if self.answers.len() >= ANSWERS_KEPT {
            self.answers.clear();
        }
        if is_admitted {
            self.answers.insert(folder.into(), Some((Instant::now(), times)));
        }
        is_admitted
    }
}

impl FileCalls {
    /// Stops the opening of a repository's config until the gateway has examined that repository.
    pub fn check_repository(&self, file: &OpenFile) -> Result<(), Unfinished> {
        let folder = file.path.parent().filter(|_| file.path.ends_with("config"));
        let (Some(folder), Some(admitted)) = (folder, &self.repositories) else { return Ok(()) };
        if !self.guard.is_granted(folder) || !is_git_folder(folder) {
            return Ok(());
        }
        let changed = |name| folder.join(name).metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()));
        let times = ["config", "hooks"].map(changed);
        match admitted.answers.get(folder) {
            Some(Some((answered, known))) if *known == times && answered.elapsed() < ANSWER_HOLDS => Ok(()),
            _ => Err(Unfinished::Examine(folder.into(), times)),
        }
    }
}
