//! The decision on one call. Start with `judge.rs`, which lists the checks; `flow.rs` is the last of them.

pub mod context;
pub(crate) mod flow;
pub(crate) mod judge;
pub mod narrow_rule;
pub mod network;
mod outbound;
pub mod restore;
pub(crate) mod verdict;
