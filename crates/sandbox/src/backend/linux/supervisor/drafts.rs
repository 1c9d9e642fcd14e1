//! New files that a server may make only to rename them onto another: a granted data file, or a repository's config.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use toolweir_policy::protected::{ends_with, git_config};
use toolweir_store::random_hex;

use super::guard::ProtectedHit;
use super::request::{Attribute, CallerPath};
use super::resolve::{OpenFile, Slot, reopening};
use super::{FileCalls, Unfinished};
use crate::backend::linux::connects::PendingCall;
use crate::git::repository::CONFIG_BYTES;
use crate::protocol::reports::FileReport;
use crate::spec::{FileAccess, FileView};
use crate::untrusted::read_plain;

const MOST: usize = 256;

/// Each draft by the path that the server knows it under. Holding it open keeps its number from passing to another
/// file.
#[derive(Default)]
pub struct Drafts {
    /// Beside a data file. They have no name on the disk, so a server can leave nothing in a folder that is not its
    /// own.
    unnamed: HashMap<PathBuf, OpenFile>,
    /// `config.lock`, which is on the disk so that the user's own git waits for it.
    git_locks: HashMap<PathBuf, OpenFile>,
}

impl Drafts {
    pub fn has(&self, file: &OpenFile) -> bool {
        self.unnamed.values().chain(self.git_locks.values()).any(|draft| is_same(draft, file))
    }
}

impl FileCalls {
    /// The file that `name` leads to, which may be a draft without a name on the disk.
    pub fn find(&self, attempt: &PendingCall<'_>, name: &CallerPath) -> Result<OpenFile, Errno> {
        match self.resolver.find_file(attempt, name) {
            Err(Errno::NOENT) if !self.drafts.unnamed.is_empty() => {
                let draft =
                    self.drafts.unnamed.get(&self.resolver.find_slot(attempt, name)?.path).ok_or(Errno::NOENT)?;
                self.resolver.identify(rustix::io::fcntl_dupfd_cloexec(&draft.handle, 0)?)
            }
            outcome => outcome,
        }
    }

    pub fn begin_draft(&mut self, slot: &Slot, flags: OFlags, mode: Mode) -> Result<OwnedFd, Unfinished> {
        if self.drafts.unnamed.len() >= MOST {
            return Err(Errno::NOSPC.into());
        }
        let flags = reopening(flags).difference(OFlags::WRONLY) | OFlags::RDWR | OFlags::TMPFILE;
        let file = self.note_made(fs::openat(&slot.folder, ".", flags, mode)?)?;
        self.drafts.unnamed.insert(slot.path.clone(), self.hold_open(&file)?);
        FileReport::Drafted { path: slot.path.to_string_lossy().into() }.send(&self.reports, None);
        Ok(file)
    }

    pub fn is_git_config_lock(&mut self, slot: &Slot) -> Result<bool, Unfinished> {
        let is_lock =
            |hit: ProtectedHit| is_git_config(&hit) && slot.path == hit.place.path.with_added_extension("lock");
        Ok(slot.name.ends_with(b".lock")
            && self.drafts.git_locks.len() < MOST
            && self.guard.find_guarding_place(&slot.path)?.is_some_and(is_lock))
    }

    pub fn hold_git_config_lock(&mut self, slot: &Slot, file: &OwnedFd) -> Result<(), Unfinished> {
        self.drafts.git_locks.insert(slot.path.clone(), self.hold_open(file)?);
        Ok(())
    }

    /// Whether this change is git's harmless probe.
    ///
    /// `git init` switches its config's executable bit on and off, to see whether the file system keeps it.
    pub fn is_file_mode_probe(&mut self, file: &OpenFile, attribute: &Attribute) -> Result<bool, Unfinished> {
        let Attribute::Mode(mode) = attribute else { return Ok(false) };
        let is_probe = *mode ^ Mode::from_raw_mode(file.status.stx_mode.into()) == Mode::XUSR && self.is_made(file);
        Ok(is_probe
            && self
                .guard
                .find_guarding_place(&file.path)?
                .is_some_and(|hit| is_git_config(&hit) && hit.place.path == file.path))
    }

    /// Removes the draft at `slot`, if there is one. `file` is what stands there on the disk.
    pub fn drop_draft(&mut self, slot: &Slot, file: Option<&OpenFile>) -> Result<bool, Unfinished> {
        if self.drafts.unnamed.remove(&slot.path).is_some() {
            FileReport::Settled { path: slot.path.to_string_lossy().into() }.send(&self.reports, None);
            return Ok(true);
        }
        let is_ours =
            self.drafts.git_locks.remove(&slot.path).zip(file).is_some_and(|(lock, file)| is_same(&lock, file));
        if is_ours {
            fs::unlinkat(&slot.folder, &slot.name, AtFlags::empty())?;
        }
        Ok(is_ours)
    }

    /// Renames the draft at `from`, if there is one. `source` is what stands there on the disk.
    pub fn commit_draft(&mut self, from: &Slot, source: Option<&OpenFile>, to: &Slot) -> Result<bool, Unfinished> {
        if let Some(draft) = self.drafts.unnamed.get(&from.path) {
            self.guard.check_arrival(&to.path, FileType::RegularFile, None)?;
            replace(to, |name| Ok(fs::linkat(CWD, draft.held_path(), &to.folder, name, AtFlags::SYMLINK_FOLLOW)?))?;
        } else if let Some(lock) = source.filter(|source| self.drafts.has(source)) {
            let read = |file: &OpenFile| {
                read_plain(
                    self.resolver.reopen(&file.handle, OFlags::RDONLY | OFlags::NONBLOCK).ok()?.into(),
                    CONFIG_BYTES,
                )
            };
            let new = read(lock).ok_or(Errno::FBIG)?;
            let old = self.resolver.find_occupant(to)?.map_or(Some(Vec::new()), |old| read(&old));
            let texts = old.as_deref().and_then(|old| str::from_utf8(old).ok()).zip(str::from_utf8(&new).ok());
            if from.path != to.path.with_added_extension("lock")
                || !texts.is_some_and(|(old, new)| git_config::is_bookkeeping(old, new))
            {
                self.guard.check_arrival(&to.path, FileType::RegularFile, None)?;
            }
            // The server may still have its own file open, and could write to it after the check.
            self.replace_by_copy(to, &mut &new[..], lock.status.stx_mode & 0o775)?;
        } else {
            return Ok(false);
        }
        self.drop_draft(from, source)
    }

    /// Whether a file goes from the private home to a data file, or back. To the server, both lie in one folder.
    pub fn is_across_home_link(&self, source: &OpenFile, to: &Slot) -> bool {
        let is_beside = |linked: &PathBuf, other: &PathBuf| {
            self.guard.view.home_links.iter().any(|(link, target)| target == linked && link.parent() == other.parent())
        };
        source.kind() == FileType::RegularFile
            && (is_beside(&to.path, &source.path) || is_beside(&source.path, &to.path))
    }

    pub fn move_by_copy(&mut self, from: &Slot, source: &OpenFile, to: &Slot) -> Result<(), Unfinished> {
        let mut content = File::from(self.resolver.reopen(&source.handle, OFlags::RDONLY)?);
        self.replace_by_copy(to, &mut content, source.status.stx_mode)?;
        Ok(fs::unlinkat(&from.folder, &from.name, AtFlags::empty())?)
    }

    fn replace_by_copy(&mut self, slot: &Slot, content: &mut impl io::Read, mode: u16) -> Result<(), Unfinished> {
        replace(slot, |name| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut copy =
                File::from(self.note_made(fs::openat(&slot.folder, name, flags, Mode::RUSR | Mode::WUSR)?)?);
            io::copy(content, &mut copy)?;
            fs::fchmod(&copy, Mode::from_raw_mode(mode.into()))?;
            Ok(copy.sync_data()?)
        })
    }

    fn hold_open(&self, file: &OwnedFd) -> Result<OpenFile, Errno> {
        self.resolver.identify(self.resolver.reopen(file, OFlags::PATH)?)
    }
}

/// Replaces what is at `slot`, whole or not at all, by the file that `make` puts at a name beside it.
fn replace(slot: &Slot, make: impl FnOnce(&[u8]) -> Result<(), Unfinished>) -> Result<(), Unfinished> {
    let name = [b".", &slot.name[..], b".", random_hex(8).as_bytes()].concat();
    let outcome = make(&name).and_then(|()| Ok(fs::renameat(&slot.folder, &name, &slot.folder, &slot.name)?));
    if outcome.is_err() {
        let _ = fs::unlinkat(&slot.folder, &name, AtFlags::empty());
    }
    outcome
}

fn is_git_config(hit: &ProtectedHit) -> bool {
    !hit.is_fixed && ["config", "config.worktree"].iter().any(|name| ends_with(&hit.place.path, name))
}

fn is_same(one: &OpenFile, other: &OpenFile) -> bool {
    let identity = |file: &OpenFile| (file.status.stx_dev_major, file.status.stx_dev_minor, file.status.stx_ino);
    identity(one) == identity(other)
}

/// Whether a new file beside a data file is named like a draft of it.
///
/// Any other neighbour is refused at once, which a server can tell its user. A draft that is never renamed is lost.
pub fn is_draft_of_data_file(view: &FileView, path: &Path, flags: OFlags) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let has_draft_name = |file: &PathBuf| {
        let own = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_numbered = |ending: &str| {
            ending.len() > 3 && ending.chars().all(|next| next.is_ascii_hexdigit() || ".-_".contains(next))
        };
        flags.contains(OFlags::EXCL)
            || name.starts_with(&format!(".{own}"))
            || name.trim_start_matches('.').starts_with("tmp")
            || name.split(|next: char| !next.is_alphabetic()).any(|word| word == "tmp" || word == "temp")
            || [".new", ".next", ".part", ".partial", ".draft", "~"].iter().any(|ending| name.ends_with(ending))
            || name.strip_prefix(&own).is_some_and(|ending| is_numbered(ending) && ending.contains(char::is_numeric))
    };
    view.data_files.iter().any(|file| file.parent() == path.parent() && has_draft_name(file))
        && ![".bak", ".backup", ".old", ".orig"].iter().any(|ending| name.ends_with(ending))
        && view.rule_for(path, FileAccess::Write).is_none()
}
