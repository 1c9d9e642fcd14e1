//! The decision on one call. Start with `judge.rs`, which lists the checks; `flow.rs` is the last of them.

mod arguments;
pub mod context;
pub mod disclosure;
mod flow;
pub(crate) mod judge;
pub mod narrow_rule;
pub mod network;
mod outbound;
pub mod provenance;
pub(crate) mod reason;
pub mod restore;
pub mod stored_text;
pub(crate) mod verdict;
