//! The flow table: whether a call may go where it goes, given what the model has read.
//!
//! | Call | No private data is new to its destination | Some is |
//! |---|---|---|
//! | A read that reaches nothing | runs | runs |
//! | A read that reaches its own service | runs | asks, unless the server `accepts` that source |
//! | A read that reaches anywhere | runs | asks, unless the host is allowed or the address was given |
//! | A write | asks | asks, and says what could leave |
//!
//! [`ClassifiedCall::decide_flow`] picks the row, and each row is one function. Two things come before the table. Some calls
//! always ask, such as one that holds a secret. Any other call runs if an `allow` rule covers it.

use std::collections::BTreeSet;

use serde_json::json;
use toolweir_inspect::addresses;
use toolweir_wire::{Digest, Json};

use super::context::{Charge, Renewal};
use super::outbound::{Destination, OutboundData};
use super::reason::Reason;
use super::verdict::Grounds;
use crate::class::{Class, Effect, Reach};
use crate::config::{Glob, Rule};
use crate::hosts::is_host;
use crate::servers::StandingGrant;
use crate::servers::catalog::Tool;
use crate::{Facts, Method, Refusal};

/// The least that one read takes from an allowance, since the mere fact of a call tells the service something.
const LEAST_CHARGED_BYTES: usize = 32;

/// What the flow table says of one call.
pub enum Flow {
    Pass(Grounds),
    /// The call passes once this has been paid.
    Costs(Charge, Grounds),
    Ask(QuestionDraft),
}

/// A question that is not yet bound to the exact call.
#[derive(Debug, Default)]
pub struct QuestionDraft {
    /// The gravest comes first.
    pub reasons: Vec<Reason>,
    /// Digests of what a yes agrees to, beyond the call itself. If one changes, the question is a new one.
    pub stakes: Vec<Digest>,
    /// What the user may ask Toolweir to remember with a yes.
    pub rememberable: Vec<StandingGrant>,
    /// What a yes lets later calls do.
    pub renewal: Option<Renewal>,
    /// The call would run unasked if the model had read nothing.
    pub is_due_to_context: bool,
}

/// One call, once its class, its rules and what its arguments carry are known.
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
    pub fn decide_flow(&self) -> Result<Flow, Refusal> {
        if self.is_covered_by_rule() {
            return Ok(Flow::Pass(Grounds::Rule));
        }
        Ok(match (self.class.effect, self.class.reach) {
            (Effect::Read, Reach::None) => self.read_that_reaches_nothing(),
            (Effect::Read, Reach::Service) => self.read_that_reaches_its_service(),
            (Effect::Read, Reach::Anywhere) => self.read_that_reaches_anywhere()?,
            (Effect::Write, _) => self.write(),
        })
    }

    /// Row 1. Nothing can leave, so it does not matter what the model has read.
    fn read_that_reaches_nothing(&self) -> Flow {
        self.read_with_nothing_new()
    }

    /// Row 2. Private data from other servers may follow only if this one `accepts` it, or a recent yes left an allowance.
    fn read_that_reaches_its_service(&self) -> Flow {
        let sources = self.new_sources();
        if sources.is_empty() {
            return self.read_with_nothing_new();
        }
        let unaccepted = self.unaccepted(&sources);
        if self.may_use_standing_grants() {
            if unaccepted.is_empty() {
                return Flow::Pass(Grounds::Accepts);
            }
            if let Some(charge) = self.charge_to_allowance(&unaccepted) {
                return Flow::Costs(charge, Grounds::Allowance);
            }
        }
        let mut draft = self.draft_question();
        if !unaccepted.is_empty() {
            draft.reasons.push(Reason::YesLeavesAllowance { to: self.facts.server.name.clone() });
        }
        Flow::Ask(QuestionDraft {
            rememberable: unaccepted.into_iter().map(StandingGrant::Accepts).collect(),
            renewal: Some(Renewal::Allowance(sources)),
            ..draft
        })
    }

    /// Row 3. After private data, a read may go only to an allowed host, or to an address that the model did not make up.
    fn read_that_reaches_anywhere(&self) -> Result<Flow, Refusal> {
        let sources = self.new_sources();
        if sources.is_empty() {
            return Ok(self.read_with_nothing_new());
        }
        let destination = Destination::of(self.arguments, self.tool);
        // A service that visits an address for the model gets the arguments too, so it must accept their sources.
        let mut new_to_service = if self.goes_through_service() { self.unaccepted(&sources) } else { BTreeSet::new() };
        new_to_service.remove(&self.facts.server.name);
        if self.may_use_standing_grants() && destination.is_known() && new_to_service.is_empty() {
            if destination.addresses.iter().all(|(_, host)| self.is_allowed_host(host)) {
                return Ok(Flow::Pass(Grounds::AllowedHost));
            }
            if self.is_visit_to_given_address(&destination)? {
                return Ok(Flow::Costs(Charge::Visit, Grounds::GivenAddress));
            }
        }
        let mut rememberable = Vec::new();
        if destination.is_known() {
            rememberable.extend(destination.addresses.into_iter().map(|(_, host)| StandingGrant::Host(host)));
            rememberable.extend(new_to_service.into_iter().map(StandingGrant::Accepts));
        }
        Ok(Flow::Ask(QuestionDraft { rememberable, renewal: Some(Renewal::Visits), ..self.draft_question() }))
    }

    /// Row 4. A write always asks, and a yes holds for that call alone.
    fn write(&self) -> Flow {
        Flow::Ask(self.draft_question())
    }

    /// The table's left column for every read: it runs, unless its own arguments or a rule call for a question.
    fn read_with_nothing_new(&self) -> Flow {
        if self.read_must_ask() { Flow::Ask(self.draft_question()) } else { Flow::Pass(Grounds::Read) }
    }

    /// Whether the call asks whatever an `allow` rule says.
    fn always_asks(&self) -> bool {
        self.is_asked_by_rule || self.outbound.secret.is_some() || self.may_quote_forgotten_text()
    }

    /// Whether a read asks in any row of the table. Only a rule's `carries` lets a quotation through.
    fn read_must_ask(&self) -> bool {
        self.always_asks() || !self.outbound.quoted.is_empty()
    }

    /// Whether `accepts`, allowed hosts, allowances and given addresses count. A likely injection suspends them all.
    fn may_use_standing_grants(&self) -> bool {
        !self.read_must_ask() && !self.facts.context.is_suspended
    }

    fn is_covered_by_rule(&self) -> bool {
        !self.always_asks()
            && !self.facts.context.is_suspended
            && self.allows.iter().any(|rule| self.gap_in(rule).is_none())
    }

    /// What the model has read, or the call quotes, that an `allow` rule does not provide for.
    fn gap_in(&self, rule: &Rule) -> Option<Reason> {
        let Facts { server, call, context, .. } = *self.facts;
        // A tool's own results do not count against its rule, or no rule would outlast its first call.
        let is_own = |(source, tool): &&(String, String)| *source == server.name && tool == call.subject();
        let stranger = context.untrusted.iter().find(|label| !is_own(label) && !any_matches(&rule.despite, &label.0));
        if let Some((source, _)) = stranger {
            return Some(Reason::RuleLacksDespite { source: source.clone() });
        }
        let source = self.outbound.quoted.iter().find(|source| !any_matches(&rule.carries, source))?;
        Some(Reason::RuleLacksCarries { source: source.clone() })
    }

    /// The servers whose private data would be new to where this call goes.
    fn new_sources(&self) -> BTreeSet<String> {
        let Facts { server, call, context, consented, .. } = *self.facts;
        // A list has no arguments, and a server's question to the user carries nothing of the model's.
        if matches!(call.method, Method::ListResources | Method::Elicit) {
            return BTreeSet::new();
        }
        let is_new = |source: &String| match self.class.reach {
            Reach::None => false,
            Reach::Service => *source != server.name,
            Reach::Anywhere => true,
        };
        context.private.iter().filter(|source| is_new(source) && !consented.contains(source)).cloned().collect()
    }

    /// Those of `sources` that neither the server's `accepts` nor a remembered yes covers.
    fn unaccepted(&self, sources: &BTreeSet<String>) -> BTreeSet<String> {
        let Facts { server, context, .. } = *self.facts;
        let is_accepted = |source: &String| {
            any_matches(&server.settings.accepts, source)
                || context.remembers(&server.name, &StandingGrant::Accepts(source.clone()))
        };
        sources.iter().filter(|source| !is_accepted(source)).cloned().collect()
    }

    /// What the call takes from the server's allowance, if that covers `sources` and has room for the arguments.
    fn charge_to_allowance(&self, sources: &BTreeSet<String>) -> Option<Charge> {
        let allowance = self.facts.context.allowances.get(&self.facts.server.name)?;
        let bytes = self.arguments.raw().len().max(LEAST_CHARGED_BYTES).try_into().unwrap_or(u32::MAX);
        let has_room = bytes <= allowance.bytes || self.facts.paid.contains(&Charge::Bytes(bytes));
        (sources.is_subset(&allowance.sources) && has_room).then_some(Charge::Bytes(bytes))
    }

    fn is_allowed_host(&self, host: &str) -> bool {
        let Facts { server, context, .. } = *self.facts;
        server.config.context.hosts.iter().any(|pattern| is_host(host, pattern))
            || context.remembers(&server.name, &StandingGrant::Host(host.into()))
    }

    /// Whether the call holds one address that the model was given and nothing of the model's own, and a visit is left.
    fn is_visit_to_given_address(&self, destination: &Destination) -> Result<bool, Refusal> {
        let Facts { context, paid, lookups, .. } = *self.facts;
        let [(address, _)] = destination.addresses.as_slice() else { return Ok(false) };
        let has_visit = context.visits_left > 0 || paid.contains(&Charge::Visit);
        Ok(has_visit && !destination.has_own_writing && lookups.is_given(addresses::plain(address))?)
    }

    /// Whether the tool belongs to a service, and reaches further only through an address in its arguments.
    fn goes_through_service(&self) -> bool {
        self.tool.map_or_else(|| self.facts.server.widest(), |tool| tool.class).reach == Reach::Service
    }

    /// Whether the arguments could repeat private text whose fingerprints have been deleted.
    fn may_quote_forgotten_text(&self) -> bool {
        self.facts.context.has_lost_fingerprints && self.outbound.has_long_text && !self.new_sources().is_empty()
    }

    /// The question for this call, with nothing to remember or renew.
    fn draft_question(&self) -> QuestionDraft {
        let sources = self.new_sources();
        let could_run = self.class.effect == Effect::Read || !self.allows.is_empty();
        QuestionDraft {
            stakes: vec![self.stakes(&sources)],
            reasons: self.reasons(sources),
            rememberable: Vec::new(),
            renewal: None,
            is_due_to_context: could_run && !self.is_asked_by_rule && self.outbound.secret.is_none(),
        }
    }

    /// The digest of what the call risks. It is written out as data, so that neither a new name in the code nor new words
    /// in a question change it: gateways of two versions can share one queue.
    fn stakes(&self, sources: &BTreeSet<String>) -> Digest {
        let OutboundData { secret, quoted, has_long_text } = &self.outbound;
        let (Class { effect, reach, .. }, is_suspended) = (self.class, self.facts.context.is_suspended);
        let stakes = json!([sources, secret, quoted, has_long_text, effect, reach, is_suspended]);
        Digest::of(&[stakes.to_string().as_bytes()])
    }

    fn reasons(&self, sources: BTreeSet<String>) -> Vec<Reason> {
        let Facts { server, call, context, .. } = *self.facts;
        let (to, reach, is_write) = (|| server.name.clone(), self.class.reach, self.class.effect == Effect::Write);
        let mut reasons = Vec::new();
        if let Some(kind) = self.outbound.secret {
            reasons.push(Reason::SendsSecret { kind, to: to() });
        }
        if !self.outbound.quoted.is_empty() {
            reasons.push(Reason::QuotesPrivateText { from: self.outbound.quoted.clone(), to: to() });
        }
        if self.may_quote_forgotten_text() {
            reasons.push(Reason::MayQuoteForgottenText);
        }
        if context.is_suspended {
            reasons.push(Reason::FollowsInjection);
        }
        if let Some(tool) = self.tool.filter(|tool| is_write && tool.class.effect == Effect::Read) {
            let scheme = tool.addressing.other_scheme(&server.settings, self.arguments);
            reasons.extend(scheme.map(|scheme| Reason::OpensOtherScheme { scheme }));
            let argument = tool.argument_check.writing_argument(self.arguments);
            reasons.extend(argument.map(|it| Reason::ArgumentWrites { name: it.name.clone(), with: it.writes_with }));
        }
        if call.method == Method::Sample {
            reasons.push(Reason::AsksForSampling { server: to() });
        }
        if is_write && !(context.private.is_empty() && context.untrusted.is_empty()) {
            let untrusted = context.untrusted_servers().into_iter().cloned().collect();
            reasons.push(Reason::WriteFollowsReading { private: context.private.clone(), untrusted });
        }
        if !sources.is_empty() {
            reasons.push(match self.class.effect {
                Effect::Read => Reason::ReadCouldLeak { from: sources, to: to(), reach },
                Effect::Write => Reason::WriteCouldLeak { to: to(), reach },
            });
        }
        if self.is_asked_by_rule {
            reasons.push(Reason::AskedByRule);
        }
        if is_write && call.method == Method::Tool {
            reasons.push(Reason::Writes);
        }
        // To close a rule's gap would not help while an `ask` rule or an injection also stands in the way.
        if !self.is_asked_by_rule && !context.is_suspended {
            reasons.extend(self.allows.iter().find_map(|rule| self.gap_in(rule)));
        }
        reasons
    }
}

fn any_matches(globs: &[Glob], server: &str) -> bool {
    globs.iter().any(|glob| glob.matches(server))
}
