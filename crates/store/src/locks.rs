//! Keeps a suspended process from blocking the others with a lock that it happens to hold.
//!
//! No process can put off SIGSTOP, and the kernel keeps its locks. So whoever finds a suspended holder resumes it until
//! it has let go, and then suspends it again. This needs Linux's `/proc`.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Flock, FlockType, Pid, Signal, fcntl_getlk, kill_process};

/// How often a lock's holder is looked at.
const CHECK: Duration = Duration::from_millis(150);

/// A holder that needs longer than this stays resumed. Its user may have resumed it too by then, and would not expect it to stop.
const BRIEF: Duration = Duration::from_secs(1);

/// How long a caller of [`LockWaiter::try_lock`] should sleep between attempts.
pub const RETRY: Duration = Duration::from_millis(10);

/// Waits for an exclusive lock on `file`, which lasts until that is closed.
pub fn lock(file: &File) -> io::Result<()> {
    wait(file, File::try_lock)
}

pub fn lock_shared(file: &File) -> io::Result<()> {
    wait(file, File::try_lock_shared)
}

fn wait(file: &File, try_lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<()> {
    let mut waiter = LockWaiter::default();
    while !waiter.attempt(file, try_lock)? {
        thread::sleep(RETRY);
    }
    Ok(())
}

/// Takes the lock at `path` for a role that one process fills at a time. `None` if a running process has it. A suspended
/// one loses the role.
pub fn claim_role(path: &Path) -> io::Result<Option<File>> {
    let mut file = File::create(path)?;
    if file.try_lock().is_err() && holders(file.metadata()?.ino()).into_iter().any(is_suspended) {
        fs::remove_file(path)?;
        file = File::create(path)?;
    }
    Ok(file.try_lock().is_ok().then_some(file))
}

/// One wait for a file's lock, for a caller that sleeps by itself. Drop it as soon as it has the lock.
#[derive(Default)]
pub struct LockWaiter {
    checked: Option<Instant>,
    resumed: Vec<Resumed>,
}

impl LockWaiter {
    /// Returns whether it got an exclusive lock.
    pub fn try_lock(&mut self, file: &File) -> io::Result<bool> {
        self.attempt(file, File::try_lock)
    }

    fn attempt(&mut self, file: &File, try_lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<bool> {
        match try_lock(file) {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        if self.checked.get_or_insert_with(Instant::now).elapsed() >= CHECK {
            self.checked = None;
            self.resumed.extend(holders(file.metadata()?.ino()).into_iter().filter_map(Resumed::if_suspended));
        }
        Ok(false)
    }
}

/// The processes that have `flock` on the file with this inode. The device is not compared, since btrfs and overlayfs
/// give another in `/proc/locks` than in `stat`.
fn holders(inode: u64) -> Vec<Pid> {
    let holder = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, _, pid, file, ..] if file.rsplit(':').next()?.parse() == Ok(inode) => {
            Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?)
        }
        _ => None,
    };
    fs::read_to_string("/proc/locks").unwrap_or_default().lines().filter_map(holder).collect()
}

/// The files of each database that this process has opened. They stay open for good, since closing any descriptor of a
/// file ends all of the process's SQLite locks on it.
static WATCHED: Mutex<Option<HashMap<PathBuf, Watched>>> = Mutex::new(None);

#[derive(Default)]
struct Watched {
    file: Option<File>,
    /// Who had a write lock at the last check.
    writer: Option<Pid>,
}

/// From now on, a thread looks out for a suspended holder of the database's locks.
///
/// A busy handler would not do: SQLite does not call it for the locks on its WAL index that a reader waits for.
pub(crate) fn watch_database(database: &Path) {
    if !cfg!(target_os = "linux") {
        return;
    }
    let mut watched = watched();
    let watched = watched.get_or_insert_with(|| {
        // Without the thread, a call that finds the database locked is refused after the busy timeout.
        let _ = thread::Builder::new().stack_size(128 << 10).spawn(keep_watch);
        HashMap::new()
    });
    for path in [database.to_owned(), database.with_extension("db-shm")] {
        watched.entry(path).or_default();
    }
}

/// Returns once no process is resumed, so that this one does not exit and leave it running.
pub(crate) fn finish_resuming() {
    drop(watched());
}

fn watched() -> MutexGuard<'static, Option<HashMap<PathBuf, Watched>>> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn keep_watch() {
    loop {
        thread::sleep(CHECK);
        for (path, watched) in watched().iter_mut().flatten() {
            watched.check(path);
        }
    }
}

impl Watched {
    fn check(&mut self, path: &Path) {
        // SQLite deletes the WAL index when its last user leaves.
        if self.file.as_ref().is_none_or(|file| file.metadata().is_ok_and(|file| file.nlink() == 0)) {
            self.file = File::open(path).ok();
        }
        let Some(file) = &self.file else { return };
        let earlier = std::mem::replace(&mut self.writer, writer_of(file));
        let Some(holder) = self.writer.filter(|holder| earlier == Some(*holder)) else { return };
        let Some(_resumed) = Resumed::if_suspended(holder) else { return };
        let since = Instant::now();
        while writer_of(file) == Some(holder) && since.elapsed() < BRIEF {
            thread::sleep(Duration::from_micros(50));
        }
    }
}

/// Another process that has a write lock on any part of `file`.
fn writer_of(file: &File) -> Option<Pid> {
    fcntl_getlk(file, &Flock::from(FlockType::ReadLock)).ok()??.pid
}

fn is_suspended(pid: Pid) -> bool {
    let status = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    String::from_utf8_lossy(&status).rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('T'))
}

/// A suspended Toolweir that runs until this value is dropped.
struct Resumed {
    pid: Pid,
    since: Instant,
}

impl Resumed {
    fn if_suspended(pid: Pid) -> Option<Self> {
        let program = fs::read_link(format!("/proc/{}/exe", pid.as_raw_pid())).ok()?;
        let is_toolweir = program.file_name()?.as_encoded_bytes().starts_with(b"toolweir")
            || std::env::current_exe().is_ok_and(|own| own == program);
        (is_suspended(pid) && is_toolweir && kill_process(pid, Signal::CONT).is_ok())
            .then(|| Self { pid, since: Instant::now() })
    }
}

impl Drop for Resumed {
    fn drop(&mut self) {
        if self.since.elapsed() < BRIEF {
            let _ = kill_process(self.pid, Signal::STOP);
        }
    }
}
