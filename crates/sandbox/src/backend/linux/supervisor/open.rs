//! Opens a file for the server.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{self, FileType, MemfdFlags, Mode, OFlags, Statx, StatxTimestamp, Timespec, Timestamps};
use rustix::io::Errno;
use toolweir_policy::protected::Protection;

use super::drafts::is_draft_of_data_file;
use super::guard::ProtectedHit;
use super::request::{CallerPath, FileRequest};
use super::resolve::{OpenFile, Slot, process_in, reopening};
use super::{FileCalls, FileReply, Unfinished};
use crate::backend::linux::connects::PendingCall;
use crate::backend::linux::tree;
use crate::protocol::reports::RefusalReason;
use crate::spec::{DEVICES, FileAccess, MountKind, hidden, is_within};
use crate::untrusted;

/// What `ps` shows of any process. The kernel would give the supervisor more than it gives the server.
const PUBLIC_IN_PROC: [&str; 5] = ["stat", "statm", "status", "comm", "cmdline"];

/// For this long a refused file stays refused unless it changes, so that a server cannot test guesses of its content.
const NEXT_GUESS: Duration = Duration::from_secs(5);

impl FileCalls {
    pub fn open(
        &mut self,
        attempt: &PendingCall<'_>,
        name: &CallerPath,
        flags: OFlags,
        mode: Mode,
    ) -> Result<OwnedFd, Unfinished> {
        let file = match self.find(attempt, name) {
            Err(Errno::NOENT) if flags.contains(OFlags::CREATE) && !flags.contains(OFlags::DIRECTORY) => {
                return match self.open_new(attempt, &self.resolver.find_new_slot(attempt, name)?, flags, mode) {
                    // Someone else has made it meanwhile.
                    Err(Unfinished::Failed(Errno::EXIST)) if !flags.contains(OFlags::EXCL) => Err(Unfinished::Retry),
                    outcome => outcome,
                };
            }
            Err(Errno::NOENT) => return Err(self.missing_or_masked(name)),
            found => found?,
        };
        if flags.contains(OFlags::CREATE | OFlags::EXCL) {
            return Err(Errno::EXIST.into());
        } else if flags.contains(OFlags::TMPFILE) {
            self.guard.check_change(&file.path.join("#"), FileType::RegularFile)?;
            adopt_umask(attempt)?;
            return self.note_made(fs::openat(&file.handle, ".", flags | OFlags::CLOEXEC, mode)?);
        } else if let Some(terminal) = self.terminals.open(attempt, &self.resolver, &file, flags) {
            return Ok(terminal?);
        }
        let is_write = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
        let is_read = flags & (OFlags::WRONLY | OFlags::RDWR) != OFlags::WRONLY;
        match file.kind() {
            FileType::Symlink => return Err(Errno::LOOP.into()),
            FileType::Directory if is_write || flags.contains(OFlags::CREATE) => return Err(Errno::ISDIR.into()),
            FileType::Directory => return self.open_folder(&file, flags),
            FileType::CharacterDevice if DEVICES.iter().any(|device| file.path == **device) => {}
            _ if file.is_nameless() || self.drafts.has(&file) => {}
            _ => {
                let content = if is_read { self.check_read(&file)? } else { None };
                if !is_write {
                    self.check_repository(&file)?;
                }
                if is_write {
                    self.check_change(attempt, &file)?;
                } else if let Some(content) = content {
                    return self.copy_to_memory(&content, &file);
                }
            }
        }
        if file.kind() == FileType::Fifo && !flags.contains(OFlags::NONBLOCK) {
            return Err(Unfinished::Blocks(file.into()));
        }
        Ok(self.resolver.reopen(&file.handle, flags)?)
    }

    /// Returns the content of a protected file that may be shown as it is now.
    pub fn check_read(&mut self, file: &OpenFile) -> Result<Option<Vec<u8>>, Unfinished> {
        match process_in(&file.path) {
            Some(process) if self.resolver.is_in_sandbox(process) => return Ok(None),
            Some(_) if !PUBLIC_IN_PROC.iter().any(|name| file.path.ends_with(name)) => return Err(Errno::ACCESS.into()),
            None if is_proc_elsewhere(file) => return Err(Errno::ACCESS.into()),
            // The kernel gives this name to a file that the user has moved out of its mount.
            None if file.path == *"/" => return Err(Errno::ACCESS.into()),
            _ => {}
        }
        let Some(ProtectedHit { place, is_fixed }) = self.guard.find_hiding_place(&file.path)? else {
            return self.wait_until_settled(file, true).map(|()| None);
        };
        // A project's own config and lock are often tracked, and git must be able to compare them.
        self.refused.retain(|inode, (since, changed)| {
            since.elapsed() < NEXT_GUESS && (*inode != file.status.stx_ino || *changed == file.status.stx_ctime.tv_nsec)
        });
        let may_be_shown = file.kind() == FileType::RegularFile
            && (!is_fixed || place.kind == Protection::Closed)
            && !self.refused.contains_key(&file.status.stx_ino);
        let readable = may_be_shown.then(|| self.resolver.reopen(&file.handle, OFlags::RDONLY)).transpose()?;
        let content = readable.and_then(|readable| untrusted::read_plain(readable.into(), hidden::SHOWN_BYTES));
        match content.filter(|content| hidden::may_show(&file.path, place.kind, content)) {
            Some(content) => Ok(Some(content)),
            None => {
                self.refused
                    .entry(file.status.stx_ino)
                    .or_insert_with(|| (Instant::now(), file.status.stx_ctime.tv_nsec));
                Err(Unfinished::Refused(file.path.clone(), RefusalReason::hidden(place.kind)))
            }
        }
    }

    fn open_new(
        &mut self,
        attempt: &PendingCall<'_>,
        slot: &Slot,
        flags: OFlags,
        mode: Mode,
    ) -> Result<OwnedFd, Unfinished> {
        adopt_umask(attempt)?;
        if is_draft_of_data_file(&self.guard.view, &slot.path, flags) {
            return self.begin_draft(slot, flags, mode);
        }
        let is_config_lock = flags.contains(OFlags::EXCL) && self.is_git_config_lock(slot)?;
        if !is_config_lock {
            self.guard.check_arrival(&slot.path, FileType::RegularFile, None)?;
        }
        let only_new = OFlags::EXCL | OFlags::CLOEXEC;
        let file = self.note_made(fs::openat(&slot.folder, &slot.name, flags | only_new, mode)?)?;
        if is_config_lock {
            self.hold_git_config_lock(slot, &file)?;
        }
        Ok(file)
    }

    fn open_folder(&mut self, folder: &OpenFile, flags: OFlags) -> Result<OwnedFd, Unfinished> {
        let is_own_process = process_in(&folder.path).is_some_and(|process| self.resolver.is_in_sandbox(process));
        let view = &self.guard.view;
        if is_own_process
            || view.rule_for(&folder.path, FileAccess::List).is_some()
            || view.passed.contains(&folder.path)
        {
            return Ok(self.resolver.reopen(&folder.handle, flags)?);
        }
        // A careful program opens a data file's folder to flush it. An empty file takes that, and lists no neighbour.
        let holds_data_file = self.guard.view.data_files.iter().any(|file| file.parent() == Some(&folder.path));
        if !holds_data_file {
            return Err(Errno::ACCESS.into());
        }
        fs::fsync(self.resolver.reopen(&folder.handle, OFlags::RDONLY)?)?;
        self.copy_to_memory(&[], folder)
    }

    pub fn note_made(&mut self, file: OwnedFd) -> Result<OwnedFd, Unfinished> {
        let made = self.resolver.identify(file)?;
        self.made.add(&made.status);
        Ok(made.handle)
    }

    /// Opens a copy in memory, since the real file could be given a secret while the server holds it open.
    fn copy_to_memory(&self, content: &[u8], original: &OpenFile) -> Result<OwnedFd, Unfinished> {
        let mut copy = File::from(fs::memfd_create("snapshot", MemfdFlags::CLOEXEC)?);
        copy.write_all(content)?;
        let readable = self.resolver.reopen(&copy, OFlags::RDONLY)?;
        let time = |stamp: StatxTimestamp| Timespec { tv_sec: stamp.tv_sec, tv_nsec: stamp.tv_nsec.into() };
        let Statx { stx_atime, stx_mtime, stx_mode, .. } = original.status;
        fs::futimens(&copy, &Timestamps { last_access: time(stx_atime), last_modification: time(stx_mtime) })?;
        fs::fchmod(&copy, Mode::from_raw_mode(stx_mode.into()))?;
        Ok(readable)
    }

    /// Tells a file that is missing from one that a mask hides, so that the model learns why it failed.
    fn missing_or_masked(&self, name: &CallerPath) -> Unfinished {
        let (path, view) = (Path::new(std::ffi::OsStr::from_bytes(&name.text)), &self.guard.view);
        let mount = view.mounts.iter().rev().find(|(folder, _)| is_within(path, folder));
        let mask = mount.filter(|(folder, mount)| **mount == MountKind::Mask && self.guard.is_granted(folder));
        match mask.and_then(|(folder, _)| view.protected.iter().find(|place| place.path == *folder)) {
            Some(place) => Unfinished::Refused(path.into(), RefusalReason::hidden(place.kind)),
            None => Errno::NOENT.into(),
        }
    }
}

/// Opens a pipe, while other calls go on.
pub fn wait_for_other_end(
    attempt: &PendingCall<'_>,
    pipe: &OpenFile,
    request: &FileRequest,
) -> Result<FileReply, Unfinished> {
    let FileRequest::Open { flags, .. } = request else { return Err(Errno::INVAL.into()) };
    let open = |flags| fs::open(pipe.held_path(), reopening(flags), Mode::empty());
    let (sender, opened) = std::sync::mpsc::channel();
    std::thread::scope(|threads| {
        std::thread::Builder::new().spawn_scoped(threads, || sender.send(open(*flags)))?;
        loop {
            match opened.recv_timeout(super::RETRY) {
                Ok(pipe) => return Ok(FileReply::Opened(pipe?)),
                // The caller has been killed, and only another end can release the thread.
                Err(_) if !attempt.is_waiting() => drop(open(OFlags::RDWR | OFlags::NONBLOCK)),
                Err(_) => {}
            }
        }
    })
}

/// Has the next file made as the server would make it. It also shows that the caller's number is still the caller's.
pub fn adopt_umask(attempt: &PendingCall<'_>) -> Result<(), Errno> {
    let mask = tree::umask_of(attempt.call.pid as i32).filter(|_| attempt.is_waiting()).ok_or(Errno::SRCH)?;
    rustix::process::umask(Mode::from_raw_mode(mask));
    Ok(())
}

/// Whether the file lies in a second `/proc`, such as a container's, which shows processes under other paths.
fn is_proc_elsewhere(file: &OpenFile) -> bool {
    file.status.stx_size == 0
        && !file.path.starts_with("/proc")
        && fs::fstatfs(&file.handle).is_ok_and(|system| system.f_type == fs::PROC_SUPER_MAGIC)
}
