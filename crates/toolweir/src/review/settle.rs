//! Decides on one server's definitions, saves the pins, and says how it went.

use std::rc::Rc;

use anyhow::Result;
use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::hidden::visible;
use toolweir_policy::catalog::{Server, Standing};
use toolweir_policy::lock::{ListKind, Pins};
use toolweir_policy::offer::Offer;
use toolweir_policy::review::{Review, trust_hints_where_unanswered};
use toolweir_store::State;
use toolweir_store::audit::{Durability, Event, Writer};
use toolweir_store::queue::Kind;

use super::{Mode, Occasion, Reviewer, dialog, show, supply};
use crate::Status;
use crate::terminal::{bad, bold, confirm, count, dim, good, out, warn};

pub(super) struct Outcome<'a> {
    server: &'a Server,
    review: Review<'a>,
    pins: Rc<Pins>,
    /// The items that are not approved.
    left: usize,
    pub is_to_be_saved: bool,
    /// Its package or its program has changed.
    is_moving: bool,
    has_failed: bool,
}

impl Reviewer<'_> {
    pub(super) fn outcome<'a>(&self, server: &'a Server, review: Review<'a>, left: usize) -> Outcome<'a> {
        let mut pins = review.pins();
        if self.answers.trust_hints {
            trust_hints_where_unanswered(server, &mut pins);
        }
        Outcome { server, review, pins: pins.into(), left, is_to_be_saved: true, is_moving: false, has_failed: false }
    }

    /// `candidate` is `server` with the packages and the program that were just tried. `None` if the user
    /// declines those.
    pub(super) fn settle<'a>(
        &self,
        server: &'a Server,
        candidate: &'a Server,
        offer: &'a Offer,
        neighbours: &Neighbours,
    ) -> Result<Option<Outcome<'a>>> {
        let name = bold(visible(&server.name));
        let is_moving = supply::show_changes(server, candidate)?;
        let mut review = Review::new(candidate, offer, neighbours);
        let mut has_failed = false;
        for kind in ListKind::ALL {
            if let Err(why) = offer.list(kind) {
                out!(
                    "{name}: {} its {}s, since {}. Their pins stay as they are.",
                    bad("cannot list"),
                    kind.noun(),
                    visible(why)
                );
                has_failed = true;
            }
        }
        if server.settings.danger_unpinned {
            out!("{name}: {} is set, so changes reach the model unreviewed.", warn("danger_unpinned"));
            has_failed |= self.mode == Mode::Check;
        }
        if self.mode != Mode::Interactive && server.standing != Standing::Unreviewed {
            // Unattended, text that is known to vary keeps its approved wording.
            let tolerated: Vec<_> = review.items.iter().map(|item| review.is_tolerated(item)).collect();
            let mut tolerated = tolerated.into_iter();
            review.items.retain(|_| tolerated.next() == Some(false));
        }
        match self.mode {
            Mode::Interactive
                if review.items.is_empty() && is_moving && !confirm("Its definitions are the same. Move the pin?")? =>
            {
                return Ok(None);
            }
            _ if review.items.is_empty() => {}
            Mode::Interactive => dialog::decide(&mut review, &server.name)?,
            Mode::Unattended | Mode::Check => self.decide_unattended(&mut review, &name)?,
        }
        let left = review.items.iter().filter(|item| !item.is_approved && !review.is_tolerated(item)).count();
        let is_refused_whole = left > 0
            && (self.occasion == Occasion::Update
                || ((server.standing == Standing::Unreviewed || is_moving) && left == review.items.len()));
        let is_to_be_saved = self.mode != Mode::Check && !is_refused_whole;
        Ok(Some(Outcome { is_to_be_saved, is_moving, has_failed, ..self.outcome(server, review, left) }))
    }

    pub(super) fn report(&self, outcome: &Outcome<'_>) -> Result<Status> {
        let (name, left) = (bold(visible(&outcome.server.name)), outcome.left);
        let summary = show::summary(if outcome.is_to_be_saved { &outcome.pins } else { &outcome.server.pins });
        match (left, outcome.review.items.len()) {
            (0, 0) if !outcome.is_moving && outcome.pins.program == outcome.server.pins.program => {
                out!("{name}: {} {}", good("matches its pins."), dim(summary))
            }
            (0, _) => out!("{name}: {} {summary}", good("pinned.")),
            _ => out!("{name}: {} {summary}", warn(format!("{} not approved.", count(left, "item")))),
        }
        if self.mode == Mode::Unattended && !self.answers.trust_hints {
            show::unclassed_hint(&outcome.review)?;
        }
        Ok(Status::failed_if(outcome.has_failed || left > 0))
    }

    fn decide_unattended(&self, review: &mut Review<'_>, server: &str) -> Result<()> {
        let (flagged, plain): (Vec<_>, Vec<_>) = review.items.iter_mut().partition(|item| !item.flags.is_empty());
        for item in flagged.into_iter().chain(plain) {
            let is_unusual = !item.flags.is_empty() || !item.notes.is_empty() || !item.can_be_approved();
            if is_unusual || self.mode == Mode::Check || !matches!(item.definitions(), (None, Some(_))) {
                show::item(server, item, !item.flags.is_empty())?;
            }
            item.is_approved = self.mode == Mode::Unattended
                && item.can_be_approved()
                && (item.flags.is_empty() || self.answers.danger_accept_flagged);
            if self.answers.trust_hints {
                item.trust_hint();
            }
        }
        Ok(())
    }

    pub(super) fn save<'a>(&self, outcomes: impl IntoIterator<Item = &'a Outcome<'a>>) -> Result<()> {
        let (mut log, mut changed, mut complete) = (Writer::new(&self.places.state, u64::MAX), Vec::new(), Vec::new());
        for outcome in outcomes {
            let (server, pins) = (outcome.server, outcome.pins.clone());
            let approved = outcome.review.items.iter().filter(|item| item.is_approved).count();
            if approved > 0
                || server.standing != Standing::Approved
                || (&pins.package, &pins.program) != (&server.pins.package, &server.pins.program)
            {
                let event = Event {
                    server: server.name.as_str().into(),
                    verdict: "pinned".into(),
                    reason: "review".into(),
                    detail: count(approved, "item").into(),
                    ..Event::default()
                };
                log.record(&event, Durability::Written)?;
            }
            changed.push((server.name.clone(), pins));
            complete.extend((outcome.left == 0).then_some(&server.name));
        }
        if changed.is_empty() {
            return Ok(());
        }
        self.places.change_lock(|lock| lock.servers.extend(changed))?;
        let state = State::open(&self.places.state)?;
        Ok(complete.into_iter().try_for_each(|server| state.withdraw(server, Kind::Review, |_| false))?)
    }
}
