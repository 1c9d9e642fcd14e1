//! File locks with which a suspended process cannot block the others.
//!
//! No process can put off SIGSTOP, and the kernel keeps its locks. So whoever finds a suspended holder resumes it until
//! it has let go, and then suspends it again. This needs Linux's `/proc`.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// How often a lock's holder is looked at.
pub const HOLDER_CHECK: Duration = Duration::from_millis(150);

/// A holder that needs longer than this is left running. Its user may have resumed it too by then, and would not expect
/// it to stop.
const BRIEF: Duration = Duration::from_secs(1);

/// How long a caller of [`LockWaiter::try_lock`] should sleep between attempts.
pub const RETRY: Duration = Duration::from_millis(10);

/// Waits for an exclusive lock on `file`, which lasts until that is closed.
pub fn lock(file: &File) -> io::Result<()> {
    wait(file, File::try_lock)
}

/// Like [`lock`], but lets the thread's other tasks run while it waits.
pub async fn lock_async(file: &File) -> io::Result<()> {
    let mut waiter = LockWaiter::default();
    while !waiter.try_lock(file)? {
        tokio::time::sleep(RETRY).await;
    }
    Ok(())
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
    resumed: Vec<ResumedProcess>,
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
        if self.checked.get_or_insert_with(Instant::now).elapsed() >= HOLDER_CHECK {
            self.checked = None;
            self.resumed.extend(holders(file.metadata()?.ino()).into_iter().filter_map(ResumedProcess::if_suspended));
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

fn is_suspended(pid: Pid) -> bool {
    let status = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    String::from_utf8_lossy(&status).rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('T'))
}

/// A suspended Toolweir that runs until this value is dropped.
pub struct ResumedProcess {
    pid: Pid,
    since: Instant,
}

impl ResumedProcess {
    /// Resumes `pid` if it is a suspended Toolweir.
    pub fn if_suspended(pid: Pid) -> Option<Self> {
        let program = fs::read_link(format!("/proc/{}/exe", pid.as_raw_pid())).ok()?;
        let is_toolweir = program.file_name()?.as_encoded_bytes().starts_with(b"toolweir")
            || std::env::current_exe().is_ok_and(|own| own == program);
        if !is_toolweir || !is_suspended(pid) {
            return None;
        }
        kill_process(pid, Signal::CONT).ok()?;
        Some(Self { pid, since: Instant::now() })
    }

    /// Whether it has run so briefly that dropping this value suspends it again.
    pub fn will_be_suspended_again(&self) -> bool {
        self.since.elapsed() < BRIEF
    }
}

impl Drop for ResumedProcess {
    fn drop(&mut self) {
        if self.will_be_suspended_again() {
            let _ = kill_process(self.pid, Signal::STOP);
        }
    }
}
