//! Asks the user about the hosts and paths that a server is refused, while its call is running.
//!
//! A connection waits for the answer and then goes on. A sandbox's files are fixed at its start, so a yes to a path
//! means a new start, after which a read is repeated. A write is never repeated, so the paths that it names are asked
//! about before it is sent.

mod asker;
mod shortfall;

use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use toolweir_egress::Hold;
use toolweir_policy::access::{
    AccessAnswer, AccessQuestion, HostVerdict, PathAction, PathOffer, PathTry, TryMoment, is_watched, judge_host,
    locations_in,
};
use toolweir_policy::class::Effect;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::{Call, Facts, Method, Refusal, Verdict, judge};

use crate::session::exchange::Exchange;
use crate::session::router::Router;
use crate::upstream::{AccessWatch, PathTrial, Tries};
pub use asker::Asker;
pub use shortfall::Shortfall;

/// A program that tries several hosts at once is asked about them together.
const GATHERING: Duration = Duration::from_millis(150);

/// Starts or lists a server. After a yes to what it tried meanwhile, the caller finds that it must be started again.
pub async fn start(exchange: &Rc<Exchange>, router: &Rc<Router>, server: &Rc<Server>) -> Result<(), Refusal> {
    let upstream = &router.upstream;
    let asker = Asker { exchange, upstream, server, call: None };
    let watch = asker.watch(Effect::Write);
    let ready = pin!(router.while_serving(exchange, upstream.ready(exchange.peer())));
    let outcome = asker.while_holding(&watch, ready).await;
    upstream.receive_reports();
    let tries = watch.finish();
    // It may have given up on the host, and would not try again.
    if tries.has_gained {
        upstream.restart();
        return Ok(());
    }
    let shortfall = asker.settle(tries, if outcome.is_ok() { TryMoment::Start } else { TryMoment::FailedStart }).await;
    match outcome {
        _ if shortfall.is_mended() => Ok(()),
        Ok(()) => {
            shortfall.hosts().for_each(|host| upstream.access.note_host(host));
            upstream.access.missed_at_start.borrow_mut().extend(shortfall.offers().cloned());
            upstream.access.unoffered_at_start.borrow_mut().extend(shortfall.missed);
            Ok(())
        }
        Err(failure) => Err(Refusal { text: shortfall.explain(exchange, server, &failure.text).await?, ..failure }),
    }
}

/// The paths that a write names and its server is not granted, unless the call will be refused anyway.
pub async fn lacking_for_write(asker: &Asker<'_>, call: Call<'_>) -> Vec<PathOffer> {
    let Asker { exchange, upstream, server, .. } = *asker;
    let in_call = locations_in(call.arguments, true);
    let tries = in_call.iter().map(|path| PathTry { path: path.clone(), action: PathAction::Write }).collect();
    let mut offers = asker.trial(TryMoment::BeforeWrite, in_call).judge(tries).await.offers;
    offers.retain(|offer| !upstream.access.is_declined(&offer.describe()));
    let will_be_refused = async || {
        let context = exchange.caller().context().await?;
        let is_refused = |facts: &Facts<'_>| matches!(judge(facts), Verdict::Refuse(_));
        exchange.engine().with_facts(server, call, Some(&context.name), is_refused).await
    };
    if offers.is_empty() || will_be_refused().await != Ok(false) { Vec::new() } else { offers }
}

/// Whether a call is a write whose paths can be asked about before it is sent.
pub fn asks_before_write(exchange: &Exchange, server: &Server, call: Call<'_>) -> bool {
    call.method == Method::Tool
        && server.status == ReviewStatus::Approved
        && server.tool(call.name).is_some_and(|tool| tool.class.effect == Effect::Write)
        && has_time_to_ask(exchange)
        && is_watched(&server.settings)
}

fn has_time_to_ask(exchange: &Exchange) -> bool {
    exchange.engine().catalog().config.approval.wait > 0
}

impl<'a> Asker<'a> {
    /// Before the server is sent something. A write's connections wait where they cannot time out.
    pub fn watch(&self, effect: Effect) -> AccessWatch<'a> {
        let hold = if effect == Effect::Write { Hold::InConnect } else { Hold::AfterConnect };
        self.upstream.access.watch(self.may_hold().then_some(hold))
    }

    /// Runs `work`, which is the call or the start, and meanwhile has each connection that waits allowed or refused.
    pub async fn while_holding<T>(&self, watch: &AccessWatch<'_>, mut work: Pin<&mut impl Future<Output = T>>) -> T {
        loop {
            tokio::select! {
                biased;
                outcome = &mut work => return outcome,
                () = watch.has_held() => {}
            }
            if let Some(outcome) = Box::pin(self.ask_about_held(work.as_mut())).await {
                return outcome;
            } else if !self.may_hold() {
                watch.stop_holding();
            }
        }
    }

    /// Returns the outcome of `work`, if that has ended without waiting for a yes.
    async fn ask_about_held<T>(&self, work: Pin<&mut impl Future<Output = T>>) -> Option<T> {
        let access = &self.upstream.access;
        let moment = if self.call.is_some() { TryMoment::Call } else { TryMoment::Start };
        let keep_those_to_ask_about = || {
            let is_asked = |host: &String| {
                self.may_hold() && self.judge_host(host, moment) == HostVerdict::Ask && !access.is_declined(host)
            };
            let (asked, refused): (Vec<_>, Vec<_>) = access.held().into_iter().partition(is_asked);
            refused.iter().for_each(|host| access.release(host, false));
            AccessQuestion::about_hosts(&asked)
        };
        keep_those_to_ask_about()?;
        tokio::time::sleep(GATHERING).await;
        let question = keep_those_to_ask_about()?;
        let is_allowed = self.ask(&question).await == AccessAnswer::Allowed && self.label_as_granted().await.is_ok();
        let hosts = question.items();
        if is_allowed {
            hosts.iter().for_each(|host| access.gain(host));
        }
        let outcome = if is_allowed { work.now_or_never() } else { None };
        if outcome.is_some() {
            access.note_giving_up();
        }
        // What the server sent for a call that has ended must not take effect afterwards.
        hosts.iter().for_each(|host| access.release(host, is_allowed && outcome.is_none()));
        outcome
    }

    pub fn has_anything_to_settle(&self, tries: &Tries) -> bool {
        let access = &self.upstream.access;
        let had_all = access.missed_at_start.borrow().is_empty() && access.unoffered_at_start.borrow().is_empty();
        !(tries.hosts.is_empty() && tries.paths.is_empty() && had_all)
    }

    /// Asks about all that the server has had to do without, once it has answered or failed.
    pub async fn settle(&self, Tries { hosts, paths, .. }: Tries, moment: TryMoment) -> Shortfall {
        let (access, mut shortfall) = (&self.upstream.access, Shortfall::default());
        let in_call = self.call.map(|call| locations_in(call.arguments, false)).unwrap_or_default();
        let findings = self.trial(moment, in_call).judge(paths.into_iter().collect()).await;
        let mut offers = findings.offers;
        let at_start = if self.call.is_some() { access.missed_at_start.borrow().clone() } else { Vec::new() };
        offers.extend(at_start.into_iter().filter(|offer| !offers.contains(offer)).collect::<Vec<_>>());
        self.ask_about_paths(offers, &mut shortfall).await;
        (shortfall.missed, shortfall.probed) = (findings.missed, findings.probed);
        if self.call.is_some() {
            let at_start = access.unoffered_at_start.borrow();
            shortfall.missed.retain(|path| !at_start.contains(path));
            shortfall.missed.extend(at_start.iter().cloned());
        }

        let mut asked = Vec::new();
        for host in hosts {
            match self.judge_host(&host, moment) {
                HostVerdict::Quiet => {}
                HostVerdict::Tell => shortfall.add_hosts([host], AccessAnswer::Unasked),
                HostVerdict::Ask if access.has_gained(&host) => shortfall.add_hosts([host], AccessAnswer::Allowed),
                HostVerdict::Ask if access.is_declined(&host) => shortfall.add_hosts([host], AccessAnswer::Declined),
                HostVerdict::Ask => asked.push(host),
            }
        }
        if let Some(question) = AccessQuestion::about_hosts(&asked) {
            let (shown, answer) = (question.items(), self.ask(&question).await);
            asked.retain(|host| !shown.contains(host));
            shortfall.add_hosts(shown, answer);
            shortfall.add_hosts(asked, AccessAnswer::Unasked);
        }
        shortfall
    }

    pub async fn ask_about_paths(&self, offers: Vec<PathOffer>, shortfall: &mut Shortfall) {
        let is_declined = |offer: &PathOffer| self.upstream.access.is_declined(&offer.describe());
        let (declined, mut open): (Vec<_>, Vec<_>) = offers.into_iter().partition(is_declined);
        shortfall.add_offers(declined, AccessAnswer::Declined);
        for question in AccessQuestion::about_paths(&open) {
            let answer = self.ask(&question).await;
            let shown = question.items();
            shortfall.add_offers(open.extract_if(.., |offer| shown.contains(&offer.describe())), answer);
        }
        shortfall.add_offers(open, AccessAnswer::Unasked);
    }

    fn judge_host(&self, host: &str, moment: TryMoment) -> HostVerdict {
        let arguments = self.call.map_or("", |Call { arguments, .. }| arguments.raw());
        judge_host(host, self.server, moment, arguments)
    }

    fn trial(&self, moment: TryMoment, in_call: Vec<String>) -> PathTrial<'a> {
        let (places, roots) = (&self.exchange.engine().places, self.upstream.roots().unwrap_or_default());
        PathTrial { places, server: self.server, roots, moment, in_call }
    }
}
