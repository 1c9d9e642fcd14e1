//! Runs a request's work on a thread of its own.
//!
//! Installing a package, hashing a program, searching the log and waiting for the config's lock all block their thread.
//! The library's values cannot move between threads, so each piece of work gets its own handle and runtime.

use anyhow::{Context, Result};
use tokio::sync::oneshot;
use toolweir_admin::Admin;
use toolweir_gateway::block_on;
use toolweir_store::Places;

use crate::state;

/// As much as the main thread has, on which the terminal does the same work.
const STACK_BYTES: usize = 8 << 20;

/// Starts `work` at once. It runs to its end even if nobody waits for the result.
pub fn run<T, Work>(places: &Places, work: Work) -> impl Future<Output = Result<T>> + use<T, Work>
where
    T: Send + 'static,
    Work: AsyncFnOnce(Admin) -> Result<T> + Send + 'static,
{
    let (places, (sender, receiver)) = (places.clone(), oneshot::channel());
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let outcome = block_on(async { work(state::open_admin(&places)).await });
        let _ = sender.send(outcome);
    });
    async move {
        thread.context("the console cannot start a thread. Try again")?;
        receiver.await.context("this request failed inside Toolweir. Please report this")??
    }
}
