//! The commands for what models do from day to day: their questions, what they have read, and the log.

pub mod context;
pub mod explain;
pub mod log;
pub mod questions;
