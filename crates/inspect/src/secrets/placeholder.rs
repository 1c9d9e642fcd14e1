//! Writes and recognises the placeholders that stand in for secrets.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem::Finder;

use super::bytes::{prefix_while, suffix_while};

/// Text that starts with this is never taken for a secret.
pub const PLACEHOLDER_PREFIX: &str = "TOOLWEIR_SECRET_";

/// The number of hexadecimal digits in a placeholder's tag.
pub const TAG_DIGITS: usize = 16;

const BYTES: usize = PLACEHOLDER_PREFIX.len() + TAG_DIGITS;

/// Writes a placeholder. `tag` tells one secret from another, and must not let it be guessed.
pub fn placeholder(tag: &str) -> String {
    format!("{PLACEHOLDER_PREFIX}{tag}")
}

/// Encodes a placeholder for a field that clients check to be base64.
pub fn as_blob(placeholder: &str) -> String {
    STANDARD.encode(placeholder)
}

/// Returns where the placeholders in `text` are, in order: plain, as blobs, or damaged. The prefix alone is none.
pub fn placeholders(text: &str) -> Vec<Range<usize>> {
    static WORDS: LazyLock<[Finder<'_>; 2]> = LazyLock::new(|| ["SECRET", "secret"].map(Finder::new));
    static BLOB: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(&as_blob(&PLACEHOLDER_PREFIX[..15])).into_owned());
    let text = text.as_bytes();
    let words = WORDS.iter().flat_map(|word| word.find_iter(text));
    let mut found: Vec<_> = words.filter_map(|at| around(text, at..at + 6)).collect();
    let blob =
        |start| start..start + prefix_while(&text[start..], BYTES.div_ceil(3) * 4, super::bytes::is_base64).len();
    found.extend(BLOB.find_iter(text).map(blob).filter(|span| span.len() > 24));
    found.sort_by_key(|span| span.start);
    found.dedup_by(|later, earlier| later.start < earlier.end);
    found
}

/// A quicker test than `placeholders`, for text that a server wrote.
pub fn has_prefix(text: &str) -> bool {
    static PREFIX: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(PLACEHOLDER_PREFIX));
    text.len() > PLACEHOLDER_PREFIX.len() && PREFIX.find(text.as_bytes()).is_some()
}

/// Returns the plain form of a placeholder or its blob, or `None` if it is damaged.
pub fn plain_placeholder(text: &str) -> Option<String> {
    let plain = STANDARD.decode(text).ok().and_then(|decoded| String::from_utf8(decoded).ok()).unwrap_or(text.into());
    is_placeholder(plain.as_bytes()).then_some(plain)
}

/// Finds the placeholder, whole or damaged, whose second word is at `word`.
fn around(text: &[u8], word: Range<usize>) -> Option<Range<usize>> {
    let is_joint = |byte: u8| b"_-\\".contains(&byte);
    let before = &text[..word.start - suffix_while(&text[..word.start], 2, is_joint).len()];
    let first = suffix_while(before, 8, |byte| byte.is_ascii_alphabetic());
    let (start, tag_start) =
        (before.len() - first.len(), word.end + prefix_while(&text[word.end..], 2, is_joint).len());
    if text.get(start..start + BYTES).is_some_and(is_placeholder) {
        return Some(start..start + BYTES);
    }
    let tag = prefix_while(&text[tag_start..], 2 * TAG_DIGITS, |byte| byte.is_ascii_alphanumeric());
    let digits = prefix_while(tag, tag.len(), |byte| byte.is_ascii_hexdigit()).len();
    let is_cut = text[tag_start..].starts_with(b"...") || text[tag_start..].starts_with("…".as_bytes());
    let has_prefix = &text[start..tag_start] == PLACEHOLDER_PREFIX.as_bytes();
    // One letter of the first word may be wrong, missing or in another place.
    let is_alike =
        || first.len() >= 7 && first.iter().filter(|byte| b"TOLWEIR".contains(&byte.to_ascii_uppercase())).count() >= 7;
    ((has_prefix && (!tag.is_empty() || is_cut)) || (digits >= 8 && is_alike())).then_some(start..tag_start + tag.len())
}

fn is_placeholder(text: &[u8]) -> bool {
    let tag = text.strip_prefix(PLACEHOLDER_PREFIX.as_bytes());
    tag.is_some_and(|tag| tag.len() == TAG_DIGITS && tag.iter().all(u8::is_ascii_hexdigit))
}
