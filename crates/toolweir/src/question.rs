//! The words in which the terminal and the page say what an answer to a question would do.

use toolweir_policy::config::Config;
use toolweir_store::Places;
use toolweir_store::queue::{Entry, Kind, Pending};

use crate::terminal::count;

/// Whether a call still waits on the question. `None` for a question that never held one up.
pub fn call_status(places: &Places, pending: &Pending) -> Option<String> {
    if pending.is_awaited {
        return Some("The call is waiting for your answer.".into());
    }
    let advice = how_to_repeat(places, &pending.entry)?;
    let outcome = if pending.entry.kind == Kind::File { "did not change that file" } else { "did not run" };
    Some(format!("The call has stopped waiting, and {outcome}. If you allow it, {advice}."))
}

/// What the user must do after a yes that came when the call had stopped waiting.
pub fn how_to_repeat(places: &Places, entry: &Entry) -> Option<String> {
    match entry.kind {
        Kind::Call | Kind::File => {
            let limit =
                places.read_config_with(Config::parse_lazily).map(|config| match config.approval.expires as usize {
                    seconds @ ..120 => format!(" within {}", count(seconds, "second")),
                    seconds => format!(" within {}", count(seconds / 60, "minute")),
                });
            Some(format!("have the model repeat the call unchanged{}", limit.unwrap_or_default()))
        }
        Kind::Root => Some("have the model repeat the call".into()),
        _ => None,
    }
}
