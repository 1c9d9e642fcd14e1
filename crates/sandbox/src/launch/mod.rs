//! The gateway's side of a start, from a server's settings to a running sandbox.
//!
//! `server.rs` works out what to run, `run.rs` and `prepare.rs` describe its sandbox, and `spawn.rs` starts the
//! monitor.

pub mod confined;
pub mod grants;
pub mod host;
mod network;
mod prepare;
mod profile;
pub mod run;
pub mod self_test;
pub mod server;
pub mod spawn;

use std::io;

/// Runs `work` on another thread. A start reads files, runs programs and waits for locks and for the disk, and the
/// gateway's own thread must go on serving calls meanwhile.
pub async fn in_background<T, E>(work: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T, E>
where
    T: Send + 'static,
    E: From<io::Error> + Send + 'static,
{
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}
