//! Toolweir's decisions: facts in, a verdict out. Nothing here does I/O.
//!
//! [`judge`] is the one path to a verdict, and the only source of the [`Permit`] that forwarding demands.
#![forbid(unsafe_code)]

pub mod builtin;
pub mod class;
pub mod config;
pub mod decide;
pub mod hosts;
pub mod pins;
pub mod protected;
pub mod schema;
pub mod servers;

mod call;
mod paths;
mod prose;
mod refusal;
mod sql;

pub use call::{Call, Method};
pub use decide::judge::{Facts, judge, rule_outcomes};
pub use decide::reason::Reason;
pub use decide::verdict::{Consent, Grounds, Permit, Question, Verdict};
pub use paths::{Paths, path_arguments, paths_as_written, tidied};
pub use refusal::{Cause, Refusal, RefusalCode};
