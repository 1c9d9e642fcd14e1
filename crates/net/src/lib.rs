//! Toolweir's own connections, in both directions. It knows nothing of MCP.
//!
//! Outward, [`HttpClient`] sends requests over a [`Dialer`], which follows the user's proxy settings and lets its caller
//! check each address. Inward, [`server::HttpServer`] serves HTTP so that no web page can use it. [`tls`] holds the
//! certificates for both, and [`dns`] reads the queries of a sandbox.
#![forbid(unsafe_code)]

mod client;
mod dial;
pub mod dns;
mod message;
pub mod server;
pub mod tls;

pub use client::HttpClient;
pub use dial::{Dialer, RewoundStream, resolve, rewind};
pub use message::{header, is_of_type, read_body};
