//! Asks the user whether a call that is running may change a protected place.

use std::pin::Pin;
use std::rc::Rc;

use toolweir_engine::Request;
use toolweir_policy::RefusalCode;

use crate::session::approver::ClientApprover;
use crate::session::exchange::Exchange;
use crate::upstream::files::Watch;

/// Runs `work`, which is the call, and meanwhile has each change that it waits to make allowed or refused.
pub async fn while_asking<T>(
    watch: Option<&Watch>,
    exchange: &Rc<Exchange>,
    request: Request<'_>,
    mut work: Pin<&mut impl Future<Output = T>>,
) -> T {
    let mut allowed = Vec::new();
    let Some(watch) = watch else { return work.await };
    loop {
        let change = tokio::select! {
            biased;
            outcome = &mut work => return outcome,
            change = watch.next_change() => change,
        };
        let answer = if allowed.contains(&change.place) {
            Ok(true)
        } else if watch.may_ask() && !exchange.is_parked() {
            let (approver, file) = (ClientApprover(exchange), (&*change.path, &*change.place));
            Box::pin(exchange.caller().confirm_protected_change(request, file, &approver)).await
        } else {
            Ok(false)
        };
        if answer == Ok(true) {
            allowed.push(change.place);
            change.waiting.allow();
        } else {
            watch.decline(change, answer.is_err_and(|refusal| refusal.code == RefusalCode::Unanswered));
        }
    }
}
