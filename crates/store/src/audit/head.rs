//! The end of a chain, kept apart from it so that a shortened log shows.

use std::fs;

use toolweir_wire::Digest;

use super::format::VERSION;

#[derive(Debug, Clone)]
pub struct Head {
    /// How many lines have been written.
    pub lines: u64,
    /// How many of them are known to have reached the disk.
    pub synced: u64,
    pub is_closed: bool,
    pub boot: String,
    pub hash: Digest,
}

impl Head {
    /// The line always has the same length, so that one small write replaces it whole.
    pub fn to_line(&self) -> String {
        let Self { lines, synced, is_closed, boot, hash } = self;
        format!("{VERSION} {lines:016} {synced:016} {} {boot} {hash}\n", u8::from(*is_closed))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let [version, lines, synced, is_closed, boot, hash] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        (version.parse() == Ok(VERSION)).then_some(Self {
            lines: lines.parse().ok()?,
            synced: synced.parse().ok()?,
            is_closed: is_closed == "1",
            boot: boot.into(),
            hash: hash.parse().ok()?,
        })
    }
}

/// Names this run of the machine. Only a restart of the machine can lose lines that have been written.
pub fn this_boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").map_or_else(|_| "unknown".into(), |id| id.trim().into())
}
