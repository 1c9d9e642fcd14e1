//! MCP messages as raw JSON. Nothing here does I/O.
//!
//! A message is indexed, never rebuilt from typed values, so unknown fields, key order and large
//! numbers survive the trip.
#![forbid(unsafe_code)]

pub mod block;
pub mod bridge;
mod capabilities;
mod digest;
pub mod embeds;
mod frame;
mod json;
pub mod limits;
mod message;
pub mod mirror;
mod revision;
pub mod sse;

pub use capabilities::{Capabilities, Capability};
pub use digest::Digest;
pub use frame::{Frame, Framer, Unreadable};
pub use json::{Doc, Json, JsonError, Kind, Object, array, case_folded, compact, quote, same_but_for_case};
pub use message::{Body, Fault, Id, Message, code, meta, notification, request, response};
pub use revision::Revision;
