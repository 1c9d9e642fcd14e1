//! Decides on one server's definitions in the terminal, and says how it went.

use anyhow::Result;
use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::hidden::visible;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::review::Review;
use toolweir_store::State;

use super::save::Outcome;
use super::supply::Coverage;
use super::{Mode, Reviewer, assess, dialog, show, supply};
use crate::Status;
use crate::terminal::{bad, bold, confirm, count, dim, good, out, warn};

impl Reviewer<'_> {
    /// `candidate` is `server` with the packages and the program that were just tried. `None` if the user
    /// declines those.
    pub(super) fn settle<'a>(
        &self,
        state: Option<&State>,
        server: &'a Server,
        candidate: &'a Server,
        offer: &'a Offer,
        neighbours: &Neighbours,
    ) -> Result<Option<Outcome<'a>>> {
        let name = bold(visible(&server.name));
        let is_moving = supply::show_changes(server, candidate)?;
        let mut review = assess::review(state, candidate, offer, neighbours)?;
        for failure in assess::failed_lists(offer) {
            out!("{name}: {} {}", bad("cannot list"), visible(&failure));
        }
        if server.settings.danger_unpinned {
            out!("{name}: {} {}", warn("danger_unpinned"), assess::UNPINNED);
        }
        if self.mode != Mode::Interactive && server.status != ReviewStatus::Unreviewed {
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
        Ok(Some(self.outcome(server, offer, review, is_moving)))
    }

    pub(super) fn report(&self, outcome: &Outcome<'_>) -> Result<Status> {
        let (name, left) = (bold(visible(&outcome.server.name)), outcome.left);
        let saved = outcome.is_to_be_saved.then(|| outcome.server.with_pins((*outcome.pins).clone()));
        let summary = show::summary(saved.as_ref().unwrap_or(outcome.server));
        let is_unlisted = !assess::failed_lists(outcome.offer).is_empty();
        let settings = &outcome.server.settings;
        let coverage = Coverage::of(&self.host, settings, Some(&outcome.pins));
        let is_code_unpinned = settings.command.is_some() && coverage.is_empty();
        match (left, outcome.review.items.len()) {
            (0, 0) if is_unlisted => out!("{name}: {} {}", warn("could not be compared in full."), dim(summary)),
            (0, 0) if !outcome.is_moving && outcome.pins.program == outcome.server.pins.program => {
                out!("{name}: {} {}", good("matches its pins."), dim(summary))
            }
            (0, _) if is_code_unpinned => out!("{name}: {} {summary}", good("its definitions are approved.")),
            (0, _) => out!("{name}: {} {summary}", good("pinned.")),
            _ => out!("{name}: {} {summary}", warn(format!("{} not approved.", count(left, "item")))),
        }
        // A launch that was not approved has just been shown with this note.
        if is_code_unpinned && outcome.server.status == ReviewStatus::Approved {
            out!("  {} {coverage}.", warn("note:"));
        }
        if self.mode == Mode::Unattended && !self.answers.trust_hints {
            show::unclassed_hint(&outcome.review)?;
        }
        let is_unchecked = self.mode == Mode::Check && outcome.server.settings.danger_unpinned;
        Ok(Status::failed_if(is_unlisted || is_unchecked || left > 0))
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
}
