//! Decides what a server may do at a real path, from its grants, the protected names and what is on the disk now.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::FileType;
use rustix::io::Errno;
use toolweir_policy::protected::{self, ProtectedPlace, Protection, all_names, ends_with, names_below, names_in};
use walkdir::WalkDir;

use super::Unfinished;
use crate::git::repository;
use crate::protocol::reports::RefusalReason;
use crate::spec::{FileAccess, FileView, PathRule, RuleOrigin, is_within, with_real_paths};

/// How long the targets of links and settings are cached. A new target was open to the server until then anyway.
const BELIEVED: Duration = Duration::from_secs(1);
const FOLDERS_KEPT: usize = 4096;
const ENTRIES_READ: usize = 256;

pub struct FileGuard {
    pub view: FileView,
    /// The places that the user has let the present system call change.
    pub approved: Vec<PathBuf>,
    /// For each folder, the places that its links and its git settings lead to.
    indirect: HashMap<PathBuf, Vec<ProtectedPlace>>,
    refreshed: Instant,
}

/// A protected place that a path lies in.
pub struct ProtectedHit {
    pub place: ProtectedPlace,
    /// It has a fixed path, such as `~/.ssh`, and is no part of a project.
    pub is_fixed: bool,
}

impl FileGuard {
    pub fn new(view: FileView) -> Self {
        Self { view, approved: Vec::new(), indirect: HashMap::new(), refreshed: Instant::now() }
    }

    /// The protected place that hides `path`, if one does. Fails outside the grants.
    pub fn find_hiding_place(&mut self, path: &Path) -> Result<Option<ProtectedHit>, Unfinished> {
        Ok(self.find_place(path, FileAccess::Read)?.filter(|hit| hit.place.kind >= Protection::Settings))
    }

    /// The place that guards `path` against a change, if one does.
    pub fn find_guarding_place(&mut self, path: &Path) -> Result<Option<ProtectedHit>, Unfinished> {
        self.find_place(path, FileAccess::Write).map_err(|stop| {
            // git would report a checkout as done that left one of the server's own files as it was.
            let is_granted =
                self.view.grants().any(|rule| rule.access == FileAccess::Write && is_within(path, &rule.path));
            let is_cache = path.iter().any(|name| name == "__pycache__" || name == ".cache");
            let why = if is_granted { RefusalReason::OwnProgram } else { RefusalReason::NotGranted };
            if is_cache { stop } else { Unfinished::Refused(path.into(), why) }
        })
    }

    /// Checks that a file of this `kind` may be written, changed or removed at `path`.
    pub fn check_change(&mut self, path: &Path, kind: FileType) -> Result<(), Unfinished> {
        match self.find_guarding_place(path)? {
            Some(hit) => self.require_consent(path, hit),
            // A file of this name points git at other settings and hooks.
            None if kind != FileType::Directory && ends_with(path, ".git") && self.is_granted(path) => {
                self.require_consent(path, ProtectedHit::code(path))
            }
            None => Ok(()),
        }
    }

    /// Checks that a file of this `kind` may appear at `path`. It is the one at `source`, if it is moved.
    pub fn check_arrival(&mut self, path: &Path, kind: FileType, source: Option<&Path>) -> Result<(), Unfinished> {
        let leads_to_grant = self.view.granted.iter().any(|grant| is_within(grant, path));
        let holds_grant = || self.view.granted.iter().any(|grant| grant != path && is_within(grant, path));
        // At the next start, a link on the way to a grant would give the server whatever it leads to.
        if leads_to_grant && (kind == FileType::Symlink || (source.is_some() && holds_grant())) {
            return Err(Errno::ACCESS.into());
        } else if leads_to_grant && kind == FileType::Directory && self.view.rule_for(path, FileAccess::Write).is_none()
        {
            let is_on_the_way =
                self.view.grants().any(|rule| rule.access == FileAccess::Write && is_within(&rule.path, path));
            return if is_on_the_way { Ok(()) } else { Err(Errno::ACCESS.into()) };
        }
        if source.is_some() || !is_from_template(path, kind) {
            self.check_change(path, kind)?;
        } else {
            self.find_guarding_place(path)?;
        }
        if !self.is_granted(path) {
            return Ok(());
        }
        if kind == FileType::Symlink || (kind == FileType::Directory && source.is_some()) {
            self.check_git_folder_move(path)?;
        }
        for below in self.places_below(path) {
            let is_brought = source.is_some_and(|source| exists(&source.join(&below)));
            if kind == FileType::Symlink || (kind == FileType::Directory && is_brought) {
                self.check_change(&path.join(below), FileType::RegularFile)?;
            }
        }
        match path.parent().filter(|folder| completes_repository(folder, path, kind)) {
            Some(folder) => self.require_consent(folder, ProtectedHit::code(folder)),
            None => Ok(()),
        }
    }

    /// Checks that the folder or link at `path` may go with all that is below it. Elsewhere, that would be unprotected.
    pub fn check_departure(&mut self, path: &Path) -> Result<(), Unfinished> {
        if !self.is_granted(path) {
            return Ok(());
        } else if self.view.links.keys().any(|link| is_within(link, path)) {
            // It leads to a grant or to the runtime, and another in its place would lead elsewhere at the next start.
            return Err(Errno::ACCESS.into());
        }
        self.check_git_folder_move(path)?;
        for below in self.places_below(path).iter().map(|below| path.join(below)).filter(|below| exists(below)) {
            if self.find_hiding_place(&below)?.is_some_and(|hit| hit.place.kind >= Protection::Credential) {
                return Err(Unfinished::Refused(below, RefusalReason::Credential));
            }
            self.check_change(&below, FileType::RegularFile)?;
        }
        Ok(())
    }

    /// Asks before a git folder moves. A submodule or a worktree points at it, and obeys whatever takes its place.
    fn check_git_folder_move(&self, path: &Path) -> Result<(), Unfinished> {
        let is_git_folder =
            protected::has_git_folder_name(&path.join("any")) || (!path.is_symlink() && is_git_folder(path));
        if is_git_folder { self.require_consent(path, ProtectedHit::code(path)) } else { Ok(()) }
    }

    /// Asks before a grant gets a link into the private home, behind which no name would be protected.
    pub fn check_link(&self, path: &Path, target: &Path) -> Result<(), Unfinished> {
        if self.is_granted(path) && self.leads_to_private_files(target) {
            self.require_consent(path, ProtectedHit::code(path))
        } else {
            Ok(())
        }
    }

    /// Whether a link could lead to the server's own folders. Any chain of links must spell their name, or use `/proc`.
    fn leads_to_private_files(&self, target: &Path) -> bool {
        let private = self.view.rules.iter().filter(|rule| rule.origin == RuleOrigin::Private);
        // The temporary `home` and `tmp` lie in a folder with a random name.
        let mut names = private.filter_map(|rule| rule.path.iter().rfind(|name| *name != "home" && *name != "tmp"));
        target.iter().any(|part| part == "proc")
            || names.any(|name| target.iter().any(|part| part.eq_ignore_ascii_case(name)))
    }

    /// Whether moving a folder would bring protected files or sockets out of a place where they are guarded, or into one.
    pub fn would_smuggle(&self, from: &Path, to: &Path) -> bool {
        let zone = |path| self.is_granted(path).then(|| (protected::is_in_packages(path), is_among_branches(path)));
        let is_at_stake = |entry: walkdir::DirEntry| {
            let name = entry.path().strip_prefix(from).unwrap_or(entry.path());
            let is_pointer = !entry.file_type().is_dir() && (ends_with(name, "HEAD") || !names_below(name).is_empty());
            let leads_back = entry.path().read_link().is_ok_and(|target| self.leads_to_private_files(&target));
            is_pointer
                || leads_back
                || (entry.file_type().is_socket() && !self.is_granted(to))
                || [from, to].iter().any(|folder| !ProtectedPlace::around(&folder.join(name)).is_empty())
        };
        zone(from) != zone(to) && WalkDir::new(from).into_iter().any(|entry| entry.map_or(true, is_at_stake))
    }

    /// Drops the cached targets of links and settings, after a folder or a link has moved.
    pub fn forget_paths(&mut self) {
        self.indirect.clear();
    }

    /// Whether a draft of a hidden file could lie in `folder`.
    pub fn keeps_hidden_files(&self, folder: &Path) -> bool {
        let mut fixed = self.view.protected.iter().filter(|place| place.kind >= Protection::Credential);
        let mut named = all_names().filter(|(_, kind)| *kind >= Protection::Settings).map(|(name, _)| name);
        fixed.any(|place| place.path.parent() == Some(folder))
            || !names_below(folder).is_empty() && !protected::has_git_folder_name(folder)
            || named.any(|name| !name.contains('/') && folder.join(name).is_file())
    }

    pub fn is_granted(&self, path: &Path) -> bool {
        self.view.rule_for(path, FileAccess::Read).is_some_and(|rule| rule.origin == RuleOrigin::Grant)
    }

    pub fn require_consent(
        &self,
        path: &Path,
        ProtectedHit { place, is_fixed }: ProtectedHit,
    ) -> Result<(), Unfinished> {
        // Whoever may change one of a repository's own files can run code, so one yes covers them all.
        let outermost = place.path.ancestors().skip(1).filter(|above| protected::has_repository_name(above)).last();
        let folder = place.path.parent().filter(|_| !is_fixed && place.kind == Protection::Code);
        let repository = folder.and_then(|folder| match outermost {
            Some(outermost) if protected::has_git_folder_name(&folder.join("any")) || folder == outermost => {
                Some(outermost)
            }
            _ => is_git_folder(folder).then_some(folder),
        });
        let place = ProtectedPlace { path: repository.unwrap_or(&place.path).into(), ..place };
        match place.kind {
            Protection::Closed => Err(Unfinished::Refused(path.into(), RefusalReason::Closed)),
            Protection::Credential if is_fixed => Err(Unfinished::Refused(path.into(), RefusalReason::Credential)),
            _ if self.approved.contains(&place.path) => Ok(()),
            _ => Err(Unfinished::Ask { path: path.into(), place: place.path }),
        }
    }

    /// The most guarded of the places that `path` lies in, leaving out those that a rule names itself.
    fn find_place(&mut self, path: &Path, needed: FileAccess) -> Result<Option<ProtectedHit>, Unfinished> {
        let PathRule { path: root, origin, .. } = self.view.rule_for(path, needed).ok_or(Errno::ACCESS)?;
        let (root, origin) = (root.clone(), *origin);
        if origin == RuleOrigin::Sandbox || origin == RuleOrigin::Private {
            return Ok(None);
        }
        self.refresh();
        let is_wanted = |place: &&ProtectedPlace| {
            (needed == FileAccess::Write || place.kind >= Protection::Settings) && place.holds(path)
        };
        let fixed = self.view.protected.iter().filter(is_wanted);
        let mut hits: Vec<_> = fixed.map(|place| ProtectedHit { place: place.clone(), is_fixed: true }).collect();
        // A server can make a part of its grant look like its own code, by giving it a module's name.
        if self.view.grants().any(|grant| is_within(path, &grant.path)) {
            let mut places = ProtectedPlace::around(path);
            places.retain(|place| !is_submodule(&place.path));
            // Reads are many, and a link to credentials is looked for only at the top of a grant.
            let folders = if needed == FileAccess::Write { path.ancestors().skip(1).collect() } else { vec![&*root] };
            for folder in folders {
                if !self.indirect.contains_key(folder) {
                    self.indirect.insert(folder.into(), indirect_places(folder, folder == root));
                }
                places.extend(self.indirect[folder].iter().filter(is_wanted).cloned());
            }
            if needed == FileAccess::Write {
                places.extend(
                    path.ancestors().filter_map(|entry| in_stand_in(entry.parent()?, entry.file_name()?, path)),
                );
            }
            hits.extend(places.into_iter().map(|place| ProtectedHit { place, is_fixed: false }));
        }
        hits.retain(|hit| !hit.place.holds(&root));
        Ok(hits.into_iter().max_by_key(|hit| (hit.place.kind, hit.is_fixed)))
    }

    fn refresh(&mut self) {
        if self.refreshed.elapsed() > BELIEVED || self.indirect.len() > FOLDERS_KEPT {
            self.view.protected = with_real_paths(std::mem::take(&mut self.view.protected));
            self.indirect.clear();
            self.refreshed = Instant::now();
        }
    }

    /// The paths below `folder` that are protected because `folder` is where it is, relative to it.
    fn places_below(&self, folder: &Path) -> Vec<PathBuf> {
        let known = self.view.protected.iter().chain(self.indirect.values().flatten());
        let known = known.filter(|place| place.path != folder && is_within(&place.path, folder));
        let known = known.filter_map(|place| place.path.strip_prefix(folder).ok());
        known.chain(names_below(folder).into_iter().map(Path::new)).map(Into::into).collect()
    }
}

impl ProtectedHit {
    fn code(path: &Path) -> Self {
        Self { place: ProtectedPlace { path: path.into(), kind: Protection::Code }, is_fixed: false }
    }
}

/// Where a project's protected names lead if they are links, and the hooks that its git settings name.
fn indirect_places(folder: &Path, is_grant: bool) -> Vec<ProtectedPlace> {
    if !is_grant && !exists(&folder.join(".git")) {
        return Vec::new();
    }
    let mut named: Vec<_> = all_names().map(|(name, kind)| ProtectedPlace { path: folder.join(name), kind }).collect();
    // Skills and hooks are often links to a shared folder.
    let inside = named.iter().flat_map(|ProtectedPlace { path, kind }| {
        let entries = std::fs::read_dir(path).into_iter().flatten().flatten().take(ENTRIES_READ);
        entries.map(|entry| ProtectedPlace { path: entry.path(), kind: *kind }).filter(|place| place.path.is_symlink())
    });
    named.extend(inside.collect::<Vec<_>>());
    let count = named.len();
    let mut places = with_real_paths(named).split_off(count);
    places.extend(
        repository::code_elsewhere(folder).into_iter().map(|path| ProtectedPlace { path, kind: Protection::Code }),
    );
    places.retain(|place| !folder.starts_with(&place.path));
    places
}

/// A repository's own folder and Claude Code's settings may have any name, and are known by what they hold.
fn in_stand_in(folder: &Path, name: &OsStr, path: &Path) -> Option<ProtectedPlace> {
    let in_git = ProtectedPlace::in_git_folder(folder, name, path).filter(|_| is_git_folder(folder));
    in_git.or_else(|| {
        ProtectedPlace::in_stand_in(".claude", folder, name, path).filter(|_| exists(&folder.join(".claude.json")))
    })
}

/// Whether git would take `folder` for a repository's own.
///
/// Git also wants `objects` and `refs` there, but anything of those names will do, even a socket. Only among a
/// repository's own branches does `HEAD` mean something else.
pub fn is_git_folder(folder: &Path) -> bool {
    exists(&folder.join("HEAD")) && (!is_among_branches(folder) || exists(&folder.join("objects")))
}

fn is_among_branches(path: &Path) -> bool {
    let is_branches = |above: &Path| ends_with(above, "refs") || ends_with(above, "logs");
    path.ancestors().skip_while(|above| !is_branches(above)).any(|above| ends_with(above, ".git"))
}

/// Whether the new `entry` makes `folder` a repository's own, with settings or hooks that were written unguarded.
fn completes_repository(folder: &Path, entry: &Path, kind: FileType) -> bool {
    let is_new_head = ends_with(entry, "HEAD")
        && kind != FileType::Directory
        && !entry.symlink_metadata().is_ok_and(|file| file.is_file() || file.is_symlink());
    let has = |name| exists(&folder.join(name));
    let is_last_part = if is_among_branches(folder) {
        (is_new_head && has("objects")) || (ends_with(entry, "objects") && has("HEAD"))
    } else {
        is_new_head
    };
    is_last_part && !protected::has_repository_name(folder) && names_in(".git").any(|(name, _)| has(name))
}

/// Whether a place such as `.git/modules/deploy/config` is no file of git's, but the folder of a submodule of that
/// name.
fn is_submodule(place: &Path) -> bool {
    let is_between = |folder: &Path| {
        protected::has_git_folder_name(folder)
            && !protected::has_repository_name(folder)
            && !exists(&folder.join("HEAD"))
    };
    place.parent().is_some_and(is_between) && place.join("HEAD").is_file()
}

/// Whether it is part of git's template, which needs no consent.
///
/// `git init` and `git clone` make the folder of hooks and its samples, which never run, before they make `HEAD`.
fn is_from_template(path: &Path, kind: FileType) -> bool {
    let is_sample = kind == FileType::RegularFile && path.extension().is_some_and(|ending| ending == "sample");
    let hooks = if is_sample { path.parent() } else { Some(path).filter(|_| kind == FileType::Directory) };
    let own_folder = hooks.filter(|hooks| ends_with(hooks, "hooks")).and_then(Path::parent);
    own_folder.is_some_and(|folder| {
        protected::has_git_folder_name(folder)
            && !exists(&folder.join("HEAD"))
            && ProtectedPlace::around(folder).is_empty()
    })
}

/// Whether something is at `path`. What cannot be looked at counts as being there: a server could have taken the
/// permission away.
fn exists(path: &Path) -> bool {
    path.symlink_metadata()
        .err()
        .is_none_or(|error| ![ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()))
}
