//! Asks the user whether a call that is running may change a protected place.

use std::rc::Rc;

use tokio::time::Instant;
use toolweir_policy::{Call, Refusal, RefusalCode};
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::queue::{EntryKind as Kind, QueueEntry as Entry};
use toolweir_wire::{Digest, Object};

use crate::session::ask;
use crate::session::calls::authorize;
use crate::session::exchange::Exchange;
use crate::upstream::files::{Change, Notice, Watch};

/// Runs `work`, which is the call, and meanwhile has each change that it waits to make allowed or refused.
pub async fn while_asking<T>(
    watch: Option<&Watch>,
    exchange: &Rc<Exchange>,
    server: &str,
    call: Call<'_>,
    work: impl Future<Output = T>,
) -> T {
    let (mut work, mut allowed) = (std::pin::pin!(work), Vec::new());
    let Some(Watch { call: Some(state), .. }) = watch else { return work.await };
    loop {
        tokio::select! {
            biased;
            outcome = &mut work => return outcome,
            () = state.changed.notified() => {}
        }
        while let Some(Change { path, place, waiting }) = { state.changes.borrow_mut().pop_front() } {
            let outcome = match () {
                () if allowed.contains(&place) => Ok(true),
                // Without a turn, the call is parked with a question of the server's.
                () if !state.may_ask.get() || exchange.turn().is_none() => Ok(false),
                () => Box::pin(ask(exchange, server, call, &path, &place)).await,
            };
            match outcome {
                Ok(true) => {
                    allowed.push(place);
                    waiting.allow();
                }
                outcome => {
                    state.may_ask.set(false);
                    state.was_declined.set(true);
                    let is_open = outcome.is_err_and(|refusal| refusal.code == RefusalCode::Unanswered);
                    state.note(if is_open { Notice::Unanswered(path) } else { Notice::Declined(path) });
                }
            }
        }
    }
}

async fn ask(exchange: &Rc<Exchange>, server: &str, call: Call<'_>, path: &str, place: &str) -> Result<bool, Refusal> {
    let caller = &exchange.session.client.caller;
    let scanner = caller.vault.scanner(&caller.engine, server);
    let is_in_folder = path.strip_prefix(place).is_some_and(|rest| rest.starts_with('/'));
    let (path, place) = (scanner.mask(path), scanner.mask(place));
    let (file, covered) = if is_in_folder { (&path, format!("all of {place}")) } else { (&place, "this file".into()) };
    let reason = format!(
        "While it runs `{}`, the server wants to change {file}, which can run code outside the sandbox or hold credentials. A yes covers {covered}, for this call only. After a no the call fails, and may be half done.",
        call.subject()
    );
    let entry = Entry {
        arguments: Object::new().string("file", file).finish(),
        principal: caller.principal.clone(),
        context: caller.name(),
        ..Entry::about(Kind::File, server, call.subject(), &reason)
    };
    let digest = Digest::of(&[&entry.digest().0, &Digest::of_value(call.arguments).0]);
    let event = authorize::event(exchange, server, call, LoggedVerdict::Ask, Kind::File.as_str());
    drop(scanner);
    ask::obtain(exchange, digest, &entry, None, event, &mut Instant::now()).await
}
