//! Finds the value in a file that holds nothing else, such as Rails' `master.key` or Docker's `secrets/db_password`.

use std::path::Path;

use super::bytes::LONGEST_WORD;
use super::names::{NameHint, hint_of, is_plain_key, may_give_hint};
use super::settings::{Setting, ValueForm};
use super::values::is_random;
use super::{ASSIGNED, Secret};

/// A file whose name says that its content is a secret.
#[derive(Debug, Clone, Copy)]
pub struct SecretFile(NameHint);

impl SecretFile {
    pub fn named(path: &str) -> Option<Self> {
        let tail = &path.as_bytes()[path.len().saturating_sub(64)..];
        if !may_give_hint(tail) || path.contains("://") && !path.starts_with("file://") {
            return None;
        }
        let (name, folder) = (Path::new(path).file_name()?.to_str()?, Path::new(path).parent()?);
        let stem = name.strip_suffix(".txt").unwrap_or(name).as_bytes();
        let is_among_secrets = || folder.ends_with("secrets") || folder.ends_with(".secrets");
        match hint_of(stem) {
            Some(NameHint::Authorization | NameHint::Cookies) => None,
            Some(hint) => Some(Self(hint)),
            None => (is_plain_key(stem) || is_among_secrets()).then_some(Self(NameHint::Maybe)),
        }
    }

    /// Finds the file's value in `text`, which may also have a heading, line numbers, other files or a diff's signs.
    pub(super) fn values_in(self, text: &str) -> Vec<Secret> {
        let start_of = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
        let span_of = |part: &str| start_of(part)..start_of(part) + part.len();
        let is_word = |word: &str| word.len() <= LONGEST_WORD && !word.contains(char::is_whitespace);
        let is_generated = |word: &str| is_word(word) && is_random(word.as_bytes());
        let is_diff = text.contains("\n@@ -");
        let lines: Vec<_> = text.lines().map(|line| without_margin(line, is_diff)).collect();
        // The lines of a certificate look generated too, but come in blocks. A diff has an old line and a new one.
        let blocks = lines.chunk_by(|first, second| is_generated(first) && is_generated(second));
        let values = match text.trim() {
            whole if is_word(whole) => vec![whole],
            _ => blocks
                .filter(|block| block.len() <= 1 + usize::from(is_diff) && is_generated(block[0]))
                .flatten()
                .copied()
                // Such a line is a setting, whose own name decides.
                .filter(|line| !line.trim_end_matches('=').contains(['=', ':', '"']))
                .collect(),
        };
        let settings =
            values.into_iter().map(|value| Setting { value: span_of(value), hint: self.0, form: ValueForm::Config });
        let secrets = settings.filter(|setting| setting.is_secret(text.as_bytes()));
        secrets.map(|setting| Secret { span: setting.value, kind: ASSIGNED }).collect()
    }
}

/// Returns `line` without a diff's sign, or the number that a server put before it.
fn without_margin(line: &str, is_diff: bool) -> &str {
    let unsigned = line.strip_prefix(['+', '-']).filter(|_| is_diff).unwrap_or(line).trim();
    let unnumbered = unsigned.trim_start_matches(|character: char| character.is_ascii_digit());
    unnumbered.strip_prefix(['\t', '→', ':', '|']).unwrap_or(unsigned).trim()
}
