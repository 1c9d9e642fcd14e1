//! Reads, checks and writes MCP messages. Nothing here does I/O.
//!
//! A message is indexed, and never rebuilt from typed values, so unknown fields, key order and large numbers reach
//! the other side unchanged. Text that two parsers could read differently is refused, so that a server cannot act on
//! another message than the one that Toolweir checked.
//!
//! Start reading at [`Framer::push`], which cuts bytes into lines. [`Frame::parse`] indexes a line as a [`Doc`], and
//! checks that it is a [`Message`]. On the way back, [`bridge`] reshapes a result for the client's [`Revision`].
//!
//! "Modern" means the revision 2026-07-28, which has no handshake. "Legacy" means any earlier one.
#![forbid(unsafe_code)]

pub mod block;
pub mod bridge;
mod capabilities;
mod digest;
mod frame;
mod http;
mod json;
pub mod limits;
mod message;
mod revision;

pub use bridge::embeds;
pub use capabilities::{Capabilities, Capability};
pub use digest::Digest;
pub use frame::{Frame, Framer, Unreadable};
pub use http::{mirror, sse};
pub use json::{Doc, Json, JsonError, Kind, Object, array, case_folded, compact, quote, same_but_for_case};
pub use message::{Body, Fault, Id, Message, code, meta, notification, request, response};
pub use revision::Revision;
