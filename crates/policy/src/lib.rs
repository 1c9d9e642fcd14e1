//! Toolweir's decisions: facts go in, and a verdict comes out.
//!
//! # Where to start
//!
//! [`judge`] is the one path to a verdict, and the only source of the [`Permit`] that forwarding demands. Read
//! `decide/judge.rs` for the checks in their order, and then `decide/flow.rs` for when the user is asked.
//!
//! The main modules build on each other in this order:
//!
//! | Module | What it knows |
//! |---|---|
//! | [`config`] | What the user wrote in `toolweir.toml`, and the profiles that fill in the rest |
//! | [`class`] | Whether a tool reads or writes, what it returns, and where its arguments can go |
//! | [`pins`] | What the user approved of each server, and how a running server differs from that |
//! | [`servers`] | The config and the approvals together, one server at a time |
//! | [`proposal`] | The grants that a review proposes for a server |
//! | [`builtin`] | A client's own tools, which its hooks report |
//! | [`decide`] | What happens to one call, result or connection |
//! | [`access`] | Whether a host or a path that a server was refused becomes a question |
//!
//! # No I/O
//!
//! This crate reads no file, variable or clock, starts no process, opens no socket and prints nothing. Its `clippy.toml`
//! lists what it may not call. A decision that depends on the outside world gets that from its caller:
//!
//! - [`decide::context::Lookups`] answers questions about stored fingerprints, addresses and withheld secrets.
//! - [`Paths::resolve`] follows symbolic links, and [`Paths::home`] names the home folder. A catalog is given the home too.
//! - [`decide::narrow_rule::UserFiles::is_folder`] tells a folder from a file.
//! - Functions that need variables, such as [`config::variables::expand`], take a function that looks them up.
//!
//! The lints have one exception: `sql` parses on a second thread, which it waits for, only to get a larger stack.
#![forbid(unsafe_code)]
#![deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types)]

pub mod access;
pub mod builtin;
pub mod class;
pub mod config;
pub mod decide;
pub mod hosts;
pub mod pins;
pub mod proposal;
pub mod protected;
pub mod schema;
pub mod servers;

mod call;
mod paths;
mod principal;
mod prose;
mod refusal;
mod sql;

pub use call::{Call, Method};
pub use decide::judge::{Facts, check_apart, judge, rule_outcomes};
pub use decide::reason::Reason;
pub use decide::verdict::{Consent, Grounds, Permit, Question, Verdict};
pub use paths::{Paths, path_arguments, paths_as_written, tidied};
pub use principal::Principal;
pub use refusal::{Cause, Refusal, RefusalCode};
