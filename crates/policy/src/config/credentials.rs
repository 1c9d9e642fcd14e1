//! Where a server's settings spell out a credential: in a variable, a header, an address or an argument.

use std::ops::Range;

use toolweir_inspect::secrets::{Scanner, is_secret_name};

use crate::config::ServerConfig;

impl ServerConfig {
    /// The hosts toward which a token in this flag or variable is put in, if its profile knows them.
    ///
    /// They are among the hosts that it is granted, so this is no part of what the user approves.
    pub fn token_hosts(&self, place: &str) -> Vec<String> {
        let profile = self.builtin.as_ref().filter(|profile| profile.tokens_in.iter().any(|known| known == place));
        profile.map(|profile| profile.hosts_for_credentials(self.sandbox.hosts())).unwrap_or_default()
    }

    /// Whether granting `host` would also send the server's token there, as a profile does that names no host for it.
    pub(crate) fn would_send_token_to(&self, host: &str) -> bool {
        let Some(profile) = &self.builtin else { return false };
        let is_given =
            |place: &String| self.env.contains_key(place) || self.args.iter().any(|arg| arg.starts_with(place));
        let has_token = profile.credentials.iter().chain(&profile.tokens_in).any(is_given);
        has_token && !profile.hosts_for_credentials(&[host.into()]).is_empty()
    }
}

/// The credentials in the value of a variable or a header, in order. An address has no `name`.
pub fn in_value(name: &str, value: &str) -> Vec<Range<usize>> {
    let spans = if names_credential(name) && is_spelled_out(value) {
        std::iter::once(0..value.len()).collect()
    } else {
        let shaped = Scanner::default().find(value).into_iter().map(|secret| secret.span);
        passwords(value).chain(assigned(value)).chain(shaped).collect()
    };
    merged(spans)
}

/// The credentials in each argument. Covers `--token VALUE` and `--token=VALUE`.
pub fn in_arguments(arguments: &[String]) -> impl Iterator<Item = Vec<Range<usize>>> {
    (0..arguments.len()).map(|position| {
        let (name, start) = name_of(arguments, position);
        let spans = in_value(name, &arguments[position][start..]);
        spans.into_iter().map(|span| start + span.start..start + span.end).collect()
    })
}

/// The flag or variable to which an argument gives a value, and where in the argument that value starts.
pub fn name_of(arguments: &[String], position: usize) -> (&str, usize) {
    let argument = &arguments[position];
    let flag = arguments[..position].last().filter(|flag| flag.starts_with('-') && !flag.contains('='));
    match (flag, argument.split_once('=')) {
        (Some(flag), _) if names_credential(flag) && !argument.starts_with("--") => (flag, 0),
        (_, Some((name, _))) if name.chars().all(is_name_letter) => (name, name.len() + 1),
        _ => ("", 0),
    }
}

/// Whether a value could not be taken for an ordinary word, and so may be withheld wherever it appears.
pub fn is_distinctive(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    let is_mixed = value.len() >= 20 && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    value.len() >= 12 && (has(u8::is_ascii_digit) || is_mixed)
}

/// Whether `word` is one of those that stand before the token in an `Authorization` header.
pub fn is_scheme(word: &str) -> bool {
    ["bearer", "basic", "token", "bot", "apikey", "key"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
}

fn names_credential(name: &str) -> bool {
    const OTHER_KEYS: [&str; 8] = ["sort", "primary", "foreign", "partition", "project", "space", "cache", "public"];
    let lower = name.to_ascii_lowercase();
    let is_other_key = lower
        .strip_suffix("key")
        .map(|kind| kind.trim_end_matches(['_', '-']))
        .is_some_and(|kind| OTHER_KEYS.contains(&kind.rsplit(['_', '-']).next().unwrap_or_default()));
    is_secret_name(name) && !is_other_key && !lower.starts_with("--no-")
}

/// Whether `value` is a credential itself, and not a variable or a file that holds one.
fn is_spelled_out(value: &str) -> bool {
    // A key in base64 may start with a slash too, but has both cases and no dot.
    let is_base64 = value.contains(|letter: char| letter.is_ascii_uppercase())
        && value.len() >= 32
        && value.chars().all(|letter| letter.is_ascii_alphanumeric() || "+/=".contains(letter));
    let is_path = ["/", "~/", "./", "../"].iter().any(|start| value.starts_with(start)) && !is_base64;
    !value.is_empty() && !value.contains("${") && !is_path
}

/// The password of each address. The scanner passes over weak ones, which in a config are real all the same.
fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, mark)| {
        let start = at + mark.len();
        let (user, password) = text[start..].split(['/', ' ', '"']).next()?.rsplit_once('@')?.0.split_once(':')?;
        let start = start + user.len() + 1;
        is_spelled_out(password).then_some(start..start + password.len())
    })
}

/// Each value that a credential's name introduces inside a longer text: a header line, JSON, a query or a shell line.
fn assigned(text: &str) -> Vec<Range<usize>> {
    let (mut spans, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(is_name_letter) {
        let is_nested = rest[..start].ends_with(['/', '@']) || rest[..start].ends_with("${");
        let after = rest[start..].trim_start_matches(is_name_letter);
        let name = &rest[start..rest.len() - after.len()];
        let is_credential =
            names_credential(name) || name == "Bearer" || (name == "key" && rest[..start].ends_with(['?', '&']));
        rest = after;
        if let Some((value, length)) = (is_credential && !is_nested).then(|| value_after(name, after)).flatten() {
            let start = text.len() - value.len();
            spans.push(start..start + length);
            rest = &value[length..];
        }
    }
    spans
}

/// The rest of the text from where the value of `name` starts, and that value's length.
fn value_after<'a>(name: &str, after: &'a str) -> Option<(&'a str, usize)> {
    const QUOTES: [char; 2] = ['"', '\''];
    let value = match after.strip_prefix(QUOTES).unwrap_or(after).trim_start_matches(' ').strip_prefix([':', '=']) {
        Some(value) => value,
        // The next word of a shell line, or the next item of a list.
        None if name.starts_with('-') || name == "Bearer" => {
            after.strip_prefix(' ').or_else(|| after.strip_prefix(QUOTES)?.strip_prefix(','))?
        }
        None => return None,
    };
    let value = value.trim_start_matches(' ');
    let (quote, value) = value.strip_prefix(QUOTES).map_or((None, value), |inner| (value.chars().next(), inner));
    let value = value.split_once(' ').filter(|(word, _)| is_scheme(word)).map_or(value, |(_, token)| token);
    let end = quote.map_or_else(|| value.find([' ', '\n', '"', '\'', '&', ';', ',']), |quote| value.find(quote));
    let word = &value[..end.unwrap_or(value.len())];
    let is_other = word.starts_with(['-', '$', '{', '[', '`']) || ["true", "false", "null"].contains(&word);
    (is_spelled_out(word) && !is_other).then_some((value, word.len()))
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || ['_', '-', '.'].contains(&letter)
}

fn merged(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    spans
}
