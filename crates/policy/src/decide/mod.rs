//! The decision on one call. Start with `judge.rs`, which lists the checks; `flow.rs` is the last of them.

mod arguments;
pub mod context;
mod flow;
pub(crate) mod judge;
pub mod narrow_rule;
pub mod network;
mod outbound;
pub(crate) mod reason;
pub mod restore;
pub(crate) mod verdict;
