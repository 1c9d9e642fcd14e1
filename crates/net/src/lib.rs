//! Toolweir's outgoing connections: which addresses are public, the user's proxy, and TLS with the user's roots.
#![forbid(unsafe_code)]

mod address;
mod dial;
pub mod tls;

pub use address::{is_own, is_public};
pub use dial::{Dialer, read_head, resolve};
