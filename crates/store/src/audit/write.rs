//! Appends to this process's chain.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::head::{Head, this_boot};
use super::{Event, HASH_KEY, VERSION, first_link, head_folder, log_folder, next_link};
use crate::error::Doing;
use crate::files::create_private_folder;
use crate::{StoreError, locks, random_hex};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Survives a crash of the process.
    Written,
    /// Survives a loss of power.
    OnDisk,
}

/// Creates no file until there is something to record.
pub struct Writer {
    state: PathBuf,
    rotate_bytes: u64,
    chain: Option<Chain>,
}

struct Chain {
    name: String,
    head: Head,
    head_file: File,
    segment: File,
    segments: u32,
    segment_bytes: u64,
    is_entry_on_disk: bool,
    line: Vec<u8>,
}

impl Writer {
    pub fn new(state: &Path, rotate_bytes: u64) -> Self {
        Self { state: state.into(), rotate_bytes, chain: None }
    }

    pub fn record(&mut self, event: &Event<'_>, durability: Durability) -> Result<(), StoreError> {
        // A chain whose write failed is left as a crash would leave it, and the next record starts another.
        // So does a write's record if the file has been deleted.
        let is_kept = |chain: &Chain| {
            durability == Durability::Written || chain.segment.metadata().is_ok_and(|file| file.nlink() > 0)
        };
        let mut chain = self.chain.take().filter(is_kept).map_or_else(|| Chain::start(&self.state), Ok)?;
        if let Err(error) = chain.append(event, durability, self) {
            return Err(error).doing("write the audit log in", &log_folder(&self.state));
        }
        self.chain = Some(chain);
        Ok(())
    }

    /// Marks the chain as ended in good order.
    pub fn close(&mut self) {
        if let Some(mut chain) = self.chain.take() {
            (chain.head.is_closed, chain.head.synced) = (true, chain.head.lines);
            // Unclosed, the chain reads as a crash, which is all that a failure here can mean.
            let _ = chain.segment.sync_data().and_then(|()| chain.write_head());
        }
    }
}

impl Drop for Writer {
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
        let head_file = create(&heads.join(&name)).doing("write in", &heads)?;
        // Held while the process lives, which tells a running gateway from a crashed one.
        locks::lock(&head_file)
            .and_then(|()| head_file.write_all_at(head.to_line().as_bytes(), 0))
            .doing("write in", &heads)?;
        let segment = create(&segment_path(state, &name, 0)).doing("write in", &logs)?;
        Ok(Self {
            name,
            head,
            head_file,
            segment,
            segments: 1,
            segment_bytes: 0,
            is_entry_on_disk: false,
            line: Vec::new(),
        })
    }

    fn append(&mut self, event: &Event<'_>, durability: Durability, writer: &Writer) -> io::Result<()> {
        if self.segment_bytes >= writer.rotate_bytes.max(1) {
            self.segment.sync_data()?;
            self.segment = create(&segment_path(&writer.state, &self.name, self.segments))?;
            (self.segments, self.segment_bytes, self.is_entry_on_disk) = (self.segments + 1, 0, false);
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
        self.segment.write_all(line)?;
        self.segment_bytes += line.len() as u64;
        (self.head.lines, self.head.hash) = (self.head.lines + 1, hash);
        if durability == Durability::OnDisk {
            self.segment.sync_data()?;
            if !self.is_entry_on_disk {
                self.head_file.sync_all()?;
                [log_folder(&writer.state), head_folder(&writer.state)]
                    .iter()
                    .try_for_each(|folder| File::open(folder)?.sync_all())?;
                self.is_entry_on_disk = true;
            }
            self.head.synced = self.head.lines;
        }
        self.write_head()
    }

    fn write_head(&self) -> io::Result<()> {
        self.head_file.write_all_at(self.head.to_line().as_bytes(), 0)
    }
}

fn segment_path(state: &Path, chain: &str, segment: u32) -> PathBuf {
    log_folder(state).join(format!("{chain}.{segment:06}.jsonl"))
}

fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}
