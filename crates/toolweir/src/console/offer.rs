//! Turns an answer that the user keeps giving into a narrow rule.

use std::cell::OnceCell;
use std::rc::Rc;

use anyhow::Result;
use toolweir_engine::Engine;
use toolweir_policy::decide::narrow_rule::NarrowRule;
use toolweir_store::audit::{Durability, Event, Writer};
use toolweir_store::queue::{Entry, Pending};
use toolweir_store::{Places, State};
use toolweir_wire::Doc;

use crate::activity::explain;
use crate::edit;

const REPEATS: u32 = 2;

/// Decides on offers against the config of one moment, which it reads only when a call comes that far.
pub struct Offers<'a> {
    places: &'a Places,
    state: &'a State,
    engine: OnceCell<Option<Rc<Engine>>>,
}

impl<'a> Offers<'a> {
    pub fn new(places: &'a Places, state: &'a State) -> Self {
        Self { places, state, engine: OnceCell::new() }
    }

    /// A rule is offered if the user has allowed the same targets twice, and this call would pass with it.
    pub fn rule_for(&self, Pending { id, entry, .. }: &Pending) -> Option<NarrowRule> {
        let rule = entry.narrow_rule(self.places)?;
        if self.state.yeses_for(&rule).ok()? < REPEATS {
            return None;
        }
        let engine = self.engine.get_or_init(|| Engine::open(self.places.clone()).ok()).as_ref()?;
        let (catalog, arguments) = (engine.catalog(), Doc::parse(entry.arguments.as_str()).ok()?);
        let (server, context) = (catalog.servers.get(&entry.server)?, Some(entry.context.clone()));
        let spared = explain::with_facts(engine, server, &entry.tool, arguments.root(), context, |facts| {
            rule.question_spared(facts)
        });
        // The queue's arguments have their secrets masked. Only the same digest shows that the trial was of the real call.
        self.state.has_digest(id, spared.ok()??).ok()?.then_some(rule)
    }
}

/// Writes the rule into the config and the log.
pub fn accept(places: &Places, entry: &Entry, rule: &NarrowRule) -> Result<()> {
    edit::add_rule(places, &rule.tool, Some(&rule.when), &[])?;
    // Not its condition, which quotes arguments: the log holds none.
    let event = Event {
        server: entry.server.as_str().into(),
        tool: entry.tool.as_str().into(),
        verdict: "notice".into(),
        reason: "rule-added".into(),
        detail: "An `allow` rule for this tool was added to the config, on the page.".into(),
        ..Event::default()
    };
    Ok(Writer::new(&places.state, u64::MAX).record(&event, Durability::Written)?)
}
