//! The commands that a client starts or connects to. Each hands its input to the gateway.

pub mod hook;
pub mod http;
pub mod stdio;
