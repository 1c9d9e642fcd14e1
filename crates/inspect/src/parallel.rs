//! Spreads the reading of a long text over the cores, while the client and the server both wait for it.

use std::sync::LazyLock;
use std::thread;

/// Below this, starting a thread costs more than it saves.
pub const LONG_TEXT: usize = 256 << 10;

static HAS_SECOND_CORE: LazyLock<bool> =
    LazyLock::new(|| thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

/// Does both pieces of work on a text of `length` bytes, at once if that pays.
pub fn both<A: Send, B>(length: usize, first: impl Fn() -> A + Sync, second: impl FnOnce() -> B) -> (A, B) {
    if length < LONG_TEXT || !*HAS_SECOND_CORE {
        return (first(), second());
    }
    thread::scope(|scope| {
        let (helper, second) = (thread::Builder::new().spawn_scoped(scope, &first), second());
        let joined = helper.map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        (joined.unwrap_or_else(|_| first()), second)
    })
}
