//! Toolweir's connections: the user's proxy and roots, and HTTP in both directions.
#![forbid(unsafe_code)]

mod client;
mod dial;
pub mod dns;
pub mod server;
pub mod tls;

pub use client::{HttpClient, header, is_of_type, read_body};
pub use dial::{Dialer, read_head, resolve};
