//! Keeps a process that was suspended inside a transaction from blocking all others.
//!
//! A thread looks out for such a process, and resumes it until it has let go of its lock. A busy handler would not do:
//! SQLite does not call it for the locks on its WAL index that a reader waits for. This needs Linux's `/proc`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::Duration;

use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};
use toolweir_store::locks::{HOLDER_CHECK, ResumedProcess};

/// The files of each database that this process has opened. They stay open for good, since closing any descriptor of a
/// file ends all of the process's SQLite locks on it.
static WATCHED: Mutex<BTreeMap<PathBuf, WatchedFile>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct WatchedFile {
    file: Option<Arc<File>>,
    /// Who had a write lock at the last check.
    writer: Option<Pid>,
}

pub fn watch(database: &Path) {
    static STARTED: Once = Once::new();
    if !cfg!(target_os = "linux") {
        return;
    }
    for path in [database.to_owned(), wal_index_path(database)] {
        watched_files().entry(path).or_default();
    }
    STARTED.call_once(|| {
        // Without the thread, a call that finds the database locked is refused after the busy timeout.
        let _ = thread::Builder::new().stack_size(128 << 10).spawn(keep_watch);
    });
}

pub fn wal_index_path(database: &Path) -> PathBuf {
    database.with_extension("db-shm")
}

/// The only safe way to open one of SQLite's files. See [`WATCHED`].
pub fn open_for_good(path: &Path) -> io::Result<Arc<File>> {
    watched_files().entry(path.into()).or_default().open(path)
}

/// Returns once no process is resumed, so that this one does not exit and leave it running.
pub fn finish_resuming() {
    drop(watched_files());
}

fn watched_files() -> MutexGuard<'static, BTreeMap<PathBuf, WatchedFile>> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn keep_watch() {
    loop {
        thread::sleep(HOLDER_CHECK);
        for (path, watched) in watched_files().iter_mut() {
            watched.resume_suspended_writer(path);
        }
    }
}

impl WatchedFile {
    fn open(&mut self, path: &Path) -> io::Result<Arc<File>> {
        // SQLite deletes the WAL index when its last user leaves.
        self.file.take_if(|file| file.metadata().is_ok_and(|file| file.nlink() == 0));
        let file = match self.file.take() {
            Some(file) => file,
            None => Arc::new(File::open(path)?),
        };
        Ok(self.file.insert(file).clone())
    }

    fn resume_suspended_writer(&mut self, path: &Path) {
        let Ok(file) = self.open(path) else { return };
        let earlier = std::mem::replace(&mut self.writer, writer_of(&file));
        let Some(holder) = self.writer.filter(|holder| earlier == Some(*holder)) else { return };
        let Some(resumed) = ResumedProcess::if_suspended(holder) else { return };
        while writer_of(&file) == Some(holder) && resumed.will_be_suspended_again() {
            thread::sleep(Duration::from_micros(50));
        }
    }
}

/// Another process that has a write lock on any part of `file`.
fn writer_of(file: &File) -> Option<Pid> {
    fcntl_getlk(file, &Flock::from(FlockType::ReadLock)).ok()??.pid
}
