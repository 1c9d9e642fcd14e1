//! The files in which MCP clients list their servers: where they are, and what each entry means.
#![forbid(unsafe_code)]

mod entry;
mod format;
mod known;
mod variables;

pub use entry::Entry;
pub use format::Format;
pub use known::{Client, ClientFile};
