//! Says what a question asks, which answers it takes, and what each would do.

use toolweir_policy::config::Config;
use toolweir_store::Places;
use toolweir_store::queue::{EntryKind, PendingEntry, QueueEntry, Remember};

use super::UserReply;
use crate::text::count;

/// One answer that a question offers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    /// It says how long the answer lasts.
    pub label: &'static str,
    /// `None` stands for opening the server's review, which is no answer.
    pub reply: Option<UserReply>,
    /// Whether one key may give it. A habitual `y` must neither dismiss an alarm nor be remembered.
    pub is_routine: bool,
}

/// The answers that a question offers, with the usual one first.
pub fn choices(entry: &QueueEntry) -> Vec<Choice> {
    let routine = |label, reply| Choice { label, reply: Some(reply), is_routine: true };
    let deliberate = |label, reply| Choice { label, reply, is_routine: false };
    let mut choices = match entry.kind {
        EntryKind::Finding => {
            vec![
                routine("It is an attack", UserReply::No),
                deliberate("False alarm: dismiss it for good", Some(UserReply::Yes)),
            ]
        }
        EntryKind::Notice => vec![routine("Dismiss", UserReply::Yes)],
        EntryKind::Review => vec![deliberate("Review", None), routine("Dismiss", UserReply::No)],
        EntryKind::Call | EntryKind::File => {
            vec![routine("Allow once", UserReply::Yes), routine("Deny", UserReply::No)]
        }
        EntryKind::Path => vec![routine("Allow", UserReply::Yes), routine("Deny", UserReply::No)],
        EntryKind::Host | EntryKind::Root => {
            vec![routine("Allow from now on", UserReply::Yes), routine("Deny", UserReply::No)]
        }
    };
    if entry.kind == EntryKind::Call && !entry.can_last.is_empty() {
        let spans = [("Allow in this conversation", Remember::Context), ("Allow always", Remember::Always)];
        choices.extend(spans.map(|(label, span)| deliberate(label, Some(UserReply::YesAndRemember(span)))));
    }
    choices
}

/// What the question is about, to follow its server's name. For a call that is the tool.
pub fn headline(entry: &QueueEntry) -> String {
    match entry.kind {
        EntryKind::Finding => "a result looks like an attack".into(),
        EntryKind::Host => format!("may it reach {} from now on?", entry.tool),
        EntryKind::Path => format!("may it use {}?", entry.tool),
        EntryKind::Root => format!("may it use {} from now on?", entry.tool),
        EntryKind::Review if entry.tool.is_empty() => "it needs a review".into(),
        _ if entry.tool.is_empty() => "for your information".into(),
        _ => entry.tool.clone(),
    }
}

/// Says whether a call still waits on the question. `None` for a question that never held one up.
pub fn call_status(places: &Places, pending: &PendingEntry) -> Option<String> {
    if pending.is_awaited {
        return Some("The call is waiting for your answer.".into());
    }
    let advice = how_to_repeat(places, &pending.entry)?;
    let outcome = if pending.entry.kind == EntryKind::File { "did not change that file" } else { "did not run" };
    Some(format!("The call has stopped waiting, and {outcome}. If you allow it, {advice}."))
}

/// What the user must do after a yes that came when the call had stopped waiting.
pub(super) fn how_to_repeat(places: &Places, entry: &QueueEntry) -> Option<String> {
    match entry.kind {
        EntryKind::Call | EntryKind::File => {
            let limit =
                places.read_config_with(Config::parse_lazily).map(|config| match config.approval.expires as usize {
                    seconds @ ..120 => format!(" within {}", count(seconds, "second")),
                    seconds => format!(" within {}", count(seconds / 60, "minute")),
                });
            Some(format!("have the model repeat the call unchanged{}", limit.unwrap_or_default()))
        }
        EntryKind::Root => Some("have the model repeat the call".into()),
        _ => None,
    }
}
