//! Whoever writes a text can make part of it look like a secret. This keeps a command from hiding that way.

use std::ops::Range;

use super::bytes::run_back;
use super::splice;
use super::values::{is_random, is_scrambled};

/// What a question may leave out of the secret at `span`: the parts that can be no command, option, path or address.
/// `expands` says that the text may use a variable's value.
pub fn parts_to_hide(text: &[u8], span: Range<usize>, expands: bool) -> Vec<Range<usize>> {
    let whole = &text[span.clone()];
    if whole.iter().all(|&byte| is_inert(byte)) && !expands && is_assigned(&text[..span.start]) {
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

/// What a question shows of `value`, which `placeholder` stands for after `before`.
pub fn outline(before: &str, value: &str, placeholder: &str, expands: bool) -> String {
    let before = &before[before.floor_char_boundary(before.len().saturating_sub(200))..];
    let (text, start) = ([before, value].concat(), before.len());
    let parts = parts_to_hide(text.as_bytes(), start..text.len(), expands);
    if parts.first().is_some_and(|part| part.len() == value.len()) {
        return placeholder.into();
    }
    let marks =
        parts.into_iter().map(|part| (part.start - start..part.end - start, format!("[{} characters]", part.len())));
    splice(value, marks).into()
}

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
    let signs = run_back(before, 8, |byte| b"\"'=: ".contains(&byte));
    let before = &before[..before.len() - signs.len()];
    let name = run_back(before, 64, |byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    let before = &before[..before.len() - name.len()];
    let before = &before[..before.len() - run_back(before, 64, |byte| b"\" \t".contains(&byte)).len()];
    let starts_line = (before.is_empty() || before.ends_with(b"\n")) && !before.ends_with(b"\\\n");
    (super::names::holds(name).is_some() || before.ends_with(b"://"))
        && signs.iter().any(|byte| b"=:".contains(byte))
        && (!signs.contains(&b' ') || starts_line)
}

/// The runs within `span` whose bytes belong.
fn pieces(text: &[u8], span: Range<usize>, belongs: fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut next = span.start;
    let pieces = text[span].split(move |&byte| !belongs(byte)).map(move |piece| {
        next += piece.len() + 1;
        next - piece.len() - 1..next - 1
    });
    pieces.filter(|piece| !piece.is_empty())
}
