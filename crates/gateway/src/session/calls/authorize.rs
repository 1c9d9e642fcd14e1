//! Acts on the policy's verdicts until a call is permitted or refused.

use std::rc::Rc;

use tokio::time::Instant;
use toolweir_inspect::hidden::visible;
use toolweir_policy::class::Effect;
use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::{Call, Method, Permit, Refusal, RefusalCode, Verdict};
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::audit::{AuditEvent as Event, Durability};
use toolweir_wire::Fault;

use crate::session::ask;
use crate::session::ask::roots;
use crate::session::exchange::Exchange;
use crate::session::server_requests;
use crate::upstream::{Link, Upstream};
use toolweir_engine::Engine;
use toolweir_engine::{Case, MAX_VERDICTS};

/// A server that keeps restarting must not hold a call for ever.
const MAX_STARTS: usize = 4;

/// A permitted call, with the very connection whose offer it was judged against.
pub struct Cleared {
    pub permit: Permit,
    pub server: Rc<Server>,
    pub upstream: Rc<Upstream>,
    pub link: Rc<Link>,
}

/// Every outcome is in the audit log before this returns.
pub async fn clear(exchange: &Rc<Exchange>, server: &str, call: Call<'_>) -> Result<Cleared, Refusal> {
    let outcome = seek_permit(exchange, server, call).await;
    let engine = &exchange.session.client.engine;
    match &outcome {
        Ok(Cleared { permit, server: settings, .. }) => {
            note_effects(exchange, settings, call, permit)
                .inspect_err(|refusal| record_refusal(exchange, server, call, refusal))?;
            let durability =
                if permit.class().effect == Effect::Write { Durability::OnDisk } else { Durability::Written };
            engine
                .record(&event(exchange, server, call, LoggedVerdict::Allow, permit.grounds().as_str()), durability)?;
        }
        Err(refusal) => record_refusal(exchange, server, call, refusal),
    }
    outcome
}

/// What must be in the shared state before the call leaves.
fn note_effects(exchange: &Exchange, server: &Server, call: Call<'_>, permit: &Permit) -> Result<(), Refusal> {
    let caller = &exchange.session.client.caller;
    if permit.has_consent() {
        exchange.consented.replace(caller.holdings()?.private.iter().cloned().collect());
    }
    if permit.class().effect == Effect::Write && call.method == Method::Tool {
        caller.note_write(server, call.name, call.arguments)?;
    }
    Ok(())
}

async fn seek_permit(exchange: &Rc<Exchange>, name: &str, call: Call<'_>) -> Result<Cleared, Refusal> {
    let client = &exchange.session.client;
    let (mut case, mut starts, mut held_since) = (Case::new(call), 0, None);
    for _ in 0..MAX_VERDICTS {
        client.engine.reload()?;
        client.follow_catalog();
        let server = exchange.session.view().server(name).cloned();
        let server = server.ok_or_else(|| {
            Refusal::new(RefusalCode::Unknown, format!("the server `{name}` is no longer configured"))
        })?;
        let upstream = client.upstream(&server);
        let current = upstream.current(call.method);
        let offer = current.as_ref().map(|(_, offer)| &**offer);
        let verdict = case.judge(&client.caller, &server, offer, &exchange.consented.borrow())?;
        match (verdict, current) {
            (Verdict::Costs(_), _) => {}
            (Verdict::Pass(permit), Some((link, _))) => return Ok(Cleared { permit, server, upstream, link }),
            // The list that failed was not this call's own, and the server may only have been busy.
            (Verdict::Refuse(refusal), _) if refusal.code == RefusalCode::Unverified && starts == 0 => {
                upstream.mark_stale()
            }
            (Verdict::Refuse(refusal), _) => {
                report_standing(&client.engine, &server);
                return Err(refusal);
            }
            (Verdict::Ask(question), _) => {
                let held_since = held_since.get_or_insert_with(Instant::now);
                case.consent = Box::pin(ask::for_call(exchange, name, call, question, held_since)).await?;
            }
            _ if starts == MAX_STARTS => break,
            (Verdict::NeedsServer | Verdict::Pass(_), _) => {
                starts += 1;
                if upstream.needs_roots.get() {
                    upstream.set_roots(Box::pin(roots::confirmed(exchange, name)).await?);
                }
                Box::pin(server_requests::while_serving(exchange, &upstream, upstream.ready(exchange.peer()))).await?;
            }
        }
    }
    Err(Refusal::new(
        RefusalCode::Unsettled,
        format!("the server `{name}` keeps changing or stopping, so the call could not be checked"),
    ))
}

pub fn event<'a>(
    exchange: &Exchange,
    server: &'a str,
    call: Call<'a>,
    verdict: LoggedVerdict,
    reason: &'a str,
) -> Event<'a> {
    let caller = &exchange.session.client.caller;
    // Keyed, since a short password could be found again from a plain digest.
    let arguments = caller.engine.with_state(|state| state.keyed(&[call.arguments.raw().as_bytes()]));
    Event {
        arguments: arguments.unwrap_or_default().short(16).into(),
        ..caller.event(server, call.subject(), verdict, reason)
    }
}

pub fn record_refusal(exchange: &Exchange, server: &str, call: Call<'_>, refusal: &Refusal) {
    record_failure(exchange, server, call, LoggedVerdict::Deny, refusal);
}

pub fn record_failure(exchange: &Exchange, server: &str, call: Call<'_>, verdict: LoggedVerdict, refusal: &Refusal) {
    let (engine, vault) = (&exchange.session.client.engine, &exchange.session.client.caller.vault);
    let event = Event {
        detail: vault.scanner(engine, server).mask(&refusal.text),
        ..event(exchange, server, call, verdict, refusal.code.as_str())
    };
    // The call has failed whether or not that can be written down.
    let _ = engine.record(&event, Durability::Written);
}

/// The error for a name that no pin has. An unreviewed tool gets the same one as a tool that does not exist.
pub fn unknown(exchange: &Exchange, kind: ListKind, name: &str) -> Fault {
    let (client, view) = (&exchange.session.client, exchange.session.view());
    let name = client.caller.vault.scanner(&client.engine, "").mask(name);
    let name = visible(&name[..name.floor_char_boundary(128)]);
    let server = view.servers.first().filter(|_| !view.is_aggregated).map_or("", |server| &server.name);
    let _ = client.engine.record(
        &client.caller.event(server, &name, LoggedVerdict::Deny, RefusalCode::Unknown.as_str()),
        Durability::Written,
    );
    Fault::invalid_params(format!("Unknown {}: {name}", kind.noun()))
}

pub fn report_standing(engine: &Engine, server: &Server) {
    match server.status {
        ReviewStatus::Approved => {}
        ReviewStatus::Unreviewed => engine.request_review(&server.name, "", "The server has not been reviewed yet."),
        ReviewStatus::LaunchChanged => {
            engine.request_review(&server.name, "", "The server's command, variables or grants changed.")
        }
    }
}
