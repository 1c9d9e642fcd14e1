//! Reads all chains as one log, in order of time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use memchr::memmem::Finder;
use toolweir_policy::config::Glob;

use super::event::AuditEvent;
use super::format::{files_in, log_folder};
use crate::error::{AtPath, StoreError};

/// A line of the log, as it was read.
#[derive(Debug, Clone)]
pub struct AuditLine {
    pub time: jiff::Timestamp,
    pub line: String,
}

impl AuditLine {
    pub fn event(&self) -> AuditEvent<'_> {
        serde_json::from_str(&self.line).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Default)]
pub struct AuditFilter {
    pub server: Option<Glob>,
    pub tool: Option<Glob>,
    pub verdict: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl AuditFilter {
    /// Words that a line must hold to pass. Looking for them costs far less than parsing it.
    fn clues(&self) -> Vec<Finder<'static>> {
        let globs = [&self.server, &self.tool].into_iter().flatten().map(|glob| glob.text.as_str());
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
        let words = globs.filter_map(|glob| glob.split(|letter| !is_plain(letter)).max_by_key(|word| word.len()));
        let verdict = self.verdict.as_ref().map(|verdict| format!("\"verdict\":\"{verdict}\""));
        words.chain(verdict.as_deref()).map(|word| Finder::new(word).into_owned()).collect()
    }

    /// The record on a line, if it passes. Damaged lines are for `verify` to report.
    fn read(&self, clues: &[Finder<'_>], line: &[u8]) -> Option<AuditLine> {
        let line =
            str::from_utf8(Some(line).filter(|line| clues.iter().all(|clue| clue.find(line).is_some()))?).ok()?;
        let time = time_of(line)?;
        let by_field = || {
            let event: AuditEvent<'_> = serde_json::from_str(line).unwrap_or_default();
            self.server.as_ref().is_none_or(|glob| glob.matches(&event.server))
                && self.tool.as_ref().is_none_or(|glob| glob.matches(&event.tool))
                && self.verdict.as_ref().is_none_or(|verdict| verdict == event.verdict.as_str())
        };
        let passes = self.since.is_none_or(|since| time >= since)
            && self.until.is_none_or(|until| time <= until)
            && (clues.is_empty() || by_field());
        passes.then(|| AuditLine { time, line: line.into() })
    }
}

/// Reads the log in order of time. It remembers how far it has read each file, so that it can follow the log.
pub struct AuditReader {
    folder: PathBuf,
    filter: AuditFilter,
    offsets: HashMap<PathBuf, u64>,
}

impl AuditReader {
    pub fn new(state: &Path, filter: AuditFilter) -> Self {
        Self { folder: log_folder(state), filter, offsets: HashMap::new() }
    }

    /// Passes over everything written so far.
    pub fn skip_to_end(&mut self) -> Result<(), StoreError> {
        for path in files_in(&self.folder, ".jsonl")? {
            self.offsets.insert(path.clone(), fs::metadata(&path).at_path("read", &path)?.len());
        }
        Ok(())
    }

    /// Hands over each whole record written since the last call.
    pub fn read_new<E: From<StoreError>>(&mut self, mut each: impl FnMut(AuditLine) -> Result<(), E>) -> Result<(), E> {
        let mut cursors = Vec::new();
        let (mut next_times, clues) = (BinaryHeap::new(), self.filter.clues());
        let read = |line: &[u8]| self.filter.read(&clues, line);
        for path in files_in(&self.folder, ".jsonl")? {
            let offset = self.offsets.get(&path).copied().unwrap_or(0);
            if fs::metadata(&path).is_ok_and(|file| file.len() > offset) {
                let mut cursor = Cursor { path, offset, file: None, next: None };
                next_times.extend(cursor.advance(read)?.map(|time| Reverse((time, cursors.len()))));
                // There may be more files than a process can keep open, but few overlap in time.
                cursor.file = None;
                cursors.push(cursor);
            }
        }
        while let Some(Reverse((_, position))) = next_times.pop() {
            let cursor = &mut cursors[position];
            if let Some(line) = cursor.next.take() {
                each(line)?;
            }
            next_times.extend(cursor.advance(read)?.map(|time| Reverse((time, position))));
        }
        self.offsets.extend(cursors.into_iter().map(|cursor| (cursor.path, cursor.offset)));
        Ok(())
    }
}

struct Cursor {
    path: PathBuf,
    offset: u64,
    file: Option<BufReader<File>>,
    next: Option<AuditLine>,
}

impl Cursor {
    fn advance(&mut self, read: impl Fn(&[u8]) -> Option<AuditLine>) -> Result<Option<Timestamp>, StoreError> {
        self.next = self.read_record(read).at_path("read", &self.path)?;
        Ok(self.next.as_ref().map(|record| record.time))
    }

    fn read_record(&mut self, read: impl Fn(&[u8]) -> Option<AuditLine>) -> io::Result<Option<AuditLine>> {
        let open = || {
            File::open(&self.path)
                .and_then(|mut file| file.seek(SeekFrom::Start(self.offset)).map(|_| BufReader::new(file)))
        };
        let mut file = self.file.take().map_or_else(open, Ok)?;
        let mut line = Vec::with_capacity(384);
        loop {
            line.clear();
            file.read_until(b'\n', &mut line)?;
            if line.pop() != Some(b'\n') {
                return Ok(None);
            }
            self.offset += line.len() as u64 + 1;
            if let Some(record) = read(&line) {
                self.file = Some(file);
                return Ok(Some(record));
            }
        }
    }
}

/// The newest `count` records that pass `filter`, oldest first. It reads no further back than it must.
pub fn latest(state: &Path, filter: &AuditFilter, count: usize) -> Result<Vec<AuditLine>, StoreError> {
    let modified = |path: &Path| Timestamp::try_from(fs::metadata(path).ok()?.modified().ok()?).ok();
    let mut files: Vec<_> =
        files_in(&log_folder(state), ".jsonl")?.into_iter().map(|path| (modified(&path), path)).collect();
    files.sort();
    let (mut found, mut bytes, clues) = (Vec::<AuditLine>::new(), Vec::new(), filter.clues());
    for (modified, path) in files.into_iter().rev() {
        // A file's time is coarser than a record's.
        let is_older =
            |record: &AuditLine| modified.is_some_and(|modified| modified.as_second() + 1 < record.time.as_second());
        let is_before =
            |since: Timestamp| modified.is_some_and(|modified| modified.as_second() + 1 < since.as_second());
        if (found.len() == count && found.last().is_none_or(is_older)) || filter.since.is_some_and(is_before) {
            break;
        }
        bytes.clear();
        File::open(&path).and_then(|mut file| file.read_to_end(&mut bytes)).at_path("read", &path)?;
        if !clues.iter().all(|clue| clue.find(&bytes).is_some()) {
            continue;
        }
        let ends = || memchr::memrchr_iter(b'\n', &bytes);
        let lines = ends().skip(1).map(|end| end + 1).chain([0]).zip(ends()).map(|(start, end)| &bytes[start..end]);
        found.extend(lines.filter_map(|line| filter.read(&clues, line)).take(count));
        found.sort_by_key(|record| Reverse(record.time));
        found.truncate(count);
    }
    found.reverse();
    Ok(found)
}

fn time_of(line: &str) -> Option<Timestamp> {
    let rest = line[line.find(',')?..].strip_prefix(",\"time\":\"")?;
    rest[..rest.find('"')?].parse().ok()
}
