//! Turns a review's answers into pins, and stores them with what follows from them.

use std::rc::Rc;

use anyhow::{Result, bail};
use toolweir_inspect::hidden::visible;
use toolweir_policy::pins::lock::{ListKind, Lock, Pins};
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::review::{Item, Review, trust_hints_where_unanswered};
use toolweir_store::audit::{Durability, Event, Writer};
use toolweir_store::queue::{Entry, Kind};
use toolweir_store::unapproved::Decision;
use toolweir_store::{State, StoreError};

use super::{Mode, Occasion, Reviewer};
use crate::terminal::count;

pub(super) struct Outcome<'a> {
    /// With the pins that the review began from.
    pub server: &'a Server,
    pub offer: &'a Offer,
    pub review: Review<'a>,
    pub pins: Rc<Pins>,
    /// How many items are not approved.
    pub left: usize,
    pub is_to_be_saved: bool,
    /// Its package has changed.
    pub is_moving: bool,
}

impl Reviewer<'_> {
    /// A new server or a new package of which nothing is approved gets no pins, so its launch stays held too.
    pub(super) fn outcome<'a>(
        &self,
        server: &'a Server,
        offer: &'a Offer,
        review: Review<'a>,
        is_moving: bool,
    ) -> Outcome<'a> {
        let (mut pins, left) = (review.pins(), review.left());
        if self.answers.trust_hints {
            trust_hints_where_unanswered(server, &mut pins);
        }
        let is_refused_whole = left > 0
            && (self.occasion == Occasion::Update
                || ((server.status == ReviewStatus::Unreviewed || is_moving) && left == review.items.len()));
        let is_to_be_saved = self.mode != Mode::Check && !is_refused_whole;
        Outcome { server, offer, review, pins: pins.into(), left, is_to_be_saved, is_moving }
    }

    /// It fails for a server whose pins have changed since its review began, since saving would undo those approvals.
    pub(super) fn save(&self, outcomes: &[&Outcome<'_>]) -> Result<()> {
        if self.mode == Mode::Check || outcomes.is_empty() {
            return Ok(());
        }
        let (state, mut log) = (State::open(&self.places.state)?, Writer::new(&self.places.state, u64::MAX));
        let (to_save, refused): (Vec<&Outcome<'_>>, Vec<_>) =
            outcomes.iter().partition(|outcome| outcome.is_to_be_saved);
        let (mut saved, mut outdated, mut logged) = (Vec::new(), Vec::new(), Ok(()));
        if !to_save.is_empty() {
            self.places.change_lock(|lock| {
                (saved, outdated) = to_save.into_iter().partition(|outcome| outcome.is_current(lock));
                logged = saved.iter().try_for_each(|outcome: &&Outcome<'_>| outcome.log_pinning(&mut log));
                let pins = saved.iter().map(|outcome| (outcome.server.name.clone(), outcome.pins.clone()));
                lock.servers.extend(pins.filter(|_| logged.is_ok()));
            })?;
        }
        logged?;
        saved.iter().try_for_each(|outcome| outcome.withdraw_settled(&state))?;
        // A refused update leaves the old package, of which its items say nothing.
        let refused = refused.into_iter().filter(|outcome| outcome.server.status == ReviewStatus::Unreviewed);
        for outcome in saved.into_iter().chain(refused) {
            outcome.note_decisions(self.mode == Mode::Interactive, &state, &mut log)?;
        }
        if !outdated.is_empty() {
            let names: Vec<_> = outdated.iter().map(|outcome| visible(&outcome.server.name)).collect();
            bail!(
                "the review of {} is out of date, since its pins changed meanwhile. Nothing of it was saved. Review it again",
                names.join(", ")
            );
        }
        Ok(())
    }
}

impl Outcome<'_> {
    /// Whether the lock still has the pins that this review began from, or already has those that it ends with.
    fn is_current(&self, lock: &Lock) -> bool {
        let text = |pins: &Pins| serde_json::to_string(pins).ok();
        match lock.servers.get(&self.server.name).map(|pins| text(pins)) {
            Some(stored) => stored == text(&self.server.pins) || stored == text(&self.pins),
            None => self.server.status == ReviewStatus::Unreviewed,
        }
    }

    fn log_pinning(&self, log: &mut Writer) -> Result<(), StoreError> {
        let (server, approved) = (self.server, self.review.items.iter().filter(|item| item.is_approved).count());
        let is_same_code = (&self.pins.package, &self.pins.program) == (&server.pins.package, &server.pins.program);
        if approved == 0 && server.status == ReviewStatus::Approved && is_same_code {
            return Ok(());
        }
        log.record(&self.event("pinned", "", count(approved, "item")), Durability::Written)
    }

    fn note_decisions(&self, is_by_person: bool, state: &State, log: &mut Writer) -> Result<(), StoreError> {
        let decide = |item: &Item<'_>| match (item.is_approved, is_by_person && item.can_be_approved()) {
            (true, _) => Decision::Approved,
            (false, true) => Decision::Declined,
            (false, false) => Decision::Skipped,
        };
        let items = || self.review.items.iter().filter(|item| item.is_approved || self.review.is_left(item));
        for item in items().filter(|item| decide(item) == Decision::Declined) {
            let subject = item.change.notice(&self.pins).map_or("", |(subject, _)| subject);
            log.record(&self.event("declined", subject, item.label()), Durability::Written)?;
        }
        state.note_review(&self.server.name, &items().map(|item| (item.key(), decide(item))).collect::<Vec<_>>())
    }

    /// Leaves in the queue only what is still held: the items left out, and those of a list that could not be had.
    pub(super) fn withdraw_settled(&self, state: &State) -> Result<(), StoreError> {
        let left = self.review.items.iter().filter(|item| self.review.is_left(item));
        let notices: Vec<_> = left.filter_map(|item| item.change.notice(&self.pins)).collect();
        let is_held = |entry: &Entry| {
            let is_unlisted = |kind| self.offer.list(kind).is_err() && self.pins.list(kind).contains_key(&entry.tool);
            notices.iter().any(|(subject, reason)| entry.tool == *subject && entry.reason == *reason)
                || ListKind::ALL.into_iter().any(is_unlisted)
        };
        state.withdraw(&self.server.name, Kind::Review, is_held)
    }

    fn event<'e>(&'e self, verdict: &'e str, subject: &'e str, detail: String) -> Event<'e> {
        Event {
            server: self.server.name.as_str().into(),
            tool: subject.into(),
            verdict: verdict.into(),
            reason: "review".into(),
            detail: detail.into(),
            ..Event::default()
        }
    }
}
