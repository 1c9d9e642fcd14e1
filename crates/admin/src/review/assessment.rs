//! The third and fourth steps of a review: the differences from the pins, the answer to each, and the pins that result.

use std::collections::HashSet;
use std::rc::Rc;

use toolweir_inspect::definition::Neighbours;
use toolweir_policy::class::{Class, ClassOrigin, Effect, Hint};
use toolweir_policy::pins::lock::Pins;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::ReviewStatus;
use toolweir_policy::servers::review::{Item, Review, trust_hints_where_unanswered};

use super::examination::Examination;
use super::reviewer::{Decider, Reviewer};
use crate::status::Coverage;
use crate::{Admin, AdminError};

/// Each difference between a server and its pins, with the answer that it has so far. Items are named by position.
///
/// For a person, the answers start as proposals: all is approved, except what is flagged or was declined before.
/// Otherwise they are final from the start.
pub struct Assessment<'a> {
    reviewer: &'a Reviewer,
    pub examination: &'a Examination,
    pub(super) offer: &'a Offer,
    pub(super) review: Review<'a>,
    /// The keys of the items that a person has said no to.
    declined: HashSet<String>,
}

/// A review whose answers are final.
pub struct Conclusion<'a> {
    pub assessment: Assessment<'a>,
    /// What the lock is to hold for the server.
    pub pins: Rc<Pins>,
    /// How many items are not approved.
    pub left: usize,
    /// Otherwise the lock stays as it is, and a launch that was not approved before is not approved now.
    pub is_to_be_saved: bool,
}

impl Reviewer {
    /// `offer` is the examination's. Without `admin`, which a check need not have, no earlier no is known.
    pub async fn assess<'a>(
        &'a self,
        admin: Option<&Admin>,
        examination: &'a Examination,
        offer: &'a Offer,
        neighbours: &Neighbours,
    ) -> Result<Assessment<'a>, AdminError> {
        let declined = match admin {
            Some(admin) => admin.store.declined(&examination.server.name)?,
            None => HashSet::new(),
        };
        let review = Review::new(&examination.candidate, offer, neighbours);
        let mut assessment = Assessment { reviewer: self, examination, offer, review, declined };
        for position in 0..assessment.items().len() {
            assessment.add_notes(position);
        }
        if self.decider == Decider::Person {
            assessment.propose_answers();
        } else {
            assessment.decide_unseen();
        }
        Ok(assessment)
    }
}

impl<'a> Assessment<'a> {
    pub fn items(&self) -> &[Item<'a>] {
        &self.review.items
    }

    /// Whether the server is exactly as approved, so that there is nothing to ask.
    pub fn is_unchanged(&self) -> bool {
        self.items().is_empty() && !self.examination.has_new_launch()
    }

    pub fn was_declined(&self, item: &Item<'_>) -> bool {
        !self.declined.is_empty() && self.declined.contains(&item.key().to_string())
    }

    /// The class that a tool gets if it is approved with its present answer. `None` for any other item.
    pub fn class_of(&self, item: &Item<'_>) -> Option<Class> {
        self.review.class_of(item)
    }

    /// The class that a tool would get with this answer.
    pub fn class_with(&self, item: &Item<'_>, effect: Effect) -> Option<Class> {
        let settings = &self.examination.server.settings;
        Some(Class::of_definition(settings, item.tool()?, item.definitions().1?.json(), Some(effect)))
    }

    /// Says why an answer on a tool's effect would count for nothing, if that is so.
    pub fn why_effect_is_fixed(&self, item: &Item<'_>) -> Option<&'static str> {
        match self.class_of(item)?.by {
            ClassOrigin::Config => Some("Your config sets its `effect`. Change it there."),
            ClassOrigin::Profile => Some(
                "Toolweir's built-in profile of this server decides whether it only reads. To overrule that, set the \
                 tool's `effect` in your config.",
            ),
            ClassOrigin::Review | ClassOrigin::Default => None,
        }
    }

    /// Approves an item or leaves it out. One that cannot be approved stays out.
    pub fn set_approved(&mut self, position: usize, is_approved: bool) {
        let item = &mut self.review.items[position];
        item.is_approved = is_approved && item.can_be_approved();
    }

    pub fn set_effect(&mut self, position: usize, effect: Effect) {
        self.review.items[position].effect = Some(effect);
    }

    /// Lets an item's calls go on when the server rewords it. The model reads the approved wording either way.
    pub fn set_wording_may_vary(&mut self, position: usize, may_vary: bool) {
        self.review.items[position].keeps_pinned = may_vary;
    }

    /// Makes the answers final. A new server or new packages of which nothing is approved get no pins at all.
    pub fn conclude(self) -> Conclusion<'a> {
        let (reviewer, server) = (self.reviewer, &self.examination.server);
        let (mut pins, left) = (self.review.pins(), self.review.left());
        if reviewer.trusts_hints {
            trust_hints_where_unanswered(server, &mut pins);
        }
        let has_new_code = server.status == ReviewStatus::Unreviewed || self.examination.moves_packages();
        let is_refused_whole = left > 0 && (reviewer.updates_packages || (has_new_code && left == self.items().len()));
        let is_to_be_saved = reviewer.decider != Decider::Nobody && !is_refused_whole;
        Conclusion { assessment: self, pins: pins.into(), left, is_to_be_saved }
    }

    pub(super) fn decider(&self) -> Decider {
        self.reviewer.decider
    }

    fn add_notes(&mut self, position: usize) {
        let was_declined = self.was_declined(&self.review.items[position]);
        let item = &mut self.review.items[position];
        if was_declined {
            item.notes.insert(0, "You left this out at an earlier review.".into());
        }
        if !item.can_be_approved() {
            let note = "Nobody can tell which one a call would reach, so neither can be approved. The server's author must \
                        rename one.";
            item.notes.push(note.into());
        }
    }

    fn propose_answers(&mut self) {
        for position in 0..self.items().len() {
            let was_declined = self.was_declined(&self.review.items[position]);
            let item = &mut self.review.items[position];
            item.propose();
            // A person who approves a tool confirms the effect that is shown, so none stays unanswered.
            item.effect = Some(item.effect.filter(|_| item.flags.is_empty()).unwrap_or(Effect::Write));
            item.is_approved = item.can_be_approved() && item.flags.is_empty() && !was_declined;
        }
    }

    fn decide_unseen(&mut self) {
        if self.examination.server.status != ReviewStatus::Unreviewed {
            // Text that is known to vary keeps its approved wording.
            let settings = &self.examination.server.settings;
            self.review.items.retain(|item| !item.change.is_tolerated(settings));
        }
        for item in &mut self.review.items {
            item.is_approved = item.can_be_approved() && self.reviewer.decider.approves_unseen(!item.flags.is_empty());
            if self.reviewer.trusts_hints {
                item.trust_hint();
            }
        }
    }
}

impl Conclusion<'_> {
    /// Whether the whole server was compared, and all of it is approved.
    pub fn is_complete(&self) -> bool {
        let examination = self.assessment.examination;
        let is_unchecked = self.assessment.decider() == Decider::Nobody && examination.server.settings.danger_unpinned;
        self.left == 0 && !is_unchecked && examination.failed_lists().is_empty()
    }

    /// Which of the server's code the new pins cover. `None` for a remote server.
    pub fn coverage(&self) -> Option<Coverage> {
        let settings = &self.assessment.examination.server.settings;
        settings.command.as_ref().map(|_| Coverage::of(&self.assessment.reviewer.host, settings, Some(&self.pins)))
    }

    /// How many approved tools count as writes only because nobody has confirmed their claim that they only read.
    pub fn unconfirmed_reads(&self) -> usize {
        let assessment = &self.assessment;
        let claims =
            assessment.items().iter().filter(|item| item.is_approved && item.hint == Some(Hint::ReadByAnnotation));
        claims.filter(|item| assessment.class_of(item).is_some_and(|class| class.by == ClassOrigin::Default)).count()
    }
}
