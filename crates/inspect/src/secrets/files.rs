//! Finds the value in a file that holds nothing else, such as Rails' `master.key` or Docker's `secrets/db_password`,
//! and the passwords in a list of logins or in an excerpt of a table.

use std::ops::Range;
use std::path::Path;

use super::bytes::{LONGEST_WORD, span_in};
use super::names::{NameHint, hint_of, is_plain_key, may_give_hint};
use super::settings::{Setting, TableHeader, ValueForm};
use super::shapes::password;
use super::values::is_random;
use super::{ASSIGNED, Secret, logins};

/// Finds the passwords in one line of a text.
type LoginReader = fn(&[u8], Range<usize>) -> Vec<Range<usize>>;

/// The files with a login on each line, by how their names end.
const LOGIN_LISTS: [(&str, LoginReader); 3] =
    [("sasl_passwd", logins::in_sasl_passwd), ("userlist.txt", logins::in_userlist), (".acl", logins::in_redis_acl)];

/// What marks the secrets of a file, where that is not in the text that a result shows.
#[derive(Debug, Clone)]
pub struct SecretFile(Mark);

#[derive(Debug, Clone)]
enum Mark {
    Name(NameHint),
    Header(TableHeader),
    Logins(LoginReader),
}

impl SecretFile {
    /// Recognises a table with a secret column by the `start` of its file.
    pub fn starting_with(start: &[u8]) -> Option<Self> {
        TableHeader::of_file(start).map(|header| Self(Mark::Header(header)))
    }

    /// Recognises a file whose name says that its content is a secret.
    pub fn named(path: &str) -> Option<Self> {
        if let Some((_, read)) = LOGIN_LISTS.iter().find(|(ending, _)| path.ends_with(ending)) {
            return Some(Self(Mark::Logins(*read)));
        }
        let tail = &path.as_bytes()[path.len().saturating_sub(64)..];
        if !may_give_hint(tail) || path.contains("://") && !path.starts_with("file://") {
            return None;
        }
        let (name, folder) = (Path::new(path).file_name()?.to_str()?, Path::new(path).parent()?);
        let stem = name.strip_suffix(".txt").unwrap_or(name).as_bytes();
        let is_among_secrets = || folder.ends_with("secrets") || folder.ends_with(".secrets");
        match hint_of(stem) {
            Some(NameHint::Authorization | NameHint::Cookies) => None,
            Some(hint) => Some(Self(Mark::Name(hint))),
            None => (is_plain_key(stem) || is_among_secrets()).then_some(Self(Mark::Name(NameHint::Maybe))),
        }
    }

    /// Finds the file's secrets in `text`.
    pub(super) fn secrets_in(&self, text: &str) -> Vec<Secret> {
        let settings = match &self.0 {
            Mark::Name(hint) => lone_values(text, *hint),
            Mark::Header(header) => header.cells_in(text.as_bytes()),
            Mark::Logins(read) => {
                let lines = bare_lines(text).into_iter().map(|line| span_in(text.as_bytes(), line.as_bytes()));
                lines.flat_map(|line| read(text.as_bytes(), line)).map(password).collect()
            }
        };
        let secrets = settings.into_iter().filter(|setting| setting.is_secret(text.as_bytes()));
        secrets.map(|setting| Secret { span: setting.value, kind: ASSIGNED }).collect()
    }
}

/// Finds a file's one value in `text`, which may also have a heading, line numbers, other files or a diff's signs.
fn lone_values(text: &str, hint: NameHint) -> Vec<Setting> {
    let span_of = |part: &str| span_in(text.as_bytes(), part.as_bytes());
    let is_word = |word: &str| word.len() <= LONGEST_WORD && !word.contains(char::is_whitespace);
    let is_generated = |word: &str| is_word(word) && is_random(word.as_bytes());
    let (lines, is_diff) = (bare_lines(text), is_diff(text));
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
    values.into_iter().map(|value| Setting { value: span_of(value), hint, form: ValueForm::Config }).collect()
}

/// Returns each line without a diff's sign, or the number that a server put before it.
fn bare_lines(text: &str) -> Vec<&str> {
    let is_diff = is_diff(text);
    let lines = text.lines().map(|line| {
        let unsigned = line.strip_prefix(['+', '-']).filter(|_| is_diff).unwrap_or(line).trim();
        let unnumbered = unsigned.trim_start_matches(|character: char| character.is_ascii_digit());
        unnumbered.strip_prefix(['\t', '→', ':', '|']).unwrap_or(unsigned).trim()
    });
    lines.collect()
}

fn is_diff(text: &str) -> bool {
    text.contains("\n@@ -")
}
