//! Where a chain's files lie, and how its lines are linked.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use toolweir_wire::Digest;

use crate::error::{AtPath, StoreError};

pub const VERSION: u32 = 1;

/// What ends every line, before 64 hexadecimal digits and `"}`.
pub const HASH_KEY: &str = ",\"hash\":\"";

pub fn first_link(chain: &str) -> Digest {
    Digest::of(&[chain.as_bytes()])
}

pub fn next_link(previous: Digest, body: &[u8]) -> Digest {
    Digest::of(&[&previous.0, body])
}

pub fn log_folder(state: &Path) -> PathBuf {
    state.join("audit")
}

pub fn head_folder(state: &Path) -> PathBuf {
    state.join("heads")
}

/// The files in `folder` whose names end in `suffix`, in order of name.
pub fn files_in(folder: &Path, suffix: &str) -> Result<Vec<PathBuf>, StoreError> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.at_path("read", folder)?,
    };
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>().at_path("read", folder)?;
    files.retain(|file| file.to_string_lossy().ends_with(suffix));
    files.sort();
    Ok(files)
}
