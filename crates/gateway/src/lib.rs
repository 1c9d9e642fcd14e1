//! Speaks MCP with clients and servers, and takes every call and result through the engine. Nothing here judges.
//!
//! | Module | Job |
//! |---|---|
//! | `transport` | Turns stdio, HTTP and a client's hooks into messages |
//! | `session` | Routes a client's requests. Start reading at `session/calls/mod.rs`, the path of one call. |
//! | `upstream` | Starts servers and talks to them. [`Link::forward`] sends only what the engine has authorized. |
//! | `reply` | Shapes answers. A [`Reply`] holds only what the engine has inspected, pinned text, or our own words. |
//! | `pipe` | Queues messages for a peer in bounded memory |
//!
//! It all runs on one thread. A call is a task, and shared values sit in `Rc` and `RefCell`, never borrowed across an
//! `await`. What could block goes to another thread.
#![forbid(unsafe_code)]

pub mod announce;
pub mod diagnostics;
pub mod limits;

mod peer;
mod pipe;
mod reply;
mod session;
mod transport;
mod upstream;

pub use reply::{Recipient, Reply};
pub use transport::{hook, http, signals, stdio};
pub use upstream::{Continuation, Link, Sender, StartError, Survey, survey, survey_as, survey_without_stalling};

/// The gateway's own name and version, as the protocol writes them.
const IDENTITY: &str = concat!(r#"{"name":"toolweir","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// Runs `work` on the single-threaded runtime that the gateway needs.
pub fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default())?;
    let outcome = runtime.block_on(work);
    // A read of a terminal or a name lookup cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    diagnostics::flush();
    Ok(outcome)
}
