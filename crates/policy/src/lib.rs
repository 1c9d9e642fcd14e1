//! Toolweir's decisions: facts in, a verdict out. Nothing here does I/O.
//!
//! [`judge`] is the one path to a verdict, and the only source of the [`Permit`] that forwarding demands.
#![forbid(unsafe_code)]

pub mod address;
pub mod builtin;
pub mod catalog;
pub mod changes;
pub mod class;
pub mod config;
pub mod container;
pub mod context;
pub mod credentials;
pub mod hosts;
pub mod launch;
pub mod lock;
pub mod offer;
pub mod package;
pub mod profile;
pub mod protected;
pub mod restore;
pub mod review;
pub mod schema;
pub mod targets;
pub mod triple;

mod call;
mod cargo;
mod concealed;
mod condition;
mod flow;
mod judge;
mod names;
mod paths;
mod services;
mod sql;
mod verdict;

pub use call::{Call, Method};
pub use condition::Condition;
pub use flow::PLAIN_WRITE;
pub use judge::{Facts, judge, rule_outcomes};
pub use paths::{Paths, path_arguments, paths_as_written, tidied};
pub use verdict::{Consent, Permit, Question, Refusal, Verdict};
