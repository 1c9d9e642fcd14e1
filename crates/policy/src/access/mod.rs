//! Decides what becomes of a server's try at a host or a path that it was not granted: a question, a notice, or nothing.
//!
//! `hosts.rs` and `paths.rs` say which tries are worth a question, `question.rs` words it, and `budget.rs` limits how
//! often the user is disturbed. A server chooses what it tries, so a try alone never puts anything on offer: the path
//! must also be the project, be named by the launch or the call, or bear the server's own name.

mod budget;
mod hosts;
mod lists;
mod names;
mod paths;
mod question;

pub use budget::{AccessAnswer, AccessKind, CallBudget, Disturbance, may_grant_in_dialog};
pub(crate) use hosts::is_metadata_service;
pub use hosts::{HostVerdict, judge_host};
pub use names::ServerNames;
pub use paths::{
    FileKind, PathAction, PathFacts, PathFindings, PathTry, TryMoment, is_database, is_never_offered, is_watched,
    locations_in,
};
pub use question::{AccessQuestion, PathOffer, PathScope};
