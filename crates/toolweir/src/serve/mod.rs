//! The commands that a client starts or connects to. All but `token` hand their input to the gateway.

pub mod hook;
pub mod http;
pub mod stdio;
pub mod token;
