//! Tells when a hidden file of a project holds nothing to hide, so that git and searches work as they do unconfined.

use std::path::Path;

use toolweir_inspect::secrets::Scanner;
use toolweir_policy::config::credentials;
use toolweir_policy::protected::Protection;

use crate::git::repository;

/// A larger file stays hidden unread.
pub const SHOWN_BYTES: u64 = 4 << 20;

/// Whether a server may read `content`, which the file at `path` in a place of this `kind` holds now.
pub fn may_show(path: &Path, kind: Protection, content: &[u8]) -> bool {
    (kind == Protection::Settings && str::from_utf8(content).is_ok_and(are_plain_settings))
        || repository::is_staged(path, content)
}

/// Whether a text is settings, none of which has a secret's name or shape. A short token has no shape, so names count
/// too.
fn are_plain_settings(text: &str) -> bool {
    let words: Vec<_> = text
        .split(['"', '\'', '\n', ':', '=', ',', '{', '}', '[', ']'])
        .map(str::trim)
        .filter(|word| !word.is_empty())
        .collect();
    let is_reference =
        |value: &str| value.ends_with('$') || value.starts_with('$') || ["true", "false", "null"].contains(&value);
    let names_secret = |pair: &[&str]| !credentials::in_value(pair[0], pair[1]).is_empty() && !is_reference(pair[1]);
    (text.contains(['{', '=']) || words.is_empty())
        && !words.windows(2).any(names_secret)
        && Scanner::default().find(text).is_empty()
}
