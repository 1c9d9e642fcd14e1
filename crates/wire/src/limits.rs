//! Bounds on what a peer may send. `docs/limits.md` lists them for users.

/// Bytes in one message.
pub const FRAME_BYTES: usize = 32 << 20;

/// Arrays and objects inside one another.
pub const DEPTH: usize = 120;

/// Keys and values in one message.
pub const VALUES: usize = 4_000_000;

/// Messages in one batch.
pub const BATCH: usize = 256;
