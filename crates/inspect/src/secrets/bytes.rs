//! Steps through text around an anchor. Each has a limit, so that text full of anchors stays linear.

use std::ops::Range;

/// No longer value is a secret by its name, unless it is one unbroken run of base64.
pub const LONGEST_WORD: usize = 512;

/// Returns the longest start of `text`, up to `limit`, whose bytes all belong.
pub fn prefix_while(text: &[u8], limit: usize, belongs: impl Fn(u8) -> bool) -> &[u8] {
    &text[..text.iter().take(limit).take_while(|&&byte| belongs(byte)).count()]
}

/// Returns the longest end of `text`, up to `limit`, whose bytes all belong.
pub fn suffix_while(text: &[u8], limit: usize, belongs: impl Fn(u8) -> bool) -> &[u8] {
    &text[text.len() - text.iter().rev().take(limit).take_while(|&&byte| belongs(byte)).count()..]
}

pub fn after_blanks(text: &[u8]) -> &[u8] {
    &text[prefix_while(text, 64, |byte| byte == b' ' || byte == b'\t').len()..]
}

/// Like `after_blanks`, also across lines.
pub fn after_space(text: &[u8]) -> &[u8] {
    &text[prefix_while(text, 64, |byte| byte.is_ascii_whitespace()).len()..]
}

/// Returns the rest of the line, without its end.
pub fn rest_of_line(text: &[u8]) -> &[u8] {
    prefix_while(text, LONGEST_WORD, |byte| byte != b'\n' && byte != b'\r')
}

/// Returns the place of the line that has the byte at `at`, without its end.
pub fn line_around(text: &[u8], at: usize) -> Range<usize> {
    at - suffix_while(&text[..at], LONGEST_WORD, |byte| byte != b'\n').len()..at + rest_of_line(&text[at..]).len()
}

/// Returns the place in `text` of `part`, which is a slice of it.
pub fn span_in(text: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Whether a line ends here, also one inside a JSON string.
pub fn is_line_end(rest: &[u8]) -> bool {
    matches!(rest, [] | [b'\n' | b'\r', ..] | [b'\\', b'n' | b'r', ..])
}

pub fn starts_a_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't'] | [] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}
