//! What stands in for a secret.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem::Finder;

/// Text that starts with this is never taken for a secret.
pub const PLACEHOLDER_PREFIX: &str = "TOOLWEIR_SECRET_";

/// The number of hexadecimal digits in a placeholder's tag.
pub const TAG_DIGITS: usize = 16;

const BYTES: usize = PLACEHOLDER_PREFIX.len() + TAG_DIGITS;

/// `tag` tells one secret from another, and must not let it be guessed.
pub fn placeholder(tag: &str) -> String {
    format!("{PLACEHOLDER_PREFIX}{tag}")
}

/// For a field that clients check to be base64.
pub fn as_blob(placeholder: &str) -> String {
    STANDARD.encode(placeholder)
}

/// The placeholders in `text`, plain or as blobs, in order and with their places. The prefix alone is none.
pub fn placeholders(text: &str) -> Vec<(Range<usize>, String)> {
    static PLAIN: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(PLACEHOLDER_PREFIX));
    static BLOB: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(&as_blob(&PLACEHOLDER_PREFIX[..15])).into_owned());
    let plain = PLAIN.find_iter(text.as_bytes()).map(|start| start..start + BYTES);
    let blobs = BLOB.find_iter(text.as_bytes()).map(|start| start..start + BYTES.div_ceil(3) * 4);
    let decoded = |span| String::from_utf8(STANDARD.decode(text.get(span)?).ok()?).ok();
    let mut found: Vec<_> = plain.filter_map(|span| Some((span.clone(), text.get(span)?.to_owned()))).collect();
    found.extend(blobs.filter_map(|span| Some((span.clone(), decoded(span)?))));
    found.retain(|(_, placeholder)| {
        let tag = placeholder.strip_prefix(PLACEHOLDER_PREFIX).unwrap_or_default();
        tag.len() == TAG_DIGITS && tag.bytes().all(|digit| digit.is_ascii_hexdigit())
    });
    found.sort_by_key(|(span, _)| span.start);
    found
}
