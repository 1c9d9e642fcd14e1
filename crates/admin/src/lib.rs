//! What a user does to Toolweir: review a server, answer a question, give a server access, and take an answer back.
//!
//! The terminal and the local page both call this crate, so the same choices leave the same lock, config and log
//! through either. It prints nothing, reads no input and knows no HTTP. The sentences that both must show are here too.
//! They may quote a server or a model, so whoever shows one must escape it.
//!
//! Start with [`review`], which lists the steps of a review, or with [`Admin::answer`].
#![forbid(unsafe_code)]

pub mod config;
pub mod contexts;
pub mod grants;
pub mod questions;
pub mod review;
pub mod scan;
pub mod status;
pub mod text;

mod admin;
mod error;

pub use admin::Admin;
pub use error::AdminError;
