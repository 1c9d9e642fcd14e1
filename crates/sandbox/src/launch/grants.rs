//! Works out where a server's grants lead, and that no server has made one lead elsewhere.
//!
//! A server that may write a folder can replace what is inside it by a link. If another server is granted that path, it
//! would get whatever the link leads to. So each start records where its grants led, and where it may write.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolweir_paths::absolute_grants;
use toolweir_policy::config::Grants;
use toolweir_store::Places;

use crate::error::LaunchError;
use crate::git::repository;
use crate::records::PathRecords;
use crate::spec::{FileAccess, PathGrant, Symlink};

/// What earlier starts were granted, under any config that shares this state.
pub struct GrantHistory {
    /// Where each path last led.
    targets: PathRecords,
    /// Each real path that a server has been allowed to write.
    writable: PathRecords,
}

impl GrantHistory {
    pub fn new(places: &Places) -> Self {
        Self { targets: PathRecords::new(places, "targets"), writable: PathRecords::new(places, "writable") }
    }

    /// Fails if a link that a server could have made takes one of the `grants` to a place that the user has not named.
    pub fn check(&self, grants: &[PathGrant]) -> Result<(), LaunchError> {
        for grant in grants.iter().filter(|grant| !grant.links.is_empty()) {
            let earlier = self.targets.get(&grant.named);
            if earlier.as_ref() == Some(&grant.real) || is_target_granted(grant, grants) {
                continue;
            }
            let writable = self.writable.values();
            let is_suspect = |link: &&Symlink| {
                let mut around =
                    writable.iter().filter(|(folder, _)| link.path.starts_with(folder) && link.path != *folder);
                // An old link can be moved with its folder, so its age counts only for a grant that is new.
                around.any(|(_, since)| earlier.is_some() || !is_older(&link.path, *since))
            };
            if let Some(link) = grant.links.iter().find(is_suspect) {
                return Err(LaunchError::redirected(&grant.named, &link.path, &grant.real));
            }
        }
        Ok(())
    }

    /// Records the grants that a server is about to start with, once they have been checked.
    pub fn record(&self, grants: &[PathGrant]) -> Result<(), LaunchError> {
        for grant in grants {
            // Such a link has passed unexamined, and must not pass for another server because of this one.
            if grant.links.is_empty() || !is_target_granted(grant, grants) {
                self.targets.set(&grant.named, &grant.real)?;
            }
            if grant.access == FileAccess::Write {
                self.writable.set(&grant.real, &grant.real)?;
            }
        }
        Ok(())
    }
}

/// Whether one of the `grants` names the real place that `grant` leads to, so that its links add nothing.
fn is_target_granted(grant: &PathGrant, grants: &[PathGrant]) -> bool {
    grants.iter().any(|other| other.named == grant.real && other.access >= grant.access)
}

/// Whether a link was last made or moved before `time`. No program can set a file's change time.
fn is_older(link: &Path, time: SystemTime) -> bool {
    link.symlink_metadata()
        .is_ok_and(|link| UNIX_EPOCH + Duration::new(link.ctime() as u64, link.ctime_nsec() as u32) < time)
}

/// Fills in the paths of `grants` and follows their links. `roots` are the client's folders that the user has
/// confirmed.
pub fn resolve(grants: &Grants, cwd: &Path, roots: &[PathBuf]) -> Result<Vec<PathGrant>, LaunchError> {
    let mut resolved = Vec::new();
    for (paths, access) in [(&grants.read, FileAccess::Read), (&grants.write, FileAccess::Write)] {
        for grant in absolute_grants(paths, cwd, roots)?.into_iter().filter_map(|path| PathGrant::new(path, access)) {
            // A checkout's history belongs to it, also where git keeps that elsewhere.
            let history = repository::folders_outside(&grant.real).and_then(|folder| PathGrant::new(folder, access));
            resolved.extend([grant].into_iter().chain(history));
        }
    }
    Ok(resolved)
}
