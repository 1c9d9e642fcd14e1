//! Makes, removes, moves and links files for the server, and sets their attributes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, FileType, Gid, OFlags, RenameFlags, Uid};
use rustix::io::Errno;

use super::open::adopt_umask;
use super::request::{Attribute, CallerPath, NewFile};
use super::resolve::{OpenFile, Slot};
use super::{FileCalls, Unfinished};
use crate::backend::linux::connects::PendingCall;
use crate::protocol::reports::RefusalReason;

impl FileCalls {
    pub fn create(&mut self, attempt: &PendingCall<'_>, name: &CallerPath, node: &NewFile) -> Result<(), Unfinished> {
        let slot = self.find_vacant_slot(attempt, name)?;
        adopt_umask(attempt)?;
        let kind = match node {
            NewFile::Symlink(_) => FileType::Symlink,
            NewFile::Plain(FileType::Unknown, _) => FileType::RegularFile,
            NewFile::Plain(kind @ (FileType::Directory | FileType::RegularFile | FileType::Fifo), _) => *kind,
            NewFile::Plain(..) => return Err(Errno::PERM.into()),
        };
        self.guard.check_arrival(&slot.path, kind, None)?;
        if let NewFile::Symlink(target) = node {
            self.guard.check_link(&slot.path, Path::new(OsStr::from_bytes(target)))?;
        }
        Ok(match node {
            NewFile::Symlink(target) => fs::symlinkat(target, &slot.folder, &slot.name),
            NewFile::Plain(FileType::Directory, mode) => fs::mkdirat(&slot.folder, &slot.name, *mode),
            NewFile::Plain(_, mode) => fs::mknodat(&slot.folder, &slot.name, kind, *mode, 0),
        }?)
    }

    pub fn remove(&mut self, attempt: &PendingCall<'_>, name: &CallerPath, flags: AtFlags) -> Result<(), Unfinished> {
        let slot = self.resolver.find_slot(attempt, name)?;
        let file = self.resolver.find_occupant(&slot)?;
        if self.drop_draft(&slot, file.as_ref())? {
            return Ok(());
        }
        let file = file.ok_or(Errno::NOENT)?;
        self.check_change(attempt, &file)?;
        if file.kind() == FileType::Symlink {
            self.guard.check_departure(&file.path)?;
        }
        Ok(fs::unlinkat(&slot.folder, &slot.name, flags)?)
    }

    pub fn rename(
        &mut self,
        attempt: &PendingCall<'_>,
        from: &CallerPath,
        to: &CallerPath,
        flags: RenameFlags,
    ) -> Result<(), Unfinished> {
        let (from, to) = (self.resolver.find_slot(attempt, from)?, self.resolver.find_slot(attempt, to)?);
        let (source, replaced) = (self.resolver.find_occupant(&from)?, self.resolver.find_occupant(&to)?);
        if flags.intersects(!(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE)) {
            return Err(Errno::INVAL.into());
        } else if flags.contains(RenameFlags::NOREPLACE) && replaced.is_some() {
            return Err(Errno::EXIST.into());
        } else if !flags.contains(RenameFlags::EXCHANGE) && self.commit_draft(&from, source.as_ref(), &to)? {
            return Ok(());
        }
        let source = source.ok_or(Errno::NOENT)?;
        self.check_move(attempt, &source, &to)?;
        match replaced {
            Some(replaced) if flags.contains(RenameFlags::EXCHANGE) => self.check_move(attempt, &replaced, &from)?,
            Some(replaced) if replaced.kind() == FileType::Symlink => self.guard.check_departure(&replaced.path)?,
            Some(replaced) => self.wait_until_settled(&replaced, false)?,
            None => {}
        }
        if source.kind() != FileType::RegularFile || flags.contains(RenameFlags::EXCHANGE) {
            self.guard.forget_paths();
        }
        match fs::renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags) {
            Err(Errno::XDEV) if self.is_across_home_link(&source, &to) && !flags.contains(RenameFlags::EXCHANGE) => {
                self.move_by_copy(&from, &source, &to)
            }
            outcome => Ok(outcome?),
        }
    }

    /// Makes a hard link. A file can be read and changed under its second name, so this is judged as a move is.
    pub fn link(&mut self, attempt: &PendingCall<'_>, from: &CallerPath, to: &CallerPath) -> Result<(), Unfinished> {
        let (source, to) = (self.find(attempt, from)?, self.find_vacant_slot(attempt, to)?);
        if self.drafts.has(&source) && !self.guard.view.data_files.contains(&to.path) {
            return Err(Errno::ACCESS.into());
        } else if !self.drafts.has(&source) {
            // A yes is for one change, and a second name would last. Programs copy the file when they get this error.
            if self.guard.find_guarding_place(&source.path).map_err(|_| Errno::XDEV)?.is_some() {
                return Err(Errno::XDEV.into());
            }
            self.check_move(attempt, &source, &to)?;
        }
        Ok(fs::linkat(CWD, source.held_path(), &to.folder, &to.name, AtFlags::SYMLINK_FOLLOW)?)
    }

    pub fn set(
        &mut self,
        attempt: &PendingCall<'_>,
        name: &CallerPath,
        attribute: &Attribute,
    ) -> Result<(), Unfinished> {
        let file = self.find(attempt, name)?;
        if !file.is_nameless() && !self.drafts.has(&file) && !self.is_file_mode_probe(&file, attribute)? {
            self.check_change(attempt, &file)?;
        }
        // The guard looks into folders by their paths, and must not be shut out of one.
        if file.kind() == FileType::Directory && self.guard.is_granted(&file.path) && attribute.shuts_owner_out() {
            return Err(Errno::PERM.into());
        }
        let path = file.held_path();
        Ok(match attribute {
            Attribute::Mode(_) if file.kind() == FileType::Symlink => Err(Errno::OPNOTSUPP),
            Attribute::Mode(mode) => fs::chmod(path, *mode),
            Attribute::Owner(user, group) => {
                let user = (*user != u32::MAX).then(|| Uid::from_raw(*user));
                fs::chown(path, user, (*group != u32::MAX).then(|| Gid::from_raw(*group)))
            }
            Attribute::Times(times) => fs::utimensat(CWD, path, times, AtFlags::empty()),
            Attribute::Size(_) if file.kind() != FileType::RegularFile => Err(Errno::INVAL),
            Attribute::Size(size) => fs::ftruncate(self.resolver.reopen(&file.handle, OFlags::WRONLY)?, *size),
            Attribute::Extended { name, value: Some((value, flags)) } => fs::setxattr(path, name, value, *flags),
            Attribute::Extended { name, value: None } => fs::removexattr(path, name),
        }?)
    }

    /// Checks that a file which exists may be written, changed or removed.
    pub fn check_change(&mut self, attempt: &PendingCall<'_>, file: &OpenFile) -> Result<(), Unfinished> {
        // The supervisor could write to its own memory there.
        if file.path.starts_with("/proc") || !attempt.is_waiting() {
            return Err(Errno::ACCESS.into());
        }
        self.guard.check_change(&file.path, file.kind())?;
        self.wait_until_settled(file, false)
    }

    fn check_move(&mut self, attempt: &PendingCall<'_>, source: &OpenFile, to: &Slot) -> Result<(), Unfinished> {
        // Under another name a hidden file could be read, unless that name is of the same place.
        if let Some(hit) = self.guard.find_hiding_place(&source.path)?.filter(|hit| !hit.place.holds(&to.path)) {
            self.check_read(source)
                .map_err(|_| Unfinished::Refused(source.path.clone(), RefusalReason::hidden(hit.place.kind)))?;
        }
        self.check_change(attempt, source)?;
        if source.kind() == FileType::Socket && self.guard.is_granted(&source.path) && !self.guard.is_granted(&to.path)
        {
            // The server may connect to any socket in its own folders, and this one may be a service of the user's.
            return Err(Errno::XDEV.into());
        } else if source.kind() == FileType::Directory && self.guard.would_smuggle(&source.path, &to.path) {
            self.guard.find_guarding_place(&to.path)?;
            return Err(Errno::XDEV.into());
        } else if matches!(source.kind(), FileType::Directory | FileType::Symlink) {
            self.guard.check_departure(&source.path)?;
        }
        if source.kind() == FileType::Symlink {
            let target = fs::readlinkat(&source.handle, "", Vec::new())?;
            self.guard.check_link(&to.path, Path::new(OsStr::from_bytes(target.as_bytes())))?;
        }
        self.guard.check_arrival(&to.path, source.kind(), Some(&source.path))
    }

    /// Fails with `EEXIST` before any other check, since `mkdir -p` expects that of folders that it could not make.
    fn find_vacant_slot(&self, attempt: &PendingCall<'_>, name: &CallerPath) -> Result<Slot, Errno> {
        let slot = self.resolver.find_slot(attempt, name)?;
        self.resolver.find_occupant(&slot)?.map_or(Ok(slot), |_| Err(Errno::EXIST))
    }
}
