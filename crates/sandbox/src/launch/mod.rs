//! The gateway's side of a start, from a server's settings to a running sandbox.
//!
//! `server.rs` works out what to run, `run.rs` and `prepare.rs` describe its sandbox, and `spawn.rs` starts the
//! monitor. The first steps read files, run programs and wait for locks, so they run on another thread.

pub mod confined;
mod env_files;
pub mod grants;
pub mod machine;
mod network;
mod prepare;
mod profile;
pub mod run;
pub mod self_test;
pub mod server;
pub mod spawn;
mod surroundings;
