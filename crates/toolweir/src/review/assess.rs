//! What a review finds. The terminal and the page both take their flags, failures and proposals from here.

use std::rc::Rc;

use anyhow::Result;
use toolweir_gateway::{StartError, Survey};
use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::secrets::Scanner;
use toolweir_policy::class::{ClassOrigin, Effect};
use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::{Catalog, Server};
use toolweir_policy::servers::review::{Item, Review};
use toolweir_sandbox::Event;
use toolweir_store::State;

pub const AMBIGUOUS: &str =
    "Nobody can tell which one a call would reach, so it stays held. The server's author must mend it.";
pub const UNPINNED: &str = "is set, so changes reach the model unreviewed.";
const DECLINED: &str = "You left this out at an earlier review.";
const LAST_LINES: usize = 20;

/// The tool names that a name or a text is compared with: all pinned ones, and those just offered.
pub fn neighbours(catalog: &Catalog, examined: &[(Rc<Server>, Survey)]) -> Neighbours {
    let mut neighbours = catalog.neighbours();
    for (server, survey) in examined {
        let listings = survey.offer.iter().flat_map(|offer| offer.list(ListKind::Tools));
        listings.flat_map(|listing| listing.0.keys()).for_each(|tool| neighbours.add(&server.name, tool));
    }
    neighbours
}

/// The differences from the pins, with a note on each item that a person has said no to before.
pub fn review<'a>(
    state: Option<&State>,
    server: &'a Server,
    offer: &'a Offer,
    neighbours: &Neighbours,
) -> Result<Review<'a>> {
    let declined = state.map(|state| state.declined(&server.name)).transpose()?.unwrap_or_default();
    let mut review = Review::new(server, offer, neighbours);
    for item in
        review.items.iter_mut().filter(|item| !declined.is_empty() && declined.contains(&item.key().to_string()))
    {
        item.notes.insert(0, DECLINED.into());
    }
    Ok(review)
}

pub fn was_declined(item: &Item<'_>) -> bool {
    item.notes.first().is_some_and(|note| note == DECLINED)
}

/// Fills in the effect that a person is asked to confirm. A flagged tool is never proposed as a read.
pub fn propose(item: &mut Item<'_>) {
    item.propose();
    item.effect = item.effect.map(|effect| if item.flags.is_empty() { effect } else { Effect::Write });
}

/// Why the user's answer on a tool's effect would count for nothing, if that is so.
pub fn fixed_effect(review: &Review<'_>, item: &Item<'_>) -> Option<&'static str> {
    match review.class_of(item)?.by {
        ClassOrigin::Config => Some("Your config sets its `effect`. Change it there."),
        ClassOrigin::Profile => Some(
            "Toolweir's profile of this server decides whether it only reads. To overrule that, set the tool's `effect` in your config.",
        ),
        ClassOrigin::Review | ClassOrigin::Default => None,
    }
}

/// For each list that the server did not give, a sentence that goes on from "cannot list".
pub fn failed_lists(offer: &Offer) -> Vec<String> {
    let failed = ListKind::ALL.into_iter().filter_map(|kind| Some((kind.noun(), offer.list(kind).err()?)));
    failed.map(|(noun, why)| format!("its {noun}s, since {why}. Their pins stay as they are.")).collect()
}

/// The hosts that the server was refused while it was listed, and that the user should hear of.
pub fn refused_hosts<'a>(server: &Server, survey: &'a Survey) -> Vec<&'a String> {
    let hosts =
        survey.events.iter().filter_map(|event| if let Event::HostRefused(host) = event { Some(host) } else { None });
    hosts.filter(|host| !server.settings.is_blocked_quietly(host)).collect()
}

pub fn refused_host_advice(host: &str) -> String {
    format!("it was kept from reaching {host}. If it should reach that, add it to its `sandbox.net`.")
}

/// Why a server did not start. None of its text is safe for a terminal yet.
pub struct StartFailure {
    pub summary: String,
    /// The end of its error output, with secrets masked.
    pub output: Vec<String>,
    /// What it may have lacked.
    pub advice: Vec<String>,
}

impl StartFailure {
    pub fn new(server: &Server, error: &StartError) -> Self {
        let last_words = Scanner::default().mask(error.last_words());
        let lines: Vec<_> = last_words.lines().collect();
        Self {
            summary: format!("the server {error}."),
            output: lines[lines.len().saturating_sub(LAST_LINES)..].iter().map(|&line| line.into()).collect(),
            advice: error.advice(&server.settings),
        }
    }
}
