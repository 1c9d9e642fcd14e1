//! What a server had to do without during one call, and the words for that.

use toolweir_policy::access::{AccessAnswer, PathOffer};
use toolweir_policy::decide::provenance::Provenance;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Refusal, RefusalCode};
use toolweir_wire::{Doc, array, quote};

use crate::session::exchange::Exchange;
use crate::upstream::files::shown;

/// The most hosts or paths that one sentence spells out.
const SHOWN: usize = 4;

const ANSWERS: [AccessAnswer; 4] =
    [AccessAnswer::Allowed, AccessAnswer::Unanswered, AccessAnswer::Declined, AccessAnswer::Unasked];

#[derive(Default)]
pub struct Shortfall {
    hosts: Vec<(String, AccessAnswer)>,
    offers: Vec<(PathOffer, AccessAnswer)>,
    /// As in [`PathFindings`](toolweir_policy::access::PathFindings).
    pub(super) missed: Vec<String>,
    pub(super) probed: Vec<String>,
}

impl Shortfall {
    pub(super) fn add_hosts(&mut self, hosts: impl IntoIterator<Item = String>, answer: AccessAnswer) {
        self.hosts.extend(hosts.into_iter().map(|host| (host, answer)));
    }

    pub(super) fn add_offers(&mut self, offers: impl IntoIterator<Item = PathOffer>, answer: AccessAnswer) {
        self.offers.extend(offers.into_iter().map(|offer| (offer, answer)));
    }

    pub(super) fn hosts(&self) -> impl Iterator<Item = &String> {
        self.hosts.iter().map(|(host, _)| host)
    }

    pub(super) fn offers(&self) -> impl Iterator<Item = &PathOffer> {
        self.offers.iter().map(|(offer, _)| offer)
    }

    /// Whether the user has since allowed some of it, so that another try would go further.
    pub fn is_mended(&self) -> bool {
        let mut answers = self.hosts.iter().map(|(_, answer)| answer).chain(self.offers.iter().map(|(_, it)| it));
        answers.any(|answer| *answer == AccessAnswer::Allowed)
    }

    pub fn code(&self) -> RefusalCode {
        if self.has_offers() { RefusalCode::Path } else { RefusalCode::Host }
    }

    /// Whether it names the paths that the server lacked.
    pub fn has_offers(&self) -> bool {
        !self.offers.is_empty()
    }

    /// Logs it, and returns a refusal for each thing that the model should hear. `has_failed` adds the server's guesses.
    pub async fn report(
        &self,
        exchange: &Exchange,
        server: &Server,
        has_failed: bool,
    ) -> Result<Vec<Refusal>, Refusal> {
        let (caller, mut refusals) = (exchange.caller(), Vec::new());
        for (code, verb, names, sequel) in self.groups(has_failed).filter(|(_, _, names, _)| !names.is_empty()) {
            let named = &names[..names.len().min(SHOWN)];
            // A server chooses these. They are masked and quoted below, so only the labels and the findings are needed.
            let text = Doc::parse(array(named.iter().map(|name| quote(name)))).expect("quoted texts are JSON");
            let returns = exchange.returns_so_far();
            let tool = exchange.forwarded.borrow().as_ref().map(|it| it.tool.clone()).unwrap_or_default();
            drop(caller.inspect(Provenance::of_message(server, &tool, returns), text.root()).await?);

            let list = named.iter().map(|name| shown(name)).collect::<Vec<_>>().join(", ");
            let more = if names.len() > SHOWN { " and more" } else { "" };
            let text = format!(
                "the server was kept from {verb}{list}{more}, so its answer may be incomplete or wrong. {sequel}"
            );
            let refusal = Refusal::new(code, caller.mask(&server.name, &text));
            caller.log_refused_access(&server.name, &named.join(", "), &refusal);
            refusals.push(refusal);
        }
        Ok(refusals)
    }

    /// Adds it to the text of a failed start.
    pub(super) async fn explain(&self, exchange: &Exchange, server: &Server, failure: &str) -> Result<String, Refusal> {
        let refusals = self.report(exchange, server, false).await?;
        Ok(refusals.iter().fold(failure.into(), |text, refusal| format!("{text}. As it started, {}", refusal.text)))
    }

    fn groups(&self, has_failed: bool) -> impl Iterator<Item = (RefusalCode, &'static str, Vec<&str>, String)> {
        let by_answer = ANSWERS.into_iter().flat_map(|answer| {
            let hosts = self.hosts.iter().filter(|(_, own)| *own == answer).map(|(host, _)| host.as_str()).collect();
            let paths = |is_write| {
                let offers = self.offers.iter().filter(|(offer, own)| (offer.is_write, *own) == (is_write, answer));
                offers.map(|(offer, _)| offer.path.as_str()).collect()
            };
            [
                (RefusalCode::Host, "reaching ", hosts, sequel(answer, "net")),
                (RefusalCode::Path, "reading ", paths(false), sequel(answer, "read")),
                (RefusalCode::Path, "changing ", paths(true), sequel(answer, "write")),
            ]
        });
        // No word on how to allow these, or a server could have the user advised to grant it their keys.
        let is_unexplained = has_failed && self.hosts.is_empty() && self.offers.is_empty();
        let others = self.missed.iter().chain(self.probed.iter().filter(|_| is_unexplained)).map(String::as_str);
        by_answer.chain([(RefusalCode::Path, "", others.collect(), "That lies outside its sandbox".into())])
    }
}

fn sequel(answer: AccessAnswer, key: &str) -> String {
    match answer {
        AccessAnswer::Allowed => {
            "The user has now allowed that. Check what this call has done, and repeat it if need be".into()
        }
        AccessAnswer::Unanswered => {
            "Tell the user that a question about it waits in `toolweir pending`, and repeat the call once they have allowed it".into()
        }
        AccessAnswer::Declined => {
            format!("The user declined that, so do not try it another way. They can still add it to the server's `sandbox.{key}`")
        }
        AccessAnswer::Unasked => format!("The user can allow that by adding it to the server's `sandbox.{key}`"),
    }
}
