//! The files in which MCP clients list their servers: where they are, what each entry means, and how to change one.
#![forbid(unsafe_code)]

mod entry;
mod format;
mod guarded;
mod known;
mod patch;
mod rewrite;
mod variables;

pub use entry::Entry;
pub use format::Format;
pub use known::{Client, ClientFile};
pub use patch::take_back;
