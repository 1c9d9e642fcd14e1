//! The third and fourth steps of a review: the differences from the pins, the answer to each, and the pins that result.

use std::collections::HashSet;
use std::rc::Rc;

use toolweir_inspect::definition::Neighbours;
use toolweir_policy::class::{Class, ClassOrigin, Effect, Hint, WritingArgument};
use toolweir_policy::pins::lock::Pins;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::approval::{CodeAtStake, Decider};
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::review::{Item, Review, trust_hints_where_unanswered};
use toolweir_wire::Digest;

use super::examination::Examination;
use super::reviewer::Reviewer;
use crate::status::Coverage;
use crate::{Admin, AdminError};

const AMBIGUOUS: &str =
    "Nobody can tell which one a call would reach, so neither can be approved. The server's author must rename one.";

/// Each difference between a server and its pins, with the answer that it has so far. Items are named by position.
///
/// For a person, the answers start as proposals: all is approved, except what is flagged or was declined before.
/// Otherwise they are final from the start.
pub struct Assessment<'a> {
    pub(super) reviewer: &'a Reviewer,
    pub examination: &'a Examination,
    pub(super) offer: &'a Offer,
    pub(super) review: Review<'a>,
    /// The keys of the items that a person has said no to.
    declined: HashSet<Digest>,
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
    /// Compares `offer`, which is the examination's, with the server's pins.
    pub async fn assess<'a>(
        &'a self,
        admin: &Admin,
        examination: &'a Examination,
        offer: &'a Offer,
        neighbours: &Neighbours,
    ) -> Result<Assessment<'a>, AdminError> {
        let declined = match admin.store.declined_items(&examination.server.name).await {
            // A check must work with no usable state, as in CI. It then knows of no earlier no.
            Err(_) if self.decider == Decider::Nobody => HashSet::new(),
            declined => declined?,
        };
        let was_declined = |item: &Item<'_>| !declined.is_empty() && declined.contains(&item.key());
        let mut review = Review::new(&examination.candidate, offer, neighbours);
        self.decider.answer_items(&mut review, &examination.server, was_declined);
        for item in &mut review.items {
            if self.trusts_hints && self.decider != Decider::Person {
                item.trust_hint();
            }
            if was_declined(item) {
                item.notes.insert(0, "You left this out at an earlier review.".into());
            }
            if !item.can_be_approved() {
                item.notes.push(AMBIGUOUS.into());
            }
        }
        Ok(Assessment { reviewer: self, examination, offer, review, declined })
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

    /// The server as it would be with the answers so far.
    pub fn as_answered(&self) -> Server {
        self.examination.server.with_pins(self.review.pins())
    }

    pub fn was_declined(&self, item: &Item<'_>) -> bool {
        !self.declined.is_empty() && self.declined.contains(&item.key())
    }

    /// The class that a tool gets if it is approved with its present answer. `None` for any other item.
    pub fn class_of(&self, item: &Item<'_>) -> Option<Class> {
        self.review.class_of(item)
    }

    /// The arguments with which a call to this tool would ask, although it counts as a read.
    pub fn writing_arguments(&self, item: &Item<'_>) -> Vec<String> {
        let tool = item.tool().zip(item.definitions().1).filter(|_| self.why_effect_is_fixed(item).is_none());
        let arguments = tool.map(|(name, definition)| WritingArgument::all_in(name, definition.json()));
        arguments.into_iter().flatten().map(|argument| argument.name).collect()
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
                "This server's profile decides whether it only reads. To overrule that, set the \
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

    /// Makes the answers final.
    pub fn conclude(self) -> Conclusion<'a> {
        let (reviewer, server) = (self.reviewer, &self.examination.server);
        let mut pins = self.review.pins();
        pins.note_directory(&server.settings, &std::env::current_dir().unwrap_or_default(), &reviewer.places.home);
        if reviewer.trusts_hints {
            trust_hints_where_unanswered(server, &mut pins);
        }
        let code = if reviewer.updates_packages {
            CodeAtStake::Update
        } else if server.status == ReviewStatus::Unreviewed || self.examination.moves_packages() {
            CodeAtStake::New
        } else {
            CodeAtStake::Approved
        };
        let (left, is_to_be_saved) = (self.review.left(), reviewer.decider.saves(&self.review, code));
        Conclusion { assessment: self, pins: pins.into(), left, is_to_be_saved }
    }

    pub(super) fn decider(&self) -> Decider {
        self.reviewer.decider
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
        settings.command.as_ref().map(|_| Coverage::of(&self.assessment.reviewer.machine, settings, Some(&self.pins)))
    }

    /// How many approved tools count as writes only because nobody has confirmed that they only read.
    pub fn unconfirmed_reads(&self) -> usize {
        let assessment = &self.assessment;
        let claims = assessment
            .items()
            .iter()
            .filter(|item| item.is_approved && item.hint.map(Hint::effect) == Some(Effect::Read));
        claims.filter(|item| assessment.class_of(item).is_some_and(|class| class.by == ClassOrigin::Default)).count()
    }
}
