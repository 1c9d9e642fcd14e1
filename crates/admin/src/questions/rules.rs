//! Offers a narrow rule in place of an answer that the user keeps giving.

use std::cell::OnceCell;
use std::rc::Rc;

use toolweir_engine::Engine;
use toolweir_policy::decide::narrow_rule::NarrowRule;
use toolweir_policy::servers::rule_offers::is_habit;
use toolweir_policy::{Call, Method};
use toolweir_store::queue::{PendingEntry, QueueEntry};
use toolweir_wire::{Digest, Doc};

use super::{Choice, UserReply};
use crate::config::AllowRule;
use crate::{Admin, AdminError};

/// Finds the rules to offer, against the config of one moment. It reads the config only when a call comes that far.
pub struct RuleOffers<'a> {
    admin: &'a Admin,
    engine: OnceCell<Option<Rc<Engine>>>,
}

pub struct OfferedRule {
    /// A reply gives this back, so that only the rule that was shown is added.
    pub id: String,
    pub rule: NarrowRule,
}

impl<'a> RuleOffers<'a> {
    pub fn new(admin: &'a Admin) -> Self {
        Self { admin, engine: OnceCell::new() }
    }

    /// The rule that would have spared the user this question, if they have allowed the same targets often enough.
    pub async fn rule_for(&self, PendingEntry { id, entry, .. }: &PendingEntry) -> Option<OfferedRule> {
        let Admin { places, store } = self.admin;
        let rule = entry.narrow_rule(places)?;
        if !is_habit(store.count_yeses(&rule).await.ok()?) {
            return None;
        }
        let engine = self.engine.get_or_init(|| Engine::open(places.clone(), store.clone()).ok()).as_ref()?;
        let (catalog, arguments) = (engine.catalog(), Doc::parse(entry.arguments.as_str()).ok()?);
        let server = catalog.servers.get(&entry.server)?;
        let call = Call { method: Method::Tool, name: &entry.tool, arguments: arguments.root() };
        let spared = engine.with_facts(server, call, Some(&entry.context), |facts| rule.question_spared(facts)).await;
        // The queue's arguments have their secrets masked. Only the same digest shows that the trial was of the real call.
        let is_real_call = store.was_asked_with(id, spared.ok()??).await.ok()?;
        is_real_call.then(|| OfferedRule { id: Digest::of(&[rule.when.as_bytes()]).short(16), rule })
    }
}

impl Admin {
    pub(super) fn add_offered_rule(&self, entry: &QueueEntry, offered: &OfferedRule) -> Result<(), AdminError> {
        let rule = AllowRule { server: &entry.server, tool: &entry.tool, when: &offered.rule.when, despite: &[] };
        self.add_rules(&[rule])
    }
}

impl OfferedRule {
    /// The answer that takes the offer, to be shown after the question's other choices.
    pub fn choice(&self) -> Choice {
        Choice {
            label: "Allow, and add the rule",
            reply: Some(UserReply::YesAndAddRule(self.id.clone())),
            is_routine: false,
        }
    }
}
