//! Reads and changes the files in which MCP clients, such as Claude Code or Cursor, list their servers.
//!
//! `toolweir init` uses this crate to put the gateway in front of each server, and to take that back. Start reading at
//! [`ClientFile::entries`], which turns a file into [`ServerEntry`] values, and go on to [`ClientApp::guard`], which
//! points an entry at Toolweir. Nothing here writes a file: edits change a JSON value, and [`FileFormat::rewrite`]
//! carries the change over into the file's text.
//!
//! | Module | Job |
//! |---|---|
//! | `apps` | The known clients, where they keep their settings, and how they write variables |
//! | `document` | JSON, TOML and YAML text, read as one kind of value and changed in place |
//! | `entry` | One server in a client's file, in Toolweir's terms |
//! | `file` | Finds clients' files and lists their entries |
//! | `edit` | Guards an entry, adds hooks, and takes both back |
#![forbid(unsafe_code)]

mod apps;
mod document;
mod edit;
mod entry;
mod file;

pub use apps::{AppId, ClientApp, PROJECT_CONFIG};
pub use document::patch::take_back;
pub use document::{DocumentError, FileFormat};
pub use edit::environment::empty_when_unset;
pub use entry::mcp_remote::remote_behind;
pub use entry::{GuardedTarget, Obstacle, ServerEntry};
pub use file::ClientFile;
