//! The flow table: whether a call may go where it goes, given what the model has read.

use std::collections::BTreeSet;

use toolweir_inspect::addresses;
use toolweir_wire::Json;

use crate::class::{Class, Effect, Reach};
use crate::config::{Glob, Rule};
use crate::decide::context::{Charge, Renewal, StandingGrant};
use crate::decide::outbound::{Destination, OutboundData};
use crate::hosts::is_host;
use crate::prose::list;
use crate::servers::catalog::Tool;
use crate::{Facts, Method, Refusal};

pub enum Flow {
    Pass(&'static str),
    /// It passes once this has been paid.
    Costs(Charge, &'static str),
    Ask(QuestionDraft),
}

/// Why the user is asked.
#[derive(Debug, Default)]
pub struct QuestionDraft {
    /// The first is the one to show where there is room for only one.
    pub sentences: Vec<String>,
    /// What a yes is a yes to, beyond the call itself. If this changes, the question is a new one.
    pub stakes: String,
    pub rememberable: Vec<StandingGrant>,
    pub renewal: Option<Renewal>,
    /// In a context that had read nothing, the call would run.
    pub is_due_to_context: bool,
}

/// One call, once its class is known.
pub struct ClassifiedCall<'a> {
    pub facts: &'a Facts<'a>,
    pub tool: Option<&'a Tool>,
    pub class: Class,
    pub arguments: Json<'a>,
    pub outbound: OutboundData,
    /// The `allow` rules whose conditions hold.
    pub allows: Vec<&'a Rule>,
    pub is_asked_by_rule: bool,
}

impl ClassifiedCall<'_> {
    pub fn flow(&self) -> Result<Flow, Refusal> {
        let (context, is_write) = (self.facts.context, self.class.effect == Effect::Write);
        let is_compelled = self.is_asked_by_rule || self.outbound.secret.is_some() || self.may_quote_unseen();
        if !is_compelled && self.allows.iter().any(|rule| self.lapse(rule).is_none()) {
            return Ok(Flow::Pass("rule"));
        }
        let (sources, mut concern) = (self.new_sources(), QuestionDraft::default());
        let may_pass = !is_write && !is_compelled && self.outbound.quoted.is_empty();
        let stands = may_pass && !context.is_suspended;
        let unaccepted = || sources.iter().filter(|source| !self.accepts(source)).cloned().collect::<BTreeSet<_>>();
        match self.class.reach {
            _ if sources.is_empty() && may_pass => return Ok(Flow::Pass("read")),
            _ if sources.is_empty() || is_write => {}
            Reach::Anywhere => {
                let destination = Destination::of(self.arguments, self.tool);
                // A service that visits an address for the model gets the arguments too.
                let mut new_to_service = if self.goes_through_service() { unaccepted() } else { BTreeSet::new() };
                new_to_service.remove(&self.facts.server.name);
                let stands = stands && new_to_service.is_empty();
                let is_known = !destination.addresses.is_empty() && !destination.is_unclear;
                if stands && is_known && destination.addresses.iter().all(|(_, host)| self.accepts_host(host)) {
                    return Ok(Flow::Pass("allowed-host"));
                }
                let has_visit = context.visits_left > 0 || self.facts.paid.contains(&Charge::Visit);
                if stands
                    && is_known
                    && has_visit
                    && !destination.has_more
                    && destination.addresses.len() == 1
                    && self.facts.lookups.is_given(addresses::plain(&destination.addresses[0].0))?
                {
                    return Ok(Flow::Costs(Charge::Visit, "given-address"));
                }
                concern.rememberable = destination
                    .addresses
                    .into_iter()
                    .map(|(_, host)| StandingGrant::Host(host))
                    .chain(new_to_service.into_iter().map(StandingGrant::Accepts))
                    .filter(|_| is_known)
                    .collect();
                concern.renewal = Some(Renewal::Visits);
            }
            _ => {
                let unaccepted = unaccepted();
                let charge = Charge::Bytes(self.arguments.raw().len().max(32).try_into().unwrap_or(u32::MAX));
                let allowance = context
                    .allowances
                    .get(&self.facts.server.name)
                    .filter(|allowance| unaccepted.is_subset(&allowance.sources));
                if stands && unaccepted.is_empty() {
                    return Ok(Flow::Pass("accepts"));
                } else if stands
                    && allowance.is_some_and(|allowance| {
                        matches!(charge, Charge::Bytes(bytes) if bytes <= allowance.bytes)
                            || self.facts.paid.contains(&charge)
                    })
                {
                    return Ok(Flow::Costs(charge, "allowance"));
                }
                concern.rememberable = unaccepted.into_iter().map(StandingGrant::Accepts).collect();
                concern.renewal = Some(Renewal::Allowance(sources.clone()));
            }
        }
        concern.stakes =
            format!("{:?}", (&sources, &self.outbound, self.class.effect, self.class.reach, context.is_suspended));
        concern.sentences = self.sentences(&sources);
        concern.is_due_to_context =
            (!is_write || !self.allows.is_empty()) && !self.is_asked_by_rule && self.outbound.secret.is_none();
        Ok(Flow::Ask(concern))
    }

    /// The servers whose private data would be new to where this call goes.
    fn new_sources(&self) -> BTreeSet<String> {
        let Facts { server, call, context, consented, .. } = *self.facts;
        let is_new = |source: &&String| match self.class.reach {
            // A list has no arguments, and a question comes from the server.
            _ if matches!(call.method, Method::ListResources | Method::Elicit) || consented.contains(source) => false,
            Reach::None => false,
            Reach::Service => **source != server.name,
            Reach::Anywhere => true,
        };
        context.private.iter().filter(is_new).cloned().collect()
    }

    /// Whether the call reaches anywhere only by an address in its arguments.
    fn goes_through_service(&self) -> bool {
        self.tool.map_or_else(|| self.facts.server.widest(), |tool| tool.class).reach == Reach::Service
    }

    /// Whether the arguments could repeat private text whose fingerprints are gone.
    fn may_quote_unseen(&self) -> bool {
        self.facts.context.has_lost_fingerprints && self.outbound.has_long_text && !self.new_sources().is_empty()
    }

    fn accepts(&self, source: &str) -> bool {
        let server = self.facts.server;
        names(&server.settings.accepts, source)
            || self.facts.context.remembers(&server.name, &StandingGrant::Accepts(source.into()))
    }

    fn accepts_host(&self, host: &str) -> bool {
        let server = self.facts.server;
        server.config.context.hosts.iter().any(|pattern| is_host(host, pattern))
            || self.facts.context.remembers(&server.name, &StandingGrant::Host(host.into()))
    }

    /// Why an `allow` rule does not cover this call, if it does not.
    fn lapse(&self, rule: &Rule) -> Option<String> {
        let Facts { server, call, context, .. } = *self.facts;
        let is_own = |(source, tool): &&(String, String)| *source == server.name && tool == call.subject();
        let stranger = context.untrusted.iter().find(|label| !is_own(label) && !names(&rule.despite, &label.0));
        let uncarried = self.outbound.quoted.iter().find(|source| !names(&rule.carries, source));
        match (stranger, uncarried) {
            _ if context.is_suspended => Some(String::new()),
            (Some((source, _)), _) => {
                Some(format!("Your rule would allow it, but its `despite` does not name {source}."))
            }
            (_, Some(source)) => Some(format!("Your rule would allow it, but its `carries` does not name {source}.")),
            _ => None,
        }
    }

    fn sentences(&self, sources: &BTreeSet<String>) -> Vec<String> {
        let Facts { server, call, context, .. } = *self.facts;
        let (name, is_write) = (&server.name, self.class.effect == Effect::Write);
        let held = [("private data", list(&context.private)), ("untrusted text", list(context.untrusted_servers()))];
        let held: Vec<_> = held
            .iter()
            .filter(|(_, servers)| !servers.is_empty())
            .map(|(kind, servers)| format!("{kind} from {servers}"))
            .collect();
        let read = self.tool.filter(|tool| is_write && tool.class.effect == Effect::Read);
        let scheme = read.and_then(|tool| tool.addressing.other_scheme(&server.settings, self.arguments));
        let sentences = [
            self.outbound.secret.map(|kind| format!("It would give {name} a secret ({kind}).")),
            (!self.outbound.quoted.is_empty()).then(|| {
                format!("It would give {name} private text, word for word from {}.", list(&self.outbound.quoted))
            }),
            self.may_quote_unseen()
                .then(|| "It could repeat private text that was read too long ago to be recognised.".into()),
            context.is_suspended.then(|| "The model has read what looks like an injected instruction.".into()),
            scheme.map(|scheme| format!("This call would open a `{scheme}:` address, which is not a web page.")),
            (call.method == Method::Sample)
                .then(|| format!("{name} wants your model to answer a prompt that it wrote.")),
            (!is_write && !sources.is_empty())
                .then(|| format!("{name} would receive this, after {} gave the model private data.", list(sources))),
            (!is_write && !sources.is_empty() && self.class.reach == Reach::Anywhere)
                .then(|| "It can pass it on to any address.".into()),
            (is_write && !held.is_empty()).then(|| format!("The model has read {}.", held.join(", and "))),
            self.is_asked_by_rule.then(|| "One of your rules asks about this call.".into()),
            (is_write && call.method == Method::Tool).then(|| PLAIN_WRITE.into()),
            self.allows
                .iter()
                .find_map(|rule| self.lapse(rule))
                .filter(|lapse| !lapse.is_empty() && !self.is_asked_by_rule),
        ];
        sentences.into_iter().flatten().collect()
    }
}

/// The reason for a write about which there is nothing more to say.
pub const PLAIN_WRITE: &str = "This call can change, send or run something.";

fn names(globs: &[Glob], server: &str) -> bool {
    globs.iter().any(|glob| glob.matches(server))
}
