//! A text together with the places of its secrets.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use toolweir_inspect::secrets::{SIGNED_LINK, Scanner, SecretFile, is_weak, placeholders};
use toolweir_wire::Json;

use super::place::LineDigest;
use super::withheld::WithheldSecret;

/// The secrets are in order. Lines end with `\n` alone, as editing tools read them.
#[derive(Clone, Default)]
pub struct TextWithSecrets {
    pub text: String,
    pub secrets: Vec<(Range<usize>, Arc<WithheldSecret>)>,
}

impl TextWithSecrets {
    /// Returns the string `written` with a secret in place of each placeholder that `secret_behind` knows.
    pub(super) fn restore(written: Json<'_>, secret_behind: impl Fn(&str) -> Option<Arc<WithheldSecret>>) -> Self {
        let (text, mut restored, mut copied) = (written.as_str().unwrap_or_default(), Self::default(), 0);
        for span in placeholders(&text) {
            let Some(secret) = secret_behind(&text[span.clone()]) else { continue };
            restored.text += &text[copied..span.start].replace("\r\n", "\n");
            let start = restored.text.len();
            restored.text += &secret.spelling.replace("\r\n", "\n");
            restored.secrets.push((start..restored.text.len(), secret));
            copied = span.end;
        }
        restored.text += &text[copied..].replace("\r\n", "\n");
        restored
    }

    /// Adds `part` of `other`, with the secrets that lie wholly in it.
    pub(super) fn append(&mut self, other: &Self, part: Range<usize>) {
        let shift = |at: usize| at - part.start + self.text.len();
        let later = &other.secrets[other.secrets.partition_point(|(span, _)| span.start < part.start)..];
        let inside = later.iter().take_while(|(span, _)| span.end <= part.end);
        self.secrets.extend(inside.map(|(span, secret)| (shift(span.start)..shift(span.end), secret.clone())));
        self.text += &other.text[part];
    }

    /// Returns the secret that a cut at the offset `at` would split in two.
    pub(super) fn secret_across(&self, at: usize) -> Option<Arc<WithheldSecret>> {
        let (span, secret) = self.secrets.get(self.secrets.partition_point(|(span, _)| span.end <= at))?;
        (span.start < at).then(|| secret.clone())
    }

    /// Returns each secret with the line around it.
    pub(super) fn secret_lines(&self) -> impl Iterator<Item = (LineDigest, &Arc<WithheldSecret>)> {
        let (mut line, mut end) = (LineDigest::ANY, 0);
        self.secrets.iter().map(move |(span, secret)| {
            if span.end > end {
                let around = self.line_around(span);
                (line, end) = (LineDigest::new(&self.text[around.clone()]), around.end);
            }
            (line, secret)
        })
    }

    /// Returns the secrets that their own line does not give away, such as those under `kind: Secret`.
    pub(super) fn secrets_known_by_other_lines(&self) -> impl Iterator<Item = &Arc<WithheldSecret>> {
        let (mut line, mut found) = (0..0, Vec::new());
        let secrets = self.secrets.iter().filter(move |(span, secret)| {
            if span.end > line.end {
                line = self.line_around(span);
                found = spans_of_secrets(None, &self.text[line.clone()]);
            }
            secret.spelling.contains('\n') || !covers(&found, span.start - line.start..span.end - line.start)
        });
        secrets.map(|(_, secret)| secret)
    }

    /// Returns the secrets that a gateway with no memory would show from this text, but not from the text `before`.
    /// A secret that was not in `before` counts as hidden there.
    pub(super) fn exposed_since(&self, before: &Self, file: Option<&SecretFile>) -> Vec<Arc<WithheldSecret>> {
        let is_hidden = self.recognised_values(file);
        if is_hidden.values().all(|is_hidden| *is_hidden) {
            return Vec::new();
        }
        let was_hidden = before.recognised_values(file);
        let exposed = self.secrets.iter().filter(|(span, secret)| {
            let value = &self.text[span.clone()];
            // Every gateway knows an injected token from the config.
            !secret.is_injected && !is_hidden[value] && was_hidden.get(value) != Some(&false)
        });
        exposed.map(|(_, secret)| secret.clone()).collect()
    }

    /// Says of each secret's value whether the text alone is enough to withhold it everywhere in the text.
    fn recognised_values(&self, file: Option<&SecretFile>) -> HashMap<&str, bool> {
        let found = if self.secrets.is_empty() { Vec::new() } else { spans_of_secrets(file, &self.text) };
        let mut values = HashMap::new();
        for (span, _) in &self.secrets {
            let (value, is_found) = (&self.text[span.clone()], covers(&found, span.clone()));
            let so_far = values.entry(value).or_insert(is_found);
            // A value that is found once is withheld wherever it stands, unless it could be an ordinary word.
            *so_far = if is_weak(value.as_bytes()) { *so_far && is_found } else { *so_far || is_found };
        }
        values
    }

    fn line_around(&self, span: &Range<usize>) -> Range<usize> {
        let start = self.text[..span.start].rfind('\n').map_or(0, |at| at + 1);
        start..self.text[span.end..].find('\n').map_or(self.text.len(), |at| span.end + at)
    }
}

fn spans_of_secrets(file: Option<&SecretFile>, text: &str) -> Vec<Range<usize>> {
    let found = Scanner::default().find_in_file(file, "", text).into_iter();
    found.filter(|secret| secret.kind != SIGNED_LINK).map(|secret| secret.span).collect()
}

/// Whether one of the `spans`, which are in order, holds all of `inner`.
fn covers(spans: &[Range<usize>], inner: Range<usize>) -> bool {
    spans.get(spans.partition_point(|span| span.end < inner.end)).is_some_and(|span| span.start <= inner.start)
}
