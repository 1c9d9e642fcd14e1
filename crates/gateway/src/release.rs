//! The one gate for text that a server wrote, on its way to the client. The context is labelled before anything passes.

use std::borrow::Cow;
use std::rc::Rc;

use toolweir_inspect::detect::{Genre, Model};
use toolweir_inspect::finding::Finding;
use toolweir_inspect::parallel::both;
use toolweir_inspect::secrets::{LONGEST_WORD, splice};
use toolweir_inspect::{addresses, hidden};
use toolweir_policy::Refusal;
use toolweir_policy::class::Returns;
use toolweir_policy::config::OnFinding;
use toolweir_wire::{Doc, Json, bridge, quote};

use crate::Context;
use crate::alarm::{NOTICE, TOLD_PER_TEXT};

const ADDRESSES: usize = 4000;

/// Where a text comes from.
#[derive(Debug, Clone, Copy)]
pub struct Source<'a> {
    pub server: &'a str,
    pub tool: &'a str,
    pub returns: Returns,
    pub gives: Gives,
}

/// Whether the addresses in a text count as given. Where the model could have put private data into one, they do not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gives {
    Nothing,
    /// The server has a network of its own.
    WhileNothingIsPrivate,
    /// The call was a visit to a given address.
    Addresses,
}

/// What one pass over a message's strings has found.
#[derive(Default)]
struct Reading<'a> {
    edits: Vec<(Json<'a>, String)>,
    prints: Vec<u64>,
    given: Vec<String>,
}

impl Context {
    /// `json` as the client may have it, or `None` if it can pass as it is.
    pub fn release(&self, source: Source<'_>, json: Json<'_>) -> Result<Option<Doc>, Refusal> {
        let before = self.label(source.server, source.tool, source.returns)?;
        let gives = source.gives == Gives::Addresses
            || (source.gives == Gives::WhileNothingIsPrivate && before.private.is_empty());
        let (mut findings, scanner) = (Vec::new(), self.vault.scanner(&self.gateway, source.server));
        let detects = self.gateway.catalog().config.detection.results != OnFinding::DangerOff;
        let mut reading = self.read(source, json, gives, detects.then_some(&mut findings))?;
        // A secret that was told by its name in one place may stand without it in another.
        if !Rc::ptr_eq(&scanner, &self.vault.scanner(&self.gateway, source.server)) {
            reading = self.read(source, json, gives, None)?;
        }
        let Reading { edits, prints, given } = reading;
        self.raise(source, &findings)?;
        if !prints.is_empty() {
            self.remember_private(source.server, &prints)?;
        }
        if !given.is_empty() {
            self.give(given.iter().map(String::as_str))?;
        }
        let unreadable = |_| {
            Refusal::new(
                "bad-result",
                "the server's answer had keys that differ only in what was removed from them, and was withheld",
            )
        };
        let edited = (!edits.is_empty())
            .then(|| Doc::parse(json.with_edits(&edits).into_owned()).map_err(unreadable))
            .transpose()?;
        let takes_notice = !findings.is_empty() && json.get("content").items().next().is_some();
        Ok(takes_notice
            .then(|| bridge::with_notice(edited.as_ref().map_or(json, Doc::root), NOTICE))
            .flatten()
            .or(edited))
    }

    fn read<'a>(
        &self,
        source: Source<'_>,
        json: Json<'a>,
        gives: bool,
        mut findings: Option<&mut Vec<Finding>>,
    ) -> Result<Reading<'a>, Refusal> {
        let (scanner, runs) = (self.vault.scanner(&self.gateway, source.server), self.runs()?);
        let (mut reading, mut passed) = (Reading::default(), "");
        for string in json.strings().filter(|string| string.raw().len() >= 8 || !string.raw().is_ascii()) {
            // A long text often comes twice: as content, and as structure.
            if string.raw() == passed {
                continue;
            }
            let (name, original) =
                (string.key().and_then(Json::as_str).unwrap_or_default(), string.as_str().unwrap_or_default());
            let cleaned = hidden::without_smuggled(&original);
            let findings = findings.as_deref_mut().filter(|findings| findings.len() < TOLD_PER_TEXT);
            let wants_more = findings.is_some();
            let examine =
                || wants_more.then(|| Model::BUILT_IN.examine_part(&original, Genre::Result, json.raw().len()));
            let (found, secrets) = both(original.len(), examine, || scanner.find_under(&name, &cleaned));
            if let Some((found, findings)) = found.zip(findings) {
                self.sift(source, &original, found, findings)?;
            }
            let swaps = secrets.into_iter().map(|secret| {
                let is_blob =
                    ["blob", "data"].contains(&&*name) && secret.span.len() == cleaned.len() && cleaned.len() > 200;
                let placeholder =
                    self.vault.put(&self.gateway, source.server, &cleaned[secret.span.clone()], is_blob)?;
                Ok((secret.span, placeholder))
            });
            let text = splice(&cleaned, swaps.collect::<Result<Vec<_>, Refusal>>()?);
            if source.returns.private {
                runs.fingerprints(&text, &mut reading.prints);
            }
            if gives {
                reading.given.extend(addresses::find(&text).take(ADDRESSES - reading.given.len()).map(String::from));
            }
            if matches!(text, Cow::Owned(_)) || matches!(cleaned, Cow::Owned(_)) {
                reading.edits.push((string, quote(&text)));
            } else if text.len() > LONGEST_WORD {
                passed = string.raw();
            }
        }
        Ok(reading)
    }

    /// `json` for the queue and the form, which must hold no secret.
    pub fn masked(&self, server: &str, json: Json<'_>) -> String {
        let scanner = self.vault.scanner(&self.gateway, server);
        let edits: Vec<_> = json
            .strings()
            .filter_map(|string| {
                let (name, text) = (string.key().and_then(Json::as_str).unwrap_or_default(), string.as_str()?);
                let found = scanner.find_to_hide(&name, &text);
                let mark = |secret: &toolweir_inspect::secrets::Secret| {
                    format!("[{}, {} characters]", secret.kind, secret.span.len())
                };
                // Some clients escape every letter beyond ASCII, which nobody can read.
                (!found.is_empty() || string.raw().contains("\\u")).then(|| {
                    (string, quote(&splice(&text, found.iter().map(|secret| (secret.span.clone(), mark(secret))))))
                })
            })
            .collect();
        let masked = json.with_edits(&edits);
        if edits.is_empty() || Doc::parse(masked.as_ref()).is_ok() {
            masked.into()
        } else {
            format!("{{\"masked\":{}}}", quote(&masked))
        }
    }
}
