//! Limits how often a server's tries may disturb the user.

use std::time::Duration;

use crate::Principal;

/// A yes opens this machine's files or network to a server, which is not for the holder of a token to decide.
pub fn may_grant_in_dialog(principal: &Principal) -> bool {
    *principal == Principal::Local
}

/// Each may raise one dialog in a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessKind {
    Hosts,
    Reading,
    Writing,
    Credential,
}

impl AccessKind {
    pub const COUNT: usize = 4;
}

/// The dialogs about access that one call has used up, over all its starts and repeats.
#[derive(Debug, Clone, Copy, Default)]
pub struct CallBudget {
    used: [bool; AccessKind::COUNT],
    /// After a no, the call puts no further question into the queue either.
    pub was_declined: bool,
}

impl CallBudget {
    pub fn has(self, kind: AccessKind) -> bool {
        !self.used[kind as usize]
    }

    /// What is left after a question of this kind. Anything but a yes ends the call's dialogs.
    #[must_use]
    pub fn after(mut self, kind: AccessKind, answer: AccessAnswer) -> Self {
        self.used[kind as usize] = true;
        match answer {
            AccessAnswer::Allowed => self,
            _ => Self { used: [true; _], was_declined: self.was_declined || answer == AccessAnswer::Declined },
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessAnswer {
    Allowed,
    Declined,
    /// The question is still in the queue.
    Unanswered,
    /// The user could not be asked, or the question was withdrawn.
    Unasked,
}

/// How a question may reach the user.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disturbance {
    None,
    /// It goes into the queue, and nothing waits for the answer.
    Queue,
    Dialog,
}

impl Disturbance {
    /// How long a question that got no yes counts against its server.
    pub const COUNTED_FOR: Duration = Duration::from_secs(10 * 60);

    /// The most that a server may cause, after so many of its recent questions got no yes.
    pub fn after_unwelcome(questions: usize) -> Self {
        match questions {
            ..3 => Self::Dialog,
            3..8 => Self::Queue,
            _ => Self::None,
        }
    }
}
