//! Takes the secrets out of one message, and records where they and any removed characters stood.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use toolweir_inspect::hidden;
use toolweir_inspect::secrets::{Quoting, SIGNED_LINK, Secret, as_blob, has_prefix, placeholders, splice};
use toolweir_policy::builtin::SOURCE;
use toolweir_policy::decide::restore::{CleanedLines, LineDigest, Meaning, Place, WithheldSecret, lines_around};
use toolweir_store::DigestKey;
use toolweir_wire::Json;

use super::notices::Changes;
use super::origin::Origins;
use crate::caller::Caller;
use crate::vault;

pub struct Withholding<'a> {
    caller: &'a Caller,
    key: DigestKey,
    server: &'a str,
    /// Of the call that the message answers, if it answers one.
    arguments: Json<'a>,
    must_open_vault: bool,
    pub changes: Changes,
    pub has_signed_link: bool,
}

impl<'a> Withholding<'a> {
    pub fn new(caller: &'a Caller, key: DigestKey, server: &'a str, arguments: Json<'a>) -> Self {
        // A hook changes no result, so nobody will ask it for a value.
        let must_open_vault = server != SOURCE;
        Self { caller, key, server, arguments, must_open_vault, changes: Changes::default(), has_signed_link: false }
    }

    /// Returns `text`, which stands under the key `name`, with a placeholder for each of `secrets` but a link's.
    pub fn text<'t>(&mut self, name: &str, text: &'t str, mut secrets: Vec<Secret>) -> Cow<'t, str> {
        self.has_signed_link |= secrets.iter().any(|secret| secret.kind == SIGNED_LINK);
        secrets.retain(|secret| secret.kind != SIGNED_LINK);
        if secrets.is_empty() && !has_prefix(text) {
            return text.into();
        }
        let (origins, mut swaps) = (self.origins(text), Vec::new());
        for secret in secrets {
            let (label, quoting) = (secret.label(text, name), Quoting::after(&text[..secret.span.start]));
            let placeholder = self.put(&text[secret.span.clone()], quoting, label, origins.at(secret.span.start));
            self.changes.secrets.insert(placeholder.clone(), secret.kind);
            swaps.push((secret.span, placeholder));
        }
        let (mut swapped, mut copied, mut length) = (HashSet::new(), 0, 0);
        for (span, placeholder) in &swaps {
            length += span.start - copied;
            swapped.insert(length);
            (copied, length) = (span.end, length + placeholder.len());
        }
        let text = splice(text, swaps);
        self.note_lines(&text, &swapped);
        text
    }

    /// Returns what stands in for `base64`, whose content holds a secret of this kind.
    pub fn binary(&mut self, base64: &str, kind: &'static str) -> String {
        let placeholder = self.put(base64, Quoting::None, format!("binary content ({kind})"), self.origins("").at(0));
        self.changes.binaries.insert(placeholder.clone(), kind);
        for written in [&placeholder, &as_blob(&placeholder)] {
            self.note_lines(written, &[0].into());
        }
        as_blob(&placeholder)
    }

    /// Remembers the lines of `original` from which these runs of invisible characters were taken out.
    pub fn note_removed(&mut self, original: &str, removed: &[Range<usize>]) {
        self.changes.has_removed = true;
        let (origins, mut places) = (self.origins(original), Vec::<CleanedLines>::new());
        for (line, _) in lines_around(original, removed) {
            let Some(place) = origins.at(line.start) else { continue };
            if places.last().is_none_or(|last| last.place != *place) {
                places.push(CleanedLines { place: place.clone(), lines: HashSet::new() });
            }
            let plain = hidden::without_smuggled(&original[line]);
            let lines = LineDigest::readings(&plain).filter(|_| !plain.trim().is_empty());
            places.last_mut().expect("one was added just above").lines.extend(lines);
        }
        for cleaned in places {
            self.caller.vault.note_cleaned(self.server, cleaned);
        }
    }

    fn put(&mut self, spelling: &str, quoting: Quoting, label: String, place: Option<&Place>) -> String {
        let Caller { engine, vault, .. } = self.caller;
        if std::mem::take(&mut self.must_open_vault) {
            vault.open(engine, self.caller.context_name());
        }
        let (server, file) = (self.server.into(), place.and_then(Place::path).map(Into::into));
        vault.put(
            engine,
            self.key,
            WithheldSecret { spelling: spelling.into(), quoting, label, server, file, is_injected: false },
        )
    }

    /// Remembers the line around each placeholder in `text`. Those that start at `swapped` stand for secrets.
    fn note_lines(&self, text: &str, swapped: &HashSet<usize>) {
        // An answer may only repeat what the call said, and a yes to that call holds once.
        if !placeholders(self.arguments.raw()).is_empty() {
            return;
        }
        let (origins, spans, mut sightings) = (self.origins(text), placeholders(text), Vec::new());
        let server = self.caller.engine.catalog().servers.get(self.server).cloned();
        let mut current = None;
        for (line, spans) in lines_around(text, &spans) {
            let Some(place) = origins.at(line.start) else { continue };
            // What a folder's diff or search shows may have come from any file in it.
            let is_folder =
                || place.path().zip(server.as_ref()).is_some_and(|(path, server)| vault::is_folder(server, path));
            current = current
                .filter(|(known, _)| *known == place)
                .or_else(|| Some((place, (!is_folder()).then(|| place.key(self.server)))));
            let Some((_, Some(key))) = current else { continue };
            for line in LineDigest::readings(&text[line]).chain([LineDigest::ANY]) {
                let meaning =
                    |span: &Range<usize>| if swapped.contains(&span.start) { Meaning::Secret } else { Meaning::Itself };
                sightings.extend(spans.iter().map(|span| line.sighting(key, &text[span.clone()], meaning(span))));
            }
        }
        self.caller.vault.note_sightings(sightings);
    }

    fn origins(&self, text: &str) -> Origins {
        Origins::of(self.arguments, text, &self.caller.engine.paths)
    }
}
