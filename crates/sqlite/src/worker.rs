//! The thread that owns a gateway's connection, so that no wait for a lock or for the disk holds up the gateway's calls.
//!
//! The thread does not wait for a lock either. It sets an operation that finds the database busy aside, serves the
//! others, and tries again. That is safe because an operation changes nothing, or only what may be changed twice, before
//! it has the write lock. A later write can so overtake an earlier one, and whoever needs an order must await the first.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use toolweir_store::StoreError;

use crate::database::Database;
use crate::database::wal_index::WalIndex;
use crate::error::{BUSY_TIMEOUT, Result, SqliteError};

/// The pause between attempts grows with the time already waited, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// Opens the database when it is first needed. If that fails, the next operation tries again.
pub struct LazyDatabase {
    folder: PathBuf,
    patience: Duration,
    database: Option<Database>,
    /// Set on opening, for the store's own thread to read.
    wal_index: Arc<OnceLock<WalIndex>>,
}

impl LazyDatabase {
    pub fn new(folder: &Path, patience: Duration, wal_index: Arc<OnceLock<WalIndex>>) -> Self {
        Self { folder: folder.into(), patience, database: None, wal_index }
    }

    pub fn open(&mut self) -> Result<&Database> {
        let database = match &mut self.database {
            Some(database) => database,
            closed => closed.insert(Database::open(&self.folder, self.patience)?),
        };
        if self.wal_index.get_or_init(|| database.wal_index.clone()).is_deleted() {
            return Err(StoreError::Removed(self.folder.clone()).into());
        }
        Ok(database)
    }
}

/// Dropping it waits for the operations that have been handed over, and closes the connection.
pub struct Worker {
    jobs: Option<Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

struct Job {
    since: Instant,
    attempt: Attempt,
}

/// Runs an operation once and sends its result, unless the database is busy and the flag allows another attempt.
type Attempt = Box<dyn FnMut(&mut LazyDatabase, bool) -> Progress + Send>;

#[derive(PartialEq)]
enum Progress {
    Done,
    Busy,
}

impl Worker {
    pub fn start(database: LazyDatabase) -> io::Result<Self> {
        let (jobs, inbox) = mpsc::channel();
        let thread = thread::Builder::new().name("state".into()).spawn(move || serve(database, &inbox))?;
        Ok(Self { jobs: Some(jobs), thread: Some(thread) })
    }

    /// The operation runs to its end even if this future is dropped. Its result is then dropped too.
    pub async fn run<T: Send + 'static>(
        &self,
        operation: impl Fn(&Database) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let mut reply = Some(reply);
        let attempt = move |database: &mut LazyDatabase, may_retry: bool| match database.open().and_then(&operation) {
            Err(SqliteError::Busy) if may_retry => Progress::Busy,
            result => {
                if let Some(reply) = reply.take() {
                    let _ = reply.send(result);
                }
                Progress::Done
            }
        };
        self.send(Box::new(attempt));
        result.await.unwrap_or(Err(SqliteError::WorkerStopped))
    }

    /// Like [`Self::run`], but does not wait for a busy database. The operation is then finished later, and its failure
    /// is not reported.
    pub async fn run_or_postpone(&self, operation: impl Fn(&Database) -> Result<()> + Send + 'static) -> Result<()> {
        let (reply, result) = oneshot::channel();
        let mut reply = Some(reply);
        self.send(Box::new(move |database, may_retry| {
            let result = database.open().and_then(&operation);
            let is_busy = matches!(result, Err(SqliteError::Busy));
            if let Some(reply) = reply.take() {
                let _ = reply.send(if is_busy { Ok(()) } else { result });
            }
            if is_busy && may_retry { Progress::Busy } else { Progress::Done }
        }));
        result.await.unwrap_or(Err(SqliteError::WorkerStopped))
    }

    fn send(&self, attempt: Attempt) {
        if let Some(jobs) = &self.jobs {
            // If the thread has stopped, the job is dropped here, and its caller learns of it by that.
            let _ = jobs.send(Job { since: Instant::now(), attempt });
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.jobs = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Job {
    fn run(&mut self, database: &mut LazyDatabase) -> Progress {
        (self.attempt)(database, self.since.elapsed() < BUSY_TIMEOUT)
    }

    fn next_attempt(&self) -> Instant {
        Instant::now() + (self.since.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

fn serve(mut database: LazyDatabase, inbox: &Receiver<Job>) {
    // The jobs that found the database busy, oldest first, and when to try them again.
    let (mut blocked, mut retry_at) = (VecDeque::<Job>::new(), None::<Instant>);
    loop {
        let pause = retry_at.map_or(Duration::MAX, |time| time.saturating_duration_since(Instant::now()));
        match inbox.recv_timeout(pause) {
            Ok(mut job) => {
                if job.run(&mut database) == Progress::Busy {
                    retry_at.get_or_insert_with(|| job.next_attempt());
                    blocked.push_back(job);
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) if blocked.is_empty() => return,
            Err(RecvTimeoutError::Disconnected) => thread::sleep(pause),
        }
        if retry_at.is_some_and(|time| time <= Instant::now()) {
            // They all wait for the same lock, so the first that is still blocked speaks for the rest.
            while blocked.front_mut().is_some_and(|job| job.run(&mut database) == Progress::Done) {
                blocked.pop_front();
            }
            retry_at = blocked.front().map(Job::next_attempt);
        }
    }
}
