//! Toolweir's connections: which addresses are public, the user's proxy and roots, and HTTP in both directions.
#![forbid(unsafe_code)]

mod address;
mod client;
mod dial;
pub mod dns;
pub mod server;
pub mod tls;

pub use address::{is_own, is_public};
pub use client::{HttpClient, header, is_of_type, read_body};
pub use dial::{Dialer, read_head, resolve};
