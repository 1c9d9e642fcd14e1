//! Reads files that a server may have written.

use std::fs;
use std::io::Read;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// Reads a plain file. In its place there may be a pipe that never opens, or a file without end.
pub fn read_untrusted(path: &Path, most_bytes: u64) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    read_plain(rustix::fs::open(path, flags, Mode::empty()).ok()?.into(), most_bytes)
}

pub fn read_plain(file: fs::File, most_bytes: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.metadata().ok().filter(|file| file.is_file() && file.len() <= most_bytes)?;
    file.take(most_bytes).read_to_end(&mut bytes).ok().map(|_| bytes)
}
