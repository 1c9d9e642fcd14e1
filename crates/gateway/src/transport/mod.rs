//! The ways in which a client reaches the gateway. None of them decides anything.

pub mod hook;
pub mod http;
pub mod signals;
pub mod stdio;

mod client_process;
