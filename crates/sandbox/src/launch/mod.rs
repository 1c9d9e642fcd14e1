//! The gateway's side of a start: from a server's settings to a running sandbox.

pub mod confined;
pub mod host;
mod network;
pub mod run;
pub mod self_test;
pub mod server;
pub mod spawn;
