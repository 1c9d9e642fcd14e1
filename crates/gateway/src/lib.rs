//! One path from a message to a verdict to a server, for every transport.
//!
//! Everything but the reading of a long text runs on one thread. A call is a task, and shared state sits in `Rc` and `RefCell`, never
//! borrowed across an `await`.
#![forbid(unsafe_code)]

pub mod announce;
pub mod diagnostics;
pub mod limits;

mod pipe;
mod session;
mod transport;
mod upstream;

pub use transport::{hook, http, signals, stdio};
pub use upstream::{StartError, Survey, survey, survey_as};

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
