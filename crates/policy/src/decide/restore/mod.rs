//! Turns placeholders back into secrets, and decides when the user must agree to what a call does to a secret.
//!
//! `Restored` is the way in. `swap` handles the placeholders that a call holds, and `files` the secrets in the files that
//! it names, whether or not the model has read them. Both report a `risk`, which `wording` turns into a question.

mod edits;
mod files;
mod intent;
mod place;
mod risk;
mod swap;
mod text;
mod withheld;
mod wording;

use std::collections::BTreeSet;

use toolweir_inspect::secrets::{SIGNED_LINK, Scanner, is_one_address};
use toolweir_wire::{Digest, Doc, Json};

use crate::class::{Class, Effect, Reach};
use crate::decide::flow::{Flow, QuestionDraft};
use crate::{Facts, Reason, Refusal};
use files::{CallTarget, SecretRisks};
use intent::TextChange;
pub use place::{LineDigest, Meaning, Place, is_under, lines_around};
use risk::{Risk, Unsearched};
use swap::{Flaw, PlaceholderString, Swaps, TriedEdits};
pub use text::TextWithSecrets;
pub use withheld::{
    CleanedLines, EditObstacle, FileSecrets, SearchGap, SearchScope, Staging, Withheld, WithheldSecret,
};

/// A call's arguments, with their placeholders swapped back.
#[derive(Default)]
pub(crate) struct Restored {
    /// What the server would get. `None` if nothing was swapped.
    pub arguments: Option<Doc>,
    /// What a question shows. `None` if that is what the model wrote.
    pub shown: Option<Doc>,
    /// A secret goes back to where it came from.
    has_returning_secret: bool,
    flaw: Option<Flaw>,
    at_risk: SecretRisks,
}

impl Restored {
    /// Swaps the placeholders in the arguments that the model has `written`, and tries its edits on their file.
    pub fn of(facts: &Facts<'_>, written: Json<'_>) -> Self {
        let strings = PlaceholderString::all_in(written);
        // One pass, since most calls have no edit.
        let has_edit = written.strings().any(intent::is_sought);
        let edits = match has_edit.then(|| TextChange::of(facts.call.name, written)).flatten() {
            Some(TextChange::Edits(edits)) => edits,
            _ => Vec::new(),
        };
        if strings.is_empty() && edits.is_empty() {
            return Self::default();
        }
        let target = target_of(facts, written);
        let trial = if edits.is_empty() { None } else { target.try_edits(&edits) };
        let is_exact = trial.as_ref().is_none_or(|trial| !trial.is_inexact);
        let is_harmless = is_exact && trial.as_ref().is_some_and(|trial| trial.risks.is_empty());
        let tried = TriedEdits { harmless: if is_harmless { &edits } else { &[] }, is_exact };
        let restored = Swaps::make(&target, &strings, &tried, written.raw().contains(['$', '`'])).and_then(|swaps| {
            let Swaps { real, shown, mut risks, has_returning_secret } = swaps;
            risks.extend(trial.into_iter().flat_map(|trial| trial.risks));
            Ok(Self {
                arguments: with_strings(written, &real)?,
                shown: with_strings(written, &shown)?,
                has_returning_secret,
                flaw: None,
                at_risk: SecretRisks { risks, unsearched: Vec::new() },
            })
        });
        restored.unwrap_or_else(|flaw| Self { flaw: Some(flaw), ..Self::default() })
    }

    /// Refuses what would lose or leak something, and takes note of the secrets in the files that a write names.
    pub fn check(
        &mut self,
        facts: &Facts<'_>,
        class: Class,
        written: Json<'_>,
        arguments: Json<'_>,
    ) -> Result<(), Refusal> {
        let is_write = class.effect == Effect::Write;
        // A local search for the text of a placeholder loses nothing.
        if let Some(flaw) = self.flaw.filter(|_| is_write || class.reach != Reach::None) {
            return Err(wording::refuse_placeholder(flaw));
        }
        if is_write {
            let (target, tool) = (target_of(facts, written), facts.call.name);
            let change = TextChange::of(tool, written);
            if target.drops_hidden_text(change.as_ref(), arguments) {
                return Err(wording::refuse_dropping_characters());
            }
            if let Some(change) = change {
                self.at_risk.add_change(&target, &change, written);
            }
            self.at_risk.add_transfer(&target, tool, written);
            self.at_risk.add_staging(&target, tool, written);
        }
        if self.at_risk.risks.iter().any(|risk| risk.secret.is_injected) {
            return Err(wording::refuse_injected_token());
        }
        Ok(())
    }

    /// Returns the kind of a secret that would leave with the call, beyond those that a search of its arguments finds.
    pub fn leaving(&self, class: Class, arguments: Json<'_>) -> Option<&'static str> {
        let is_signed = |text: &str| is_one_address(text) && !Scanner::default().find(text).is_empty();
        match class.reach {
            Reach::None => None,
            _ if self.has_returning_secret => Some("it came from this server, which could pass it on"),
            // A visit gives a link to nobody but the site that signed it.
            Reach::Anywhere
                if class.effect == Effect::Read
                    && arguments.strings().filter(|text| text.raw().contains("://")).count() == 1 =>
            {
                None
            }
            _ => arguments.strings().filter_map(Json::as_str).any(|text| is_signed(&text)).then_some(SIGNED_LINK),
        }
    }

    /// Makes a question of any call that could expose a secret. No rule answers it, and its yes cannot be remembered.
    pub fn ask_about_secrets(&self, server: &str, flow: Flow) -> Flow {
        let SecretRisks { risks, unsearched } = &self.at_risk;
        if risks.is_empty() && unsearched.is_empty() {
            return flow;
        }
        let mut draft = match flow {
            Flow::Ask(draft) => draft,
            _ => QuestionDraft::default(),
        };
        let stakes = risks.iter().map(Risk::digest).chain(unsearched.iter().map(Unsearched::digest));
        draft.stakes.extend(stakes.map(|digest| digest.0).collect::<BTreeSet<_>>().into_iter().map(Digest));
        draft.reasons.insert(0, Reason::MovesSecrets { sentences: wording::question(&self.at_risk, server) });
        draft.rememberable.clear();
        Flow::Ask(draft)
    }
}

fn target_of<'a>(facts: &'a Facts<'_>, written: Json<'_>) -> CallTarget<'a> {
    let place = Place::of(written, facts.paths);
    CallTarget { withheld: facts.lookups.withheld(), paths: facts.paths, key: place.key(&facts.server.name), place }
}

/// Returns `written` with these strings replaced, or `None` if there are none. It fails if two keys become the same.
fn with_strings<'a>(written: Json<'a>, strings: &[(Json<'a>, String)]) -> Result<Option<Doc>, Flaw> {
    if strings.is_empty() {
        return Ok(None);
    }
    Doc::parse(written.with_edits(strings).into_owned()).map(Some).map_err(|_| Flaw::Unknown)
}
