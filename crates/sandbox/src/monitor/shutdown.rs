//! How a program ends once its input has closed: first by itself, then by SIGTERM, and at last by SIGKILL.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::protocol::Grace;

/// The wait before each of the two signals.
const SHORT_WAIT: Duration = Duration::from_millis(400);
const LONG_WAIT: Duration = Duration::from_secs(6);

/// Each write to disk starts the wait afresh, but not after this long.
const LONGEST_SAVE: Duration = Duration::from_secs(60);

/// By then a monitor that is not suspended has ended its server. The last three seconds are a margin.
pub const LONGEST_SHUTDOWN: Duration = Duration::from_secs(LONGEST_SAVE.as_secs() + 2 * LONG_WAIT.as_secs() + 3);

pub struct Shutdown {
    grace: Grace,
    began: Instant,
    waiting_since: Instant,
    has_sent_term: bool,
    bytes_written: Option<u64>,
}

impl Shutdown {
    pub fn begin(grace: Grace) -> Self {
        let now = Instant::now();
        Self { grace, began: now, waiting_since: now, has_sent_term: false, bytes_written: None }
    }

    /// The signal that is due now. SIGTERM is due only once, since many servers take a second one as an order to quit
    /// at once.
    pub fn due_signal(&mut self, processes: &[i32]) -> Option<Signal> {
        if self.grace == Grace::LongIfWriting && processes.iter().any(|&pid| has_file_open_for_writing(pid)) {
            self.grace = Grace::Long;
        }
        let written = processes.iter().filter_map(|&pid| bytes_written(pid)).sum();
        let has_written = self.bytes_written.replace(written).is_some_and(|before| written > before);
        if has_written && self.grace != Grace::Short && self.began.elapsed() < LONGEST_SAVE {
            self.waiting_since = Instant::now();
        }
        if self.waiting_since.elapsed() < if self.grace == Grace::Long { LONG_WAIT } else { SHORT_WAIT } {
            return None;
        }
        if self.has_sent_term {
            return Some(Signal::KILL);
        }
        (self.has_sent_term, self.waiting_since) = (true, Instant::now());
        Some(Signal::TERM)
    }
}

/// How much a process has written to disks. What goes to pipes and sockets does not count.
fn bytes_written(pid: i32) -> Option<u64> {
    let counters = fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    counters.lines().find_map(|line| line.strip_prefix("write_bytes: ")?.parse().ok())
}

/// Whether a process may be saving a file. The mode of a link in `/proc/PID/fd` shows how its file was opened.
fn has_file_open_for_writing(pid: i32) -> bool {
    fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten()
        .flatten()
        .any(|link| link.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0) && link.path().is_file())
}
