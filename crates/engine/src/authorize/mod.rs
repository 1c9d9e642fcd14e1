//! Takes a call to a permit or a refusal. This is the only loop over the policy's verdicts.

mod explain;
mod offers;

use std::rc::Rc;

use tokio::time::Instant;
use toolweir_policy::class::Effect;
use toolweir_policy::decide::context::Charge;
use toolweir_policy::decide::provenance::Provenance;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Call, Consent, Facts, Method, Permit, Refusal, RefusalCode, Verdict, judge};
use toolweir_store::audit::LoggedVerdict;

use crate::caller::{Caller, Request, ServerLookups};
use crate::consent::Approver;
use crate::engine::unavailable;
use crate::vault::DeferredLookups;
pub use offers::{Current, Offers, Pinned};

/// Facts that keep changing under a question must not hold a call for ever.
const MOST_VERDICTS: usize = 200;

/// Nor must a server that keeps restarting.
const MOST_STARTS: usize = 4;

/// Proof that a call has the policy's permit, has paid what it costs, and is in the audit log.
///
/// Only [`Caller::authorize`] makes one. A permit from anywhere else cannot be turned into one:
///
/// ```compile_fail
/// # use {std::rc::Rc, toolweir_engine::Authorized, toolweir_policy::{Permit, servers::catalog::Server}};
/// fn forge(permit: Permit, server: Rc<Server>) -> Authorized {
///     Authorized { permit, server, _lookups: Default::default() }
/// }
/// ```
/// ```
/// # use {std::rc::Rc, toolweir_engine::Authorized, toolweir_policy::{Permit, servers::catalog::Server}};
/// fn read(authorized: &Authorized) -> (&Permit, &Rc<Server>) {
///     (authorized.permit(), authorized.server())
/// }
/// ```
pub struct Authorized {
    permit: Permit,
    server: Rc<Server>,
    /// Keeps other calls from editing the files on which this one was tried, until it has ended.
    _lookups: DeferredLookups,
}

impl Authorized {
    pub fn permit(&self) -> &Permit {
        &self.permit
    }

    /// The server's settings and pins that the call was judged against.
    pub fn server(&self) -> &Rc<Server> {
        &self.server
    }
}

impl Caller {
    /// Judges a call, starting its server and asking the user as needed. Either outcome is logged before this returns.
    ///
    /// `consented` names the private sources that the user has let an earlier part of the same request follow.
    /// With the proof comes the very connection whose offer the call was judged against.
    pub async fn authorize<O: Offers>(
        &self,
        request: Request<'_>,
        consented: &[String],
        offers: &O,
        approver: &impl Approver,
    ) -> Result<(Authorized, O::Connection), Refusal> {
        let outcome = async {
            let deferred = DeferredLookups::default();
            let (permit, server, connection) =
                self.seek_permit(request, consented, offers, approver, &deferred).await?;
            self.commit(request, &permit, &server).await?;
            Ok((Authorized { permit, server, _lookups: deferred }, connection))
        }
        .await;
        if let Err(refusal) = &outcome {
            self.log_failure(request, LoggedVerdict::Deny, refusal);
            Box::pin(self.explain_to_user(request.server, refusal)).await;
        }
        outcome
    }

    /// After each step the call is judged again from the start, so a yes meets the pins and rules of that moment.
    async fn seek_permit<O: Offers>(
        &self,
        request: Request<'_>,
        consented: &[String],
        offers: &O,
        approver: &impl Approver,
        deferred: &DeferredLookups,
    ) -> Result<(Permit, Rc<Server>, O::Connection), Refusal> {
        let (mut consent, mut paid) = (None::<Consent>, Vec::<Charge>::new());
        let (mut starts, mut asked_since) = (0, None);
        let mut place = offers.get_in_line(request).await;
        for _ in 0..MOST_VERDICTS {
            // Nothing may wait between reading the facts and judging them.
            let snapshot = self.snapshot().await?;
            let Current { server, running } = offers.current(request)?;
            let lookups = ServerLookups::new(self, &snapshot, request.server, deferred);
            let verdict = judge(&Facts {
                principal: self.principal(),
                server: &server,
                call: request.call,
                offer: running.as_ref().map(|(offer, _)| &**offer),
                context: &snapshot.context,
                lookups: &lookups,
                consent: consent.as_ref(),
                paid: &paid,
                consented,
                paths: &self.engine.paths,
            });
            if lookups.load_missing(|| offers.roots(&server)).await? {
                continue;
            }
            match (verdict, running) {
                (Verdict::Pass(permit), Some((_, mut connection))) => {
                    offers.reserve(&mut connection, permit.class().effect, place);
                    return Ok((permit, server, connection));
                }
                (Verdict::Costs(charge), _) => {
                    let charged = self.engine.store.charge(&snapshot.context.name, request.server, &charge).await;
                    if charged.map_err(unavailable)? {
                        paid.push(charge);
                    }
                }
                (Verdict::Ask(question), _) => {
                    // No other call waits for a person, or for a server's start.
                    let is_write = request.call.method == Method::Tool && question.effect == Effect::Write;
                    let _waiting = is_write.then(|| offers.note_waiting_write(&server, request.call.name));
                    drop(place);
                    deferred.reset();
                    let asked_since = asked_since.get_or_insert_with(Instant::now);
                    consent = Box::pin(self.ask_about_call(request, question, approver, asked_since)).await?;
                    place = offers.get_in_line(request).await;
                }
                // An earlier listing failed, perhaps because the server was busy. List again before refusing.
                (Verdict::Refuse(refusal), Some((_, connection)))
                    if refusal.code == RefusalCode::Unverified && starts == 0 =>
                {
                    offers.mark_stale(&connection);
                }
                (Verdict::Refuse(refusal), _) => return Err(refusal),
                (Verdict::NeedsServer | Verdict::Pass(_), _) if starts == MOST_STARTS => break,
                (Verdict::NeedsServer | Verdict::Pass(_), _) => {
                    starts += 1;
                    drop(place);
                    deferred.reset();
                    Box::pin(offers.start(&server)).await?;
                    place = offers.get_in_line(request).await;
                }
            }
        }
        Err(Refusal::new(
            RefusalCode::Unsettled,
            format!(
                "the server `{}` keeps changing or stopping, so the call could not be checked and was not sent",
                request.server
            ),
        ))
    }

    /// Stores what must be stored before the call leaves. A write's line is on disk by then.
    async fn commit(&self, request: Request<'_>, permit: &Permit, server: &Server) -> Result<(), Refusal> {
        if let Some(renewal) = permit.renewal() {
            self.engine.store.renew(&self.context_name(), request.server, renewal).await.map_err(unavailable)?;
        }
        let event = self.event(request, LoggedVerdict::Allow, permit.grounds().as_str());
        match permit.class().effect {
            Effect::Read => self.engine.log(&event),
            Effect::Write => {
                Box::pin(self.mark_write(server, request.call)).await?;
                Box::pin(self.engine.audit.append_durably(&event)).await.map_err(unavailable)
            }
        }
    }

    /// A refusal goes to the model. Where the user can do something about it, they hear of it too.
    async fn explain_to_user(&self, server: &str, refusal: &Refusal) {
        if refusal.code == RefusalCode::Apart {
            self.advise_on_apart(server).await;
        }
        if let Some(server) = self.engine.catalog().servers.get(server) {
            self.engine.request_review_if_held(server).await;
        }
    }

    /// Says where an authorized call's result will come from, before the call is sent.
    pub async fn provenance_of<'a>(
        &self,
        authorized: &'a Authorized,
        call: Call<'a>,
        has_private_home: bool,
    ) -> Result<Provenance<'a>, Refusal> {
        let Authorized { permit, server, .. } = authorized;
        let provenance = Provenance::of_result(server, call, permit).private_if(has_private_home);
        let is_stored = provenance.may_be_stored() && self.touches_marked(server, call.arguments).await?;
        Ok(if is_stored { provenance.as_stored() } else { provenance })
    }
}
