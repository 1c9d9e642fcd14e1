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

/// Where the placeholders in `text` are, plain or as blobs, in order. The prefix alone is none.
pub fn placeholders(text: &str) -> Vec<Range<usize>> {
    static PLAIN: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(PLACEHOLDER_PREFIX));
    static BLOB: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(&as_blob(&PLACEHOLDER_PREFIX[..15])).into_owned());
    let text = text.as_bytes();
    let plain = PLAIN.find_iter(text).map(|start| start..start + BYTES);
    let mut found: Vec<_> = plain.filter(|span| text.get(span.clone()).is_some_and(is_placeholder)).collect();
    let decoded = |span: &Range<usize>| STANDARD.decode(text.get(span.clone())?).ok();
    let blobs = BLOB.find_iter(text).map(|start| start..start + BYTES.div_ceil(3) * 4);
    found.extend(blobs.filter(|span| decoded(span).is_some_and(|decoded| is_placeholder(&decoded))));
    found.sort_by_key(|span| span.start);
    found
}

fn is_placeholder(text: &[u8]) -> bool {
    let tag = text.strip_prefix(PLACEHOLDER_PREFIX.as_bytes());
    tag.is_some_and(|tag| tag.len() == TAG_DIGITS && tag.iter().all(u8::is_ascii_hexdigit))
}
