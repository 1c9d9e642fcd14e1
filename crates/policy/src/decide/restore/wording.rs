//! What the user and the model are told about a secret that would move, or be lost.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use toolweir_inspect::secrets::Scanner;

use super::{Flaw, Move};
use crate::prose::list;
use crate::{Refusal, RefusalCode};

/// Secrets or sources that one question names. It counts the rest.
const NAMED: usize = 12;

/// The first sentence is short, since a dialog has one line for it. The others give every name in full.
pub fn moves(moves: &[Move], server: &str) -> Vec<String> {
    let mut routes = BTreeMap::<_, BTreeSet<_>>::new();
    for Move { held, to } in moves {
        routes.entry((&held.server, held.file.as_deref(), to.as_deref())).or_default().insert(&held.label);
    }
    let Move { held, to } = &moves[0];
    let short = |server: &str, file: Option<&Path>| {
        file.and_then(Path::file_name).map_or(server.into(), |name| name.display().to_string())
    };
    let (from, to, stays) = (
        short(&held.server, held.file.as_deref()),
        short(server, to.as_deref()),
        held.server == server && held.file == *to,
    );
    let summary = match routes.values().map(BTreeSet::len).sum::<usize>() {
        _ if stays && moves.iter().all(|moved| moved.held.server == server && moved.held.file == moved.to) => {
            format!("It would put a secret into a changed line on {to}.")
        }
        1 => format!("It would give a secret from {from} to {to}."),
        count if routes.len() == 1 => format!("It would give {count} secrets from {from} to {to}."),
        count => format!("It would give {count} secrets from {} places to {to}.", routes.len()),
    };
    let long = |server: &str, file: Option<&Path>| {
        file.map_or(server.into(), |file| format!("{} on {server}", file.display()))
    };
    let details = routes.iter().take(NAMED).map(|(&(source, from, to), labels)| {
        let more = (labels.len() > NAMED).then(|| format!("{} more", labels.len() - NAMED));
        let labels = list(labels.iter().copied().take(NAMED).chain(&more));
        if source == server && from == to {
            format!("The real value of {labels} would go from its line in {} to a changed one.", long(source, from))
        } else {
            format!("The real value of {labels} would go from {} to {}.", long(source, from), long(server, to))
        }
    });
    let more = (routes.len() > NAMED).then(|| format!("So would secrets from {} more places.", routes.len() - NAMED));
    let sentences = std::iter::once(summary)
        .chain(details)
        .chain(more)
        .chain(["A yes puts the real value there, and holds for this call only.".into()]);
    sentences.map(|sentence| Scanner::default().mask(&sentence).into()).collect()
}

pub fn flawed(flaw: Flaw) -> Refusal {
    let text = match flaw {
        Flaw::Damaged => {
            "the arguments hold a damaged placeholder, and using it would lose that secret. Read it again, and copy it exactly"
        }
        Flaw::Unknown => {
            "the arguments hold a placeholder that is damaged or no longer known, and using it would lose that secret. Read it again, and copy it exactly"
        }
    };
    Refusal::new(RefusalCode::Placeholder, text)
}

pub fn drops_characters() -> Refusal {
    Refusal::new(
        RefusalCode::RemovedCharacters,
        "invisible characters were removed from this text when it was read, and this write would drop them. Edit only the other lines, or ask the user to remove those characters first",
    )
}

pub fn injected() -> Refusal {
    Refusal::new(
        RefusalCode::InjectedToken,
        "this call would move a token that Toolweir keeps for a server, and such a token never moves. Leave it where it is",
    )
}
