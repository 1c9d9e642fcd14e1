//! The one engine behind every transport. It gathers the facts for `policy`, acts on the verdicts, and logs them.
//!
//! It knows no transport and no database: servers come through [`Offers`], the user through an [`Approver`], and the
//! state through the store's traits. There are four ways in:
//!
//! | To | Call | Which gives | In |
//! |---|---|---|---|
//! | Authorize a call | [`Caller::authorize`] | [`Authorized`], which forwarding demands | `authorize/` |
//! | Inspect a result | [`Caller::inspect`] | [`Inspected`], which a reply demands | `results/` |
//! | Authorize a sandbox's connection | [`Caller::authorize_connection`] | A permit, which the egress demands | `connections.rs` |
//! | Take an answer | [`Engine::answer`] | A stored yes, which one waiting call spends | `consent/` |
//!
//! A [`Caller`] is one principal with its context, so no request can be made without a principal.
//!
//! Everything here runs on one thread. Shared values sit in `Rc` and `RefCell`, and are never borrowed across an `await`.
#![forbid(unsafe_code)]

mod authorize;
mod caller;
mod connections;
mod consent;
mod engine;
mod results;
mod vault;

pub use authorize::{Authorized, Current, Offers, Pinned};
pub use caller::{Caller, Request};
pub use connections::{LocalConnections, LocalSighting, LocalWatch};
pub use consent::{Approver, Dialog, DialogAnswer, ShownQuestion};
pub use engine::{Engine, unavailable};
pub use results::Inspected;
pub use vault::reveal;
