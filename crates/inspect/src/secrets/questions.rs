//! Decides which parts of a secret a question may hide.
//!
//! Whoever writes a text can make part of it look like a secret. A command must not escape the user's eyes that way.

use std::ops::Range;

use super::bytes::{prefix_while, suffix_while};
use super::names::{NameHint, hint_of};
use super::splice;
use super::values::{is_random, is_scrambled};

/// How much text before a secret is read to see where it stands. After more, a password with spaces is shown.
const LONGEST_LEAD: usize = 8 << 10;

/// Returns the parts of the secret at `span` that can be no command, option, path or address.
/// `expands` says that the text may use a variable's value.
pub fn parts_to_hide(text: &[u8], span: Range<usize>, expands: bool) -> Vec<Range<usize>> {
    let whole = &text[span.clone()];
    let is_word = || whole.iter().all(|&byte| is_inert(byte)) && is_assigned(&text[..span.start]);
    let is_phrase = || whole.iter().all(|&byte| is_inert(byte) || byte == b' ') && takes_phrase(&text[..span.start]);
    if !expands && (is_word() || is_phrase()) {
        return vec![span];
    }
    let mut parts = Vec::new();
    for path in pieces(text, span, |byte| is_inert(byte) || byte == b'/') {
        // Base64 has slashes. A leading one stays in sight, as does the dash of an option.
        let start = path.start + usize::from(matches!(text[path.start], b'/' | b'-'));
        let path = start..path.end - usize::from(path.end > start && text[path.end - 1] == b'/');
        let mut names = text[start..path.end].split(|&byte| byte == b'/');
        let is_word = |name: &[u8]| name.len() >= 6 && name.iter().all(u8::is_ascii_lowercase);
        if is_random(&text[start..path.end]) && !names.any(is_word) {
            parts.push(start..path.end);
        } else {
            let start = start - usize::from(text[..start].ends_with(b"-"));
            parts.extend(pieces(text, start..path.end, is_inert).filter(|word| is_meaningless(&text[word.clone()])));
        }
    }
    parts
}

/// Returns what a question shows of `value`, which `placeholder` stands for after `before`.
pub fn outline(before: &str, value: &str, placeholder: &str, expands: bool) -> String {
    let lead = if value.contains(' ') { LONGEST_LEAD } else { 200 };
    let before = &before[before.floor_char_boundary(before.len().saturating_sub(lead))..];
    let (text, start) = ([before, value].concat(), before.len());
    let parts = parts_to_hide(text.as_bytes(), start..text.len(), expands);
    if parts.first().is_some_and(|part| part.len() == value.len()) {
        return placeholder.into();
    }
    let marks =
        parts.into_iter().map(|part| (part.start - start..part.end - start, format!("[{} characters]", part.len())));
    splice(value, marks).into()
}

/// Whether the character has no special meaning in a command, a path or an address.
fn is_inert(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+=_-%!^@".contains(&byte)
}

/// Whether no program, option or ordinary file would have this name.
fn is_meaningless(word: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| word.iter().any(test);
    let is_mixed = has(u8::is_ascii_digit) && has(|byte| b"!^@%".contains(byte));
    word.len() >= 8 && word[0] != b'-' && (is_scrambled(word) || is_mixed)
}

/// Whether a value after `before` belongs to a setting, and so is no word of a command.
fn is_assigned(before: &[u8]) -> bool {
    let signs = suffix_while(before, 8, |byte| b"\"'=: ".contains(&byte));
    let before = &before[..before.len() - signs.len()];
    let name = suffix_while(before, 64, is_in_name);
    let before = &before[..before.len() - name.len()];
    let before = &before[..before.len() - suffix_while(before, 64, |byte| b"\" \t".contains(&byte)).len()];
    let starts_line = (before.is_empty() || before.ends_with(b"\n")) && !before.ends_with(b"\\\n");
    (hint_of(name).is_some() || before.ends_with(b"://"))
        && signs.iter().any(|byte| b"=:".contains(byte))
        && (!signs.contains(&b' ') || starts_line)
}

/// Whether words after `before` are all part of a password, even to a shell: `password: a b` or `PASSWORD="a b"` at the
/// start of a line. In `PASSWORD=a b`, the `b` is a command.
fn takes_phrase(before: &[u8]) -> bool {
    if before.len() + 4 >= LONGEST_LEAD {
        return false;
    }
    let (earlier, line) = before.split_at(memchr::memrchr(b'\n', before).map_or(0, |at| at + 1));
    let start = line.trim_ascii_start();
    let start = start.strip_prefix(b"export ").or(start.strip_prefix(b"\"")).unwrap_or(start);
    let (name, signs) = start.split_at(prefix_while(start, 64, is_in_name).len());
    if hint_of(name) != Some(NameHint::Password) || earlier.trim_ascii_end().ends_with(b"\\") {
        return false;
    }
    match signs {
        b": " | b" = " => !line.trim_ascii_start().starts_with(b"export "),
        // The quote must open the value, and not close one that an earlier line has left open.
        b"=\"" | b"='" | b": \"" | b": '" | b" = \"" | b" = '" | b"\": \"" | b"\":\"" => {
            earlier.split(|&byte| byte == b'\n').chain([&line[..line.len() - 1]]).all(closes_its_quotes)
        }
        _ => false,
    }
}

/// Whether it is plain to see that no quote stays open after `line`.
fn closes_its_quotes(line: &[u8]) -> bool {
    let count = |sought: u8| line.iter().filter(|&&byte| byte == sought).count();
    match (count(b'"'), count(b'\'')) {
        (0, 0) => true,
        (quotes, 0) | (0, quotes) => quotes % 2 == 0 && count(b'#') + count(b'\\') == 0,
        _ => false,
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

/// Returns the runs within `span` whose bytes belong.
fn pieces(text: &[u8], span: Range<usize>, belongs: fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut next = span.start;
    let pieces = text[span].split(move |&byte| !belongs(byte)).map(move |piece| {
        next += piece.len() + 1;
        next - piece.len() - 1..next - 1
    });
    pieces.filter(|piece| !piece.is_empty())
}
