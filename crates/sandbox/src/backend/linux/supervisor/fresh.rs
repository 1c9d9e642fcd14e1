//! Keeps a server away from a file that another program is still saving.
//!
//! A program that saves by rename first writes a draft, often under a random name. Whoever opens that draft can read
//! or write the file that it becomes. So a call on a file that someone else has just made waits until it has settled.

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{FileType, OFlags, Statx, StatxFlags, StatxTimestamp};

use super::resolve::OpenFile;
use super::{FileCalls, Unfinished};
use crate::backend::linux::sys;

/// No file is waited for once it is this old.
const FRESH: Duration = Duration::from_secs(3);

/// A fresh file has settled when nobody has changed it for this long, and nobody has it open for writing.
const QUIET: Duration = Duration::from_millis(250);

/// The fresh files that the server has made itself, the oldest first.
#[derive(Default)]
pub struct OwnNewFiles(VecDeque<(u64, SystemTime)>);

impl OwnNewFiles {
    pub fn add(&mut self, status: &Statx) {
        while self.0.pop_front_if(|(_, born)| !is_within(*born, FRESH)).is_some() {}
        self.0.push_back((status.stx_ino, birth(status)));
    }

    fn has(&self, status: &Statx) -> bool {
        let has_birth = status.stx_mask & StatxFlags::BTIME.bits() != 0;
        self.0.iter().rev().any(|(inode, born)| *inode == status.stx_ino && (*born == birth(status) || !has_birth))
    }
}

impl FileCalls {
    /// Whether the server itself has just made it.
    pub fn is_made(&self, file: &OpenFile) -> bool {
        self.made.has(&file.status)
    }

    pub fn wait_until_settled(&self, file: &OpenFile, is_read: bool) -> Result<(), Unfinished> {
        let is_others = file.kind() == FileType::RegularFile
            && is_within(birth(&file.status), FRESH)
            && self.guard.is_granted(&file.path)
            && !self.is_made(file)
            && !is_shared_by_databases(file);
        let is_at_stake = || !is_read || file.path.parent().is_some_and(|folder| self.guard.keeps_hidden_files(folder));
        let is_being_written = || {
            let readable = self.resolver.reopen(&file.handle, OFlags::RDONLY | OFlags::NONBLOCK);
            readable.is_ok_and(|readable| sys::is_open_for_writing(readable.as_fd()))
        };
        if is_others && is_at_stake() && (is_within(time(file.status.stx_ctime), QUIET) || is_being_written()) {
            return Err(Unfinished::Retry);
        }
        Ok(())
    }
}

/// Whether it is a database file. Programs that share one keep it open, and never rename it.
fn is_shared_by_databases(file: &OpenFile) -> bool {
    let path = file.path.as_os_str().as_encoded_bytes();
    ["-wal", "-shm", "-journal", ".db", ".sqlite", ".sqlite3"].iter().any(|ending| path.ends_with(ending.as_bytes()))
}

/// When a file was made, or last changed where the file system does not record that.
fn birth(status: &Statx) -> SystemTime {
    time(if status.stx_mask & StatxFlags::BTIME.bits() != 0 { status.stx_btime } else { status.stx_ctime })
}

fn time(stamp: StatxTimestamp) -> SystemTime {
    UNIX_EPOCH + Duration::new(stamp.tv_sec.clamp(0, i64::from(u32::MAX)) as u64, stamp.tv_nsec)
}

/// Whether `time` is less than `span` ago. A time in the future comes from another clock, and is not waited for.
fn is_within(time: SystemTime, span: Duration) -> bool {
    time.elapsed().is_ok_and(|age| age < span)
}
