//! Finds credentials in text, also behind an encoding.

mod opaque;
mod placeholder;
mod shapes;

use std::borrow::Cow;
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;

use crate::encoded;
pub use placeholder::{PLACEHOLDER_PREFIX, TAG_DIGITS, as_blob, placeholder, placeholders};
pub use shapes::LONGEST_WORD;

const CONFIGURED: &str = "configured secret";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Secret {
    /// For a secret in base64 or hex, the whole encoded stretch.
    pub span: Range<usize>,
    pub kind: &'static str,
}

#[derive(Debug, Default)]
pub struct Scanner {
    known: Option<AhoCorasick>,
}

impl Scanner {
    /// Shorter values would match ordinary words.
    const SHORTEST_KNOWN: usize = 6;

    /// A scanner that also finds these exact values, whatever their shape.
    pub fn knowing<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        // Short values make short encodings, which the search for long runs would miss.
        let spellings = |value: &str| {
            let base64 = base64::engine::general_purpose::STANDARD_NO_PAD.encode(value);
            let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            [value.into(), escaped, base64, hex::encode(value), hex::encode_upper(value)]
        };
        let values = values.into_iter().filter(|value| value.len() >= Self::SHORTEST_KNOWN);
        let patterns: Vec<String> = values.flat_map(spellings).collect();
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&patterns);
        Self {
            known: (!patterns.is_empty()).then(|| build().expect("configured secrets are far below the size limit")),
        }
    }

    /// In order, and never overlapping.
    pub fn find(&self, text: &str) -> Vec<Secret> {
        let mut found = Vec::new();
        self.search(text.as_bytes(), 2, &mut found);
        merged(found)
    }

    /// Like `find`, for the value of a variable or JSON member, whose name may say that it is a secret.
    pub fn find_under(&self, name: &str, value: &str) -> Vec<Secret> {
        match self.find(value) {
            found if found.is_empty() && shapes::is_assigned_secret(name, value) => {
                vec![Secret { span: 0..value.len(), kind: shapes::ASSIGNED }]
            }
            found => found,
        }
    }

    /// Like `find_under`, for text that the user must be able to judge with these parts left out.
    pub fn find_to_hide(&self, name: &str, value: &str) -> Vec<Secret> {
        let (text, found) = (value.as_bytes(), self.find_under(name, value));
        // Its name has told the user what it is for.
        if shapes::is_assigned_secret(name, value) {
            return found;
        }
        let parts = found.into_iter().flat_map(|secret| opaque::parts_to_hide(text, secret));
        merged(parts.chain(self.known_in(text)).collect())
    }

    /// `text` with each secret replaced by the name of its kind.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        splice(text, self.find(text).into_iter().map(|secret| (secret.span, format!("[{}]", secret.kind))))
    }

    fn known_in(&self, text: &[u8]) -> impl Iterator<Item = Secret> {
        let hits = self.known.iter().flat_map(move |known| known.find_iter(text));
        hits.map(|hit| Secret { span: hit.range(), kind: CONFIGURED })
    }

    fn search(&self, text: &[u8], layers: u8, found: &mut Vec<Secret>) {
        if text.len() < Self::SHORTEST_KNOWN {
            return;
        }
        shapes::find(text, found);
        found.extend(self.known_in(text));
        if layers > 0 {
            encoded::each_decoding(text, |span, decoded| {
                let mut inside = Vec::new();
                self.search(decoded, layers - 1, &mut inside);
                if let Some(starts) =
                    (!inside.is_empty()).then(|| encoded::starts(&text[span.clone()], decoded)).flatten()
                {
                    let place = |inner: &Range<usize>| span.start + starts[inner.start]..span.start + starts[inner.end];
                    return found.extend(inside.iter().map(|secret| Secret { span: place(&secret.span), ..*secret }));
                }
                // One that was plain to see as well has been found already, with a tighter span.
                let is_hidden = |secret: &Secret| {
                    memchr::memmem::find(&text[span.clone()], &decoded[secret.span.clone()]).is_none()
                };
                if let Some(secret) = inside.iter().take(64).find(|secret| is_hidden(secret)).or(inside.get(64)) {
                    found.push(Secret { span: span.clone(), kind: secret.kind });
                }
            });
        }
    }
}

fn merged(mut found: Vec<Secret>) -> Vec<Secret> {
    found.sort_by_key(|secret| (secret.span.start, usize::MAX - secret.span.end));
    found.dedup_by(|later, earlier| {
        let overlaps = later.span.start < earlier.span.end;
        if overlaps {
            earlier.span.end = earlier.span.end.max(later.span.end);
        }
        overlaps
    });
    found
}

/// Whether a variable, header or flag of this name usually holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase().replace('-', "_");
    shapes::names_a_secret(&name) || ["_KEY", "AUTHORIZATION", "COOKIE", "_PAT"].iter().any(|end| name.ends_with(end))
}

/// `text` with each span replaced. The spans are in order and do not overlap.
pub fn splice<T: AsRef<str>>(text: &str, edits: impl IntoIterator<Item = (Range<usize>, T)>) -> Cow<'_, str> {
    let (mut out, mut copied) = (String::new(), 0);
    for (span, replacement) in edits {
        out.extend([&text[copied..span.start], replacement.as_ref()]);
        copied = span.end;
    }
    if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
}
