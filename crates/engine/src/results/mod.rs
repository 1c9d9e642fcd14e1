//! The one gate for text that a server wrote, on its way to the client. The context is labelled before anything passes.

mod findings;
mod notices;
mod origin;
mod withhold;

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use toolweir_inspect::detect::{Genre, Model};
use toolweir_inspect::finding::Finding;
use toolweir_inspect::parallel::both;
use toolweir_inspect::secrets::{LONGEST_WORD, Secret, changed_files, is_secret_name, splice};
use toolweir_inspect::{addresses, hidden};
use toolweir_policy::class::Returns;
use toolweir_policy::config::OnFinding;
use toolweir_policy::decide::restore::Place;
use toolweir_policy::{Refusal, RefusalCode, path_arguments};
use toolweir_wire::{Doc, Json, Kind, bridge, quote};

use crate::{Caller, vault};
use findings::{NOTICE, TOLD_PER_TEXT};
use withhold::Withholding;

const ADDRESSES: usize = 4000;

/// How many of a diff's files are read for their secrets.
const DIFFED_FILES: usize = 256;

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
struct Reading<'a> {
    withholding: Withholding<'a>,
    edits: Vec<(Json<'a>, String)>,
    prints: Vec<u64>,
    given: Vec<String>,
}

impl Caller {
    /// `json` as the client may have it, or `None` if it can pass as it is.
    pub fn release(&self, source: Source<'_>, json: Json<'_>) -> Result<Option<Doc>, Refusal> {
        self.release_answer(source, Json::ABSENT, json)
    }

    /// Like `release`, for the result of a call with these arguments. Like an error, it ends with a notice of any change.
    pub fn release_answer(
        &self,
        source: Source<'_>,
        arguments: Json<'_>,
        json: Json<'_>,
    ) -> Result<Option<Doc>, Refusal> {
        let before = self.label(source.server, source.tool, source.returns)?;
        let gives = source.gives == Gives::Addresses
            || (source.gives == Gives::WhileNothingIsPrivate && before.private.is_empty());
        self.learn_from_whole_files(source.server, arguments, json);
        let (mut findings, scanner) = (Vec::new(), self.vault.scanner(&self.engine, source.server));
        let detects = self.engine.catalog().config.detection.results != OnFinding::DangerOff;
        let mut reading = self.read(source, arguments, json, gives, detects.then_some(&mut findings))?;
        // A secret that was told by its name in one place may stand without it in another.
        if !Rc::ptr_eq(&scanner, &self.vault.scanner(&self.engine, source.server)) {
            reading = self.read(source, arguments, json, gives, None)?;
        }
        let Reading { withholding, edits, prints, given } = reading;
        if withholding.has_signed_link {
            self.label(source.server, source.tool, Returns { private: true, ..source.returns })?;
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
                RefusalCode::BadResult,
                "the server's answer had keys that differ only in what was removed from them, and was withheld",
            )
        };
        let edited = (!edits.is_empty())
            .then(|| Doc::parse(json.with_edits(&edits).into_owned()).map_err(unreadable))
            .transpose()?;
        let (changes, mut released) = (withholding.changes, edited);
        let mut change = |change: &dyn Fn(Json<'_>) -> Option<Doc>| {
            released = change(released.as_ref().map_or(json, Doc::root)).or(released.take());
        };
        if !changes.binaries.is_empty() {
            change(&|result| changes.without_binaries(result));
        }
        if !findings.is_empty() && json.get("content").items().next().is_some() {
            change(&|result| bridge::with_notice(result, NOTICE));
        }
        if let Some(notice) = changes.notice().filter(|_| arguments.is_present() || json.get("code").is_present()) {
            change(&|result| notices::with_notice(result, &notice));
        }
        Ok(released)
    }

    /// A number beside a path asks for a part of the file, such as its `tail`. A diff shows parts of the files under it.
    fn learn_from_whole_files(&self, server: &str, arguments: Json<'_>, result: Json<'_>) {
        let changed: BTreeSet<_> = changed_files(result.raw()).take(DIFFED_FILES).collect();
        if (!changed.is_empty() || arguments.members().any(|(_, value)| value.kind() == Kind::Number))
            && let Some(settings) =
                self.engine.catalog().servers.get(server).filter(|server| server.settings.url.is_none())
            && let [path] = &path_arguments(arguments, false)[..]
            && let Place::File(path) = Place::file(path, &self.engine.paths)
        {
            let scanner = self.vault.scanner(&self.engine, server);
            let names = changed.into_iter().flat_map(|name| [Some(name), name.strip_prefix("b/")]).flatten();
            for file in names.map(|name| path.join(name.trim_start_matches('/'))).chain([path.clone()]) {
                let values = vault::secrets_in_part(settings, &scanner, &file, result.raw());
                values.iter().for_each(|value| self.vault.search_for(server, value));
            }
        }
    }

    fn read<'a>(
        &'a self,
        source: Source<'a>,
        arguments: Json<'a>,
        json: Json<'a>,
        gives: bool,
        mut findings: Option<&mut Vec<Finding>>,
    ) -> Result<Reading<'a>, Refusal> {
        let (scanner, runs) = (self.vault.scanner(&self.engine, source.server), self.runs()?);
        let withholding = Withholding::new(self, source.server, arguments);
        let (mut reading, mut passed) =
            (Reading { withholding, edits: Vec::new(), prints: Vec::new(), given: Vec::new() }, "");
        let binaries = LazyCell::new(|| {
            let mut starts = HashSet::new();
            notices::binaries(json, &mut starts);
            starts
        });
        for string in json.strings().filter(|string| string.raw().len() >= 8 || !string.raw().is_ascii()) {
            // A long text often comes twice: as content, and as structure.
            if string.raw() == passed {
                continue;
            }
            let (name, original) =
                (string.key().and_then(Json::as_str).unwrap_or_default(), string.as_str().unwrap_or_default());
            let removed = hidden::smuggled(&original);
            if !removed.is_empty() {
                reading.withholding.note_removed(&original, &removed);
            }
            let cleaned = splice(&original, removed.into_iter().map(|run| (run, "")));
            let is_binary = matches!(&*name, "blob" | "data") && binaries.contains(&string.raw().as_ptr());
            let findings = findings.as_deref_mut().filter(|findings| findings.len() < TOLD_PER_TEXT);
            let wants_more = findings.is_some();
            let examine =
                || wants_more.then(|| Model::BUILT_IN.examine_part(&original, Genre::Result, json.raw().len()));
            let search = || match is_binary {
                true => {
                    Vec::from_iter(scanner.find_in_binary(&cleaned).map(|kind| Secret { span: 0..cleaned.len(), kind }))
                }
                false => scanner.find_under(&name, &cleaned),
            };
            let (found, secrets) = both(original.len(), examine, search);
            if let Some((found, findings)) = found.zip(findings) {
                self.sift(source, &original, found, findings)?;
            }
            let text = match secrets.first() {
                Some(secret) if is_binary => reading.withholding.binary(&cleaned, secret.kind)?.into(),
                _ => reading.withholding.text(&name, &cleaned, secrets)?,
            };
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
        let scanner = self.vault.scanner(&self.engine, server);
        let edits: Vec<_> = json
            .strings()
            .filter_map(|string| {
                let (name, text) = (string.key().and_then(Json::as_str).unwrap_or_default(), string.as_str()?);
                // A variable that the call goes on to use may hold a command, whatever its name.
                let is_used =
                    || [format!("${name}"), format!("${{{name}")].iter().any(|used| json.raw().contains(used));
                let found = scanner.find_to_hide(if is_secret_name(&name) && is_used() { "" } else { &name }, &text);
                let mark = |secret: &Secret| format!("[{}, {} characters]", secret.kind, secret.span.len());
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
