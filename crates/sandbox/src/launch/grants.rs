//! Works out where a server's grants lead, and that no server has made one lead elsewhere.
//!
//! A server that may write a folder can replace what is inside it by a link. If another server is granted that path, it
//! would get whatever the link leads to. So each start records where its grants led, and where it may write.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolweir_paths::absolute_grants;
use toolweir_policy::config::Grants;
use toolweir_policy::protected::ProtectedPlace;
use toolweir_store::{Places, resolve_path};

use super::prepare::SCRATCH_PREFIX;
use crate::error::LaunchError;
use crate::git::repository;
use crate::records::PathRecords;
use crate::spec::{FileAccess, Guarantees, PathGrant, Symlink, follow_links};

/// What earlier starts were granted, under any config that shares this state.
pub struct GrantHistory {
    /// Where each path last led.
    targets: PathRecords,
    /// Each real path that a server has been allowed to write.
    writable: PathRecords,
    /// The user's.
    home: PathBuf,
    /// It holds the servers' lasting homes.
    state: PathBuf,
}

impl GrantHistory {
    pub fn new(places: &Places) -> Self {
        let (targets, writable) = (PathRecords::new(places, "targets"), PathRecords::new(places, "writable"));
        Self { targets, writable, home: places.home.clone(), state: places.state.clone() }
    }

    /// Fails if a link that a server could have made takes one of the `grants` to a place that the user has not named.
    pub fn check(&self, grants: &[PathGrant], guarantees: Guarantees) -> Result<(), LaunchError> {
        for grant in grants.iter().filter(|grant| !grant.links.is_empty()) {
            let earlier = self.targets.get(&grant.named);
            if earlier.as_ref() == Some(&grant.real) || is_target_granted(grant, grants) {
                continue;
            }
            let writable = self.writable.values();
            let protected = ProtectedPlace::fixed(&resolve_path(&self.home)?, |_| None);
            let state = resolve_path(&self.state)?;
            let is_suspect = |link: &Symlink| {
                // Each sandbox can write its own home and scratch folder, without a grant.
                let is_scratch = |name: &OsStr| name.as_encoded_bytes().starts_with(SCRATCH_PREFIX.as_bytes());
                if link.path.iter().any(is_scratch) || link.path.parent().is_some_and(|it| it.starts_with(&state)) {
                    return true;
                }
                let mut around = writable.iter().filter(|(path, _)| lets_make_link(path, link, &protected, guarantees));
                // An old link can be moved with its folder, so its age counts only for a grant that is new.
                around.any(|(_, since)| earlier.is_some() || !is_older(&link.path, *since))
            };
            // The user may have moved the earlier place, and left a link to where it is now.
            let was_moved = earlier
                .as_deref()
                .and_then(follow_links)
                .is_some_and(|(real, links)| real == grant.real && !links.iter().any(is_suspect));
            if let Some(link) = grant.links.iter().find(|link| !was_moved && is_suspect(link)) {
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

/// Whether a server that may write the real path `writable` can make `link` without the user's consent.
fn lets_make_link(writable: &Path, link: &Symlink, protected: &[ProtectedPlace], guarantees: Guarantees) -> bool {
    // Only the check of each file keeps a server from putting a link in the place of its own grant.
    if link.path == writable {
        return !guarantees.checks_each_file;
    }
    // A grant of the whole home does not open `~/.kube`, in which many users switch a link.
    let is_protected = protected.iter().any(|place| place.holds(&link.path) && !place.holds(writable));
    link.path.starts_with(writable) && !is_protected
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Backend;

    /// The outside tests cannot run Seatbelt, so this one asks for its verdict directly.
    #[test]
    fn a_link_in_the_place_of_a_servers_own_grant_passes_only_where_the_server_cannot_make_it() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let [config, lock, state, data] = ["config", "lock", "state", "index.db"].map(|name| home.join(name));
        let history = GrantHistory::new(&Places { config, lock, state, home: home.clone() });
        let grants = || Vec::from_iter(PathGrant::new(data.clone(), FileAccess::Write));
        history.record(&grants()).unwrap();
        std::os::unix::fs::symlink(home.join("private"), &data).unwrap();

        history.check(&grants(), Backend::Landlock.guarantees()).unwrap();
        let verdict = history.check(&grants(), Backend::Seatbelt.guarantees());
        assert!(matches!(verdict, Err(LaunchError::GrantRedirected { .. })), "{verdict:?}");
    }
}
