//! The files in which MCP clients list their servers: where they are, what each entry means, and how to change one.
#![forbid(unsafe_code)]

mod entry;
mod format;
mod guarded;
mod handed;
mod hooks;
mod keys;
mod known;
mod moved;
mod patch;
mod rewrite;
mod sign_in;
mod unguarded;
mod variables;

pub use entry::{Entry, Target};
pub use format::Format;
pub use handed::empty_when_unset;
pub use known::{Client, ClientFile, PROJECT_CONFIG};
pub use patch::take_back;
