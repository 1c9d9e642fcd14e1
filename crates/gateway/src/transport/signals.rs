//! The signals that ask a gateway to end.

use tokio::signal::unix::{SignalKind, signal};

/// They are caught from this call on, not only once the future is polled.
pub fn to_stop() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate, mut hang_up) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hang_up.recv() => {} }
    })
}
