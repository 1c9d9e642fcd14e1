//! Checks every chain against its hashes and its head.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::format::{HASH_KEY, files_in, first_link, head_folder, log_folder, next_link};
use super::head::{Head, this_boot};
use crate::error::{AtPath, StoreError};

#[derive(Debug)]
pub struct ChainReport {
    pub chain: String,
    pub lines: u64,
    pub outcome: ChainStatus,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ChainStatus {
    /// It is whole, and its process closed it.
    Intact,
    /// It is whole so far, and its process is still writing it.
    Running,
    /// Its process or the machine stopped abruptly. The lines that its head counts are whole.
    Crashed,
    Tampered(Tampering),
}

/// What shows that a chain was changed after it was written.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Tampering {
    #[error("its file in `heads/`, which records where it ends, is missing or damaged")]
    NoHead,
    #[error("line {line} of {file} was edited, or lines before it were removed")]
    Edited { file: String, line: u64 },
    #[error("its end was cut off: {written} lines were written, and {remaining} remain")]
    CutOff { written: u64, remaining: u64 },
    #[error("text was added after its end")]
    Extended,
}

pub fn verify(state: &Path) -> Result<Vec<ChainReport>, StoreError> {
    let chain_of = |path: &Path| {
        path.file_name().unwrap_or_default().to_string_lossy().split('.').next().unwrap_or_default().to_owned()
    };
    // The heads are read before the lines, so that a running gateway has at least the lines that its head counts.
    let mut heads = BTreeMap::new();
    for path in files_in(&head_folder(state), "")? {
        heads.insert(chain_of(&path), read_head(&path)?);
    }
    let mut chains: BTreeMap<_, Vec<_>> = heads.keys().map(|chain| (chain.clone(), Vec::new())).collect();
    for path in files_in(&log_folder(state), ".jsonl")? {
        chains.entry(chain_of(&path)).or_default().push(path);
    }
    // A chain that began after the heads were read is left for the next check.
    chains.retain(|chain, _| heads.contains_key(chain) || !head_folder(state).join(chain).exists());
    let boot = this_boot();
    let check = |(chain, segments): (String, Vec<PathBuf>)| {
        let (head, is_running) = heads.remove(&chain).unwrap_or((None, false));
        let (lines, outcome) = check_chain(&chain, &segments, head, is_running, &boot)?;
        Ok(ChainReport { chain, lines, outcome })
    };
    chains.into_iter().map(check).collect()
}

fn read_head(path: &Path) -> Result<(Option<Head>, bool), StoreError> {
    let mut file = File::open(path).at_path("read", path)?;
    let is_running = file.try_lock_shared().is_err();
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).at_path("read", path)?;
    Ok((Head::parse(&String::from_utf8_lossy(&bytes)), is_running))
}

fn check_chain(
    chain: &str,
    segments: &[PathBuf],
    head: Option<Head>,
    is_running: bool,
    boot: &str,
) -> Result<(u64, ChainStatus), StoreError> {
    let Some(head) = head else {
        let never_began = segments.is_empty();
        return Ok((0, if never_began { ChainStatus::Crashed } else { ChainStatus::Tampered(Tampering::NoHead) }));
    };
    let (mut lines, mut hash, mut is_torn) = (0, first_link(chain), false);
    let mut line = Vec::new();
    for path in segments {
        let mut file = BufReader::with_capacity(1 << 16, File::open(path).at_path("read", path)?);
        for number in 1.. {
            line.clear();
            if file.read_until(b'\n', &mut line).at_path("read", path)? == 0 {
                break;
            }
            if !line.ends_with(b"\n") && Some(path) == segments.last() {
                is_torn = true;
                break;
            }
            let (body, ending) = line.split_at(line.len().saturating_sub(HASH_KEY.len() + 64 + "\"}\n".len()));
            hash = next_link(hash, body);
            lines += 1;
            if ending != format!("{HASH_KEY}{hash}\"}}\n").as_bytes()
                || (lines == head.lines && hash != head.hash && !is_running)
            {
                let file = path.file_name().unwrap_or_default().display().to_string();
                return Ok((lines, ChainStatus::Tampered(Tampering::Edited { file, line: number })));
            }
        }
    }
    let may_have_lost_power = head.boot != boot;
    let vouched = if may_have_lost_power { head.synced } else { head.lines };
    let outcome = match () {
        () if lines < vouched => ChainStatus::Tampered(Tampering::CutOff { written: head.lines, remaining: lines }),
        () if is_running => ChainStatus::Running,
        () if head.is_closed && (lines > head.lines || (is_torn && lines == head.lines)) => {
            ChainStatus::Tampered(Tampering::Extended)
        }
        () if head.is_closed && lines == head.lines => ChainStatus::Intact,
        () => ChainStatus::Crashed,
    };
    Ok((lines, outcome))
}
