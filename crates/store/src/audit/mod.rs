//! The audit log: one hash chain for each process, so that no gateway waits for another.
//!
//! A chain is the files `audit/CHAIN.SEGMENT.jsonl`, and its head is `heads/CHAIN`. `docs/audit.md` has the format.

mod head;
mod read;
mod verify;
mod write;

use std::borrow::Cow;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolweir_wire::Digest;

pub use read::{Filter, Reader, latest};
pub use verify::{ChainReport, Outcome, verify};
pub use write::{Durability, Writer};

use crate::error::Doing;
use crate::{Principal, StoreError};

const VERSION: u32 = 1;

/// One decision. It holds no argument and no result, only a digest of the arguments.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Event<'a> {
    #[serde(borrow)]
    pub server: Cow<'a, str>,
    #[serde(borrow)]
    pub tool: Cow<'a, str>,
    #[serde(borrow)]
    pub verdict: Cow<'a, str>,
    #[serde(borrow)]
    pub reason: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub detail: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub context: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub question: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub arguments: Cow<'a, str>,
    /// Empty for the local user.
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub principal: Cow<'a, str>,
    /// How long an answer lasts beyond its own call: `context` or `always`.
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub remembered: Cow<'a, str>,
}

impl Event<'_> {
    /// An event with nothing but its principal, to be filled in.
    pub fn by(principal: &Principal) -> Self {
        let principal = if *principal == Principal::Local { "".into() } else { principal.to_string().into() };
        Self { principal, ..Self::default() }
    }
}

/// A line of the log, as it was read.
#[derive(Debug, Clone)]
pub struct Record {
    pub time: jiff::Timestamp,
    pub line: String,
}

impl Record {
    pub fn event(&self) -> Event<'_> {
        serde_json::from_str(&self.line).unwrap_or_default()
    }
}

/// What ends every line, before 64 hexadecimal digits and `"}`.
const HASH_KEY: &str = ",\"hash\":\"";

fn first_link(chain: &str) -> Digest {
    Digest::of(&[chain.as_bytes()])
}

fn next_link(previous: Digest, body: &[u8]) -> Digest {
    Digest::of(&[&previous.0, body])
}

fn log_folder(state: &Path) -> PathBuf {
    state.join("audit")
}

fn head_folder(state: &Path) -> PathBuf {
    state.join("heads")
}

/// The files in `folder` whose names end in `suffix`, in order of name.
fn files_in(folder: &Path, suffix: &str) -> Result<Vec<PathBuf>, StoreError> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.doing("read", folder)?,
    };
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>().doing("read", folder)?;
    files.retain(|file| file.to_string_lossy().ends_with(suffix));
    files.sort();
    Ok(files)
}
