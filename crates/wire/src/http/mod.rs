//! The parts of MCP that only its HTTP transports have.

pub mod mirror;
pub mod sse;
