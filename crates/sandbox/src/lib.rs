//! Starts MCP servers so that none outlives the gateway.

mod keeper;
mod spawn;

pub use keeper::{KEEPER_ARGUMENT, keep};
pub use spawn::{Keeper, Plan, Running, spawn};
