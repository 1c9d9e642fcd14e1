//! Reads the text that MCP servers and models write, and reports what is in it. It decides nothing and does no I/O.
//!
//! - [`secrets`] finds keys, tokens and passwords. Start at [`secrets::Scanner`].
//! - [`detect`] finds text that tries to give a model orders, and [`definition`] applies that to a tool's definition.
//!   Both report a [`finding::Finding`].
//! - [`hidden`] finds invisible characters, and makes any text safe to show.
//! - [`fingerprints`] and [`addresses`] let the engine recognise text and links that the model has read before.
#![forbid(unsafe_code)]

pub mod addresses;
pub mod definition;
pub mod detect;
pub mod finding;
pub mod fingerprints;
pub mod hidden;
pub mod parallel;
pub mod secrets;

mod encoded;
