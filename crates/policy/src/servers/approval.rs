//! Which answer each item of a review starts with, and when a review's answers are saved.

use crate::class::Effect;
use crate::servers::catalog::{ReviewStatus, Server};
use crate::servers::review::{Item, Review};

/// Who answers a review's questions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decider {
    Person,
    /// Everything is approved unseen, except what looks like an attack.
    Unattended {
        accepts_flagged: bool,
    },
    /// The review is only a check. Nothing is approved, installed or saved.
    Nobody,
}

/// What approving a review would change in the code that the server runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CodeAtStake {
    /// The server was approved before, with these packages.
    Approved,
    /// The server is new, or its settings now name other packages.
    New,
    /// The user asked for newer packages, and can keep the old ones.
    Update,
}

impl Decider {
    /// Whether something is approved without anyone being asked.
    pub fn approves_unseen(self, is_flagged: bool) -> bool {
        matches!(self, Self::Unattended { accepts_flagged } if accepts_flagged || !is_flagged)
    }

    /// Gives each item its first answer. A person may then change it; any other decider's answer is final.
    pub fn answer_items(self, review: &mut Review<'_>, server: &Server, was_declined: impl Fn(&Item<'_>) -> bool) {
        if self != Self::Person && server.status != ReviewStatus::Unreviewed {
            // Text that is known to vary keeps its approved wording.
            review.items.retain(|item| !item.change.is_tolerated(&server.settings));
        }
        for item in &mut review.items {
            let is_flagged = !item.flags.is_empty();
            if self == Self::Person {
                item.propose();
                // A person who approves a tool confirms the effect that is shown, so none stays unanswered.
                item.effect = Some(item.effect.filter(|_| !is_flagged).unwrap_or(Effect::Write));
                item.is_approved = item.can_be_approved() && !is_flagged && !was_declined(item);
            } else {
                item.is_approved = item.can_be_approved() && self.approves_unseen(is_flagged);
            }
        }
    }

    /// Whether the answers go into the lock. Saving them approves the server's launch and code too, so new code needs at
    /// least one approved item, and an update needs all.
    pub fn saves(self, review: &Review<'_>, code: CodeAtStake) -> bool {
        let left = review.left();
        self != Self::Nobody
            && match code {
                CodeAtStake::Approved => true,
                CodeAtStake::New => left == 0 || left < review.items.len(),
                CodeAtStake::Update => left == 0,
            }
    }
}
