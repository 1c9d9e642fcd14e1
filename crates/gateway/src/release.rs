//! The one gate for text that a server wrote, on its way to the client. The context is labelled before anything passes.

use std::borrow::Cow;

use base64::Engine;
use toolweir_inspect::detect::{Genre, Model};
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

impl Context {
    /// `json` as the client may have it, or `None` if it can pass as it is.
    pub fn release(&self, source: Source<'_>, json: Json<'_>) -> Result<Option<Doc>, Refusal> {
        let mut findings = Vec::new();
        let before = self.label(source.server, source.tool, source.returns)?;
        let gives = source.gives == Gives::Addresses
            || (source.gives == Gives::WhileNothingIsPrivate && before.private.is_empty());
        let (scanner, runs) = (self.vault.scanner(&self.gateway, source.server), self.runs()?);
        let (mut edits, mut prints, mut given, mut passed) = (Vec::new(), Vec::new(), Vec::new(), "");
        let detects = self.gateway.catalog().config.detection.results != OnFinding::DangerOff;
        for string in json.strings().filter(|string| string.raw().len() >= 8 || !string.raw().is_ascii()) {
            // A long text often comes twice: as content, and as structure.
            if string.raw() == passed {
                continue;
            }
            let (name, original) =
                (string.key().and_then(Json::as_str).unwrap_or_default(), string.as_str().unwrap_or_default());
            let (cleaned, wants_more) =
                (hidden::without_smuggled(&original), detects && findings.len() < TOLD_PER_TEXT);
            let (found, secrets) = both(
                original.len(),
                || {
                    if wants_more {
                        Model::BUILT_IN.examine_part(&original, Genre::Result, json.raw().len())
                    } else {
                        Vec::new()
                    }
                },
                || scanner.find_under(&name, &cleaned),
            );
            self.sift(source, &original, found, &mut findings)?;
            let swaps = secrets.into_iter().map(|secret| {
                let placeholder = self.vault.put(&self.gateway, source.server, &cleaned[secret.span.clone()])?;
                // Clients check that such a field is base64.
                let is_blob =
                    ["blob", "data"].contains(&&*name) && secret.span.len() == cleaned.len() && cleaned.len() > 200;
                Ok((
                    secret.span,
                    if is_blob { base64::engine::general_purpose::STANDARD.encode(placeholder) } else { placeholder },
                ))
            });
            let text = splice(&cleaned, swaps.collect::<Result<Vec<_>, Refusal>>()?);
            if source.returns.private {
                runs.fingerprints(&text, &mut prints);
            }
            if gives {
                given.extend(addresses::find(&text).take(ADDRESSES - given.len()).map(String::from));
            }
            if matches!(text, Cow::Owned(_)) || matches!(cleaned, Cow::Owned(_)) {
                edits.push((string, quote(&text)));
            } else if text.len() > LONGEST_WORD {
                passed = string.raw();
            }
        }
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
                (!found.is_empty()).then(|| {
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
