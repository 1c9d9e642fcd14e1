//! Appends to this process's chain.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::event::AuditEvent;
use super::format::{HASH_KEY, VERSION, first_link, head_folder, log_folder, next_link};
use super::head::{Head, this_boot};
use crate::error::{AtPath, StoreError};
use crate::files::{create_private_folder, locks, random_hex, run_blocking};

/// A full segment must be on disk before the next begins, or a loss of power could leave a gap that reads as tampering.
/// So that little is left to wait for then, a thread flushes the segment when this much room remains in it.
const EARLY_FLUSH_BYTES: u64 = 128 << 10;

/// This process's end of the log. Its clones write to the same chain, which is closed when the last is dropped.
///
/// It creates no file until there is something to record.
#[derive(Clone)]
pub struct AuditLog {
    appender: Arc<Mutex<Appender>>,
    /// Held during a flush. The lines that arrive meanwhile then share the next one.
    flush_turn: Arc<tokio::sync::Mutex<()>>,
}

struct Appender {
    state: PathBuf,
    rotate_bytes: u64,
    chain: Option<Chain>,
    counts: BTreeMap<&'static str, u64>,
}

struct Chain {
    name: String,
    head: Head,
    head_file: Arc<File>,
    segment: Arc<File>,
    segments: u32,
    segment_bytes: u64,
    /// How many of the segments are known to have their names on disk.
    listed_segments: u32,
    line: Vec<u8>,
}

/// Which line of which chain.
struct LineNumber {
    chain: String,
    number: u64,
}

impl AuditLog {
    pub fn new(state: &Path, rotate_bytes: u64) -> Self {
        let appender = Appender { state: state.into(), rotate_bytes, chain: None, counts: BTreeMap::new() };
        Self { appender: Arc::new(Mutex::new(appender)), flush_turn: Arc::default() }
    }

    /// Writes a line that survives a crash of the process. It does not wait for the disk.
    pub fn append(&self, event: &AuditEvent<'_>) -> Result<(), StoreError> {
        self.appender().append(event).map(drop)
    }

    /// Writes a line that survives a loss of power. Another thread waits for the disk, so other calls go on meanwhile.
    pub async fn append_durably(&self, event: &AuditEvent<'_>) -> Result<(), StoreError> {
        let line = self.appender().append_to_existing_file(event)?;
        let turn = self.flush_turn.clone().lock_owned().await;
        if self.appender().chain_of(&line).is_some_and(|chain| chain.head.synced >= line.number) {
            return Ok(());
        }
        let log = self.clone();
        // The thread keeps the turn and notes the outcome, since this future may be dropped meanwhile.
        let flush = move || {
            let _turn = turn;
            log.flush(&line)
        };
        let flushed = run_blocking(flush).await;
        flushed.map_err(|cause| self.appender().cannot_write(cause))
    }

    /// How often this process has logged each verdict.
    pub fn counts(&self) -> BTreeMap<&'static str, u64> {
        self.appender().counts.clone()
    }

    /// Marks the chain as ended in good order. It waits for the disk, so it is for a process that is about to exit.
    pub fn close(&self) {
        self.appender().close();
    }

    /// Puts all lines so far on disk. It holds no lock while it waits.
    fn flush(&self, line: &LineNumber) -> io::Result<()> {
        let ended =
            || io::Error::other("the log was closed, or could not be written, before this line reached the disk");
        let mut appender = self.appender();
        let folders = [log_folder(&appender.state), head_folder(&appender.state)];
        let chain = appender.chain_of(line).ok_or_else(ended)?;
        let (segment, head_file) = (chain.segment.clone(), chain.head_file.clone());
        let (lines, segments, is_listed) = (chain.head.lines, chain.segments, chain.listed_segments == chain.segments);
        drop(appender);

        let mut flushed = segment.sync_data();
        if !is_listed {
            flushed = flushed
                .and_then(|()| head_file.sync_all())
                .and_then(|()| folders.iter().try_for_each(|folder| File::open(folder)?.sync_all()));
        }

        let mut appender = self.appender();
        let Some(chain) = appender.chain_of(line) else { return flushed };
        let noted = flushed.and_then(|()| {
            (chain.head.synced, chain.listed_segments) = (lines, segments);
            chain.write_head()
        });
        if noted.is_err() {
            appender.chain = None;
        }
        noted
    }

    fn appender(&self) -> MutexGuard<'_, Appender> {
        self.appender.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Appender {
    fn append(&mut self, event: &AuditEvent<'_>) -> Result<&Chain, StoreError> {
        *self.counts.entry(event.verdict.as_str()).or_default() += 1;
        // A chain whose write failed is left as a crash would leave it, and the next line starts another.
        let mut chain = self.chain.take().map_or_else(|| Chain::start(&self.state), Ok)?;
        chain.append(event, &self.state, self.rotate_bytes).map_err(|cause| self.cannot_write(cause))?;
        Ok(self.chain.insert(chain))
    }

    /// Like `append`, but starts another chain if this one's file has been deleted.
    fn append_to_existing_file(&mut self, event: &AuditEvent<'_>) -> Result<LineNumber, StoreError> {
        self.chain = self.chain.take().filter(|chain| chain.segment.metadata().is_ok_and(|file| file.nlink() > 0));
        self.append(event).map(|chain| LineNumber { chain: chain.name.clone(), number: chain.head.lines })
    }

    fn chain_of(&mut self, line: &LineNumber) -> Option<&mut Chain> {
        self.chain.as_mut().filter(|chain| chain.name == line.chain)
    }

    fn cannot_write(&self, cause: io::Error) -> StoreError {
        StoreError::Io { operation: "write the audit log in", path: log_folder(&self.state), cause }
    }

    fn close(&mut self) {
        if let Some(mut chain) = self.chain.take() {
            (chain.head.is_closed, chain.head.synced) = (true, chain.head.lines);
            // Unclosed, the chain reads as a crash, which is all that a failure here can mean.
            let _ = chain.segment.sync_data().and_then(|()| chain.write_head());
        }
    }
}

impl Drop for Appender {
    fn drop(&mut self) {
        self.close();
    }
}

impl Chain {
    fn start(state: &Path) -> Result<Self, StoreError> {
        let (logs, heads) = (log_folder(state), head_folder(state));
        [state, &logs, &heads].into_iter().try_for_each(create_private_folder)?;
        let name = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), random_hex(4));
        let head = Head { lines: 0, synced: 0, is_closed: false, boot: this_boot(), hash: first_link(&name) };
        let head_file = create(&heads.join(&name)).at_path("write in", &heads)?;
        // The lock lasts while the process lives, which tells a running gateway from a crashed one.
        locks::lock(&head_file)
            .and_then(|()| head_file.write_all_at(head.to_line().as_bytes(), 0))
            .at_path("write in", &heads)?;
        let segment = create(&segment_path(state, &name, 0)).at_path("write in", &logs)?;
        Ok(Self { name, head, head_file, segment, segments: 1, segment_bytes: 0, listed_segments: 0, line: Vec::new() })
    }

    fn append(&mut self, event: &AuditEvent<'_>, state: &Path, rotate_bytes: u64) -> io::Result<()> {
        if self.segment_bytes >= rotate_bytes.max(1) {
            self.segment.sync_data()?;
            self.segment = create(&segment_path(state, &self.name, self.segments))?;
            (self.segments, self.segment_bytes) = (self.segments + 1, 0);
        }
        let line = &mut self.line;
        line.clear();
        write!(line, "{{\"v\":{VERSION},\"time\":\"{:.6}\",\"seq\":{}", jiff::Timestamp::now(), self.head.lines + 1)?;
        let event_start = line.len();
        serde_json::to_writer(&mut *line, event)?;
        line[event_start] = b',';
        line.pop();
        let hash = next_link(self.head.hash, line);
        writeln!(line, "{HASH_KEY}{hash}\"}}")?;
        (&*self.segment).write_all(line)?;
        let written = self.segment_bytes..self.segment_bytes + line.len() as u64;
        if rotate_bytes.checked_sub(EARLY_FLUSH_BYTES).is_some_and(|nearly_full| written.contains(&nearly_full)) {
            let path = segment_path(state, &self.name, self.segments - 1);
            // It opens the file anew, so that a failure is still reported to the flush that counts.
            let _ = std::thread::Builder::new().spawn(move || File::open(path)?.sync_data());
        }
        (self.segment_bytes, self.head.lines, self.head.hash) = (written.end, self.head.lines + 1, hash);
        self.write_head()
    }

    fn write_head(&self) -> io::Result<()> {
        self.head_file.write_all_at(self.head.to_line().as_bytes(), 0)
    }
}

fn segment_path(state: &Path, chain: &str, segment: u32) -> PathBuf {
    log_folder(state).join(format!("{chain}.{segment:06}.jsonl"))
}

fn create(path: &Path) -> io::Result<Arc<File>> {
    File::options().write(true).create_new(true).mode(0o600).open(path).map(Arc::new)
}
