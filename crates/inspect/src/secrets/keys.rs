//! Finds private keys, whole or cut off at either end.

use std::ops::Range;

use memchr::memmem;

use super::bytes::{is_base64, prefix_while, starts_a_word, suffix_while};
use super::values::{has, is_random};

const LONGEST: usize = 16 << 10;

/// Encoders wrap at 64 columns or more. Words of code and prose are far shorter.
const LONG_LINE: usize = 40;

/// Finds the key that `-----BEGIN ` at `anchor` opens.
pub fn from_header(text: &[u8], anchor: Range<usize>) -> Option<Range<usize>> {
    let body_start = private_label_end(text, anchor.end)?;
    let rest = &text[body_start..text.len().min(body_start + LONGEST)];
    let next_rule = memmem::find(rest, b"-----");
    let mut end = 0;
    let lines = rest[..next_rule.unwrap_or(rest.len())].split(|&byte| !is_base64(byte)).map(|line| {
        end += line.len() + 1;
        (line.len(), end - 1)
    });
    let ends: Vec<_> = lines.filter(|(length, _)| *length >= LONG_LINE).map(|(_, end)| end).collect();
    // Source code names the header too, with no key after it.
    ends.first().filter(|&&end| {
        end < 4096 && rest[..end].split(|&byte| !is_base64(byte)).filter(|word| !word.is_empty()).count() < 24
    })?;
    let end = match next_rule.filter(|&at| rest[at..].starts_with(b"-----END ")) {
        Some(at) => {
            at + 5
                + memmem::find(&rest[at + 5..], b"-----").filter(|&length| length < 48).map_or(0, |length| length + 5)
        }
        None => lines_end(rest, *ends.last()?),
    };
    Some(anchor.start..body_start + end)
}

/// Finds the lines before `-----END ` at `anchor`, when the header was cut off.
pub fn from_footer(text: &[u8], anchor: Range<usize>) -> Option<Range<usize>> {
    let end = private_label_end(text, anchor.end)?;
    let mut start = anchor.start;
    for position in 0..LONGEST / LONG_LINE {
        let gap = suffix_while(&text[..start], 24, |byte| !is_base64(byte)).len();
        let mut line_end = start - gap;
        // A line's number, or the `n` of an escaped line break, is part of the gap.
        let short = suffix_while(&text[..line_end], 7, is_base64);
        if short.iter().all(u8::is_ascii_digit) || short == b"n" {
            line_end -= short.len();
            line_end -= suffix_while(&text[..line_end], 24, |byte| !is_base64(byte)).len();
        }
        let mut line = suffix_while(&text[..line_end], LONGEST, is_base64);
        if text[..line_end - line.len()].ends_with(b"\\") {
            line = line.strip_prefix(b"n").unwrap_or(line);
        }
        let before = &text[..line_end - line.len()];
        // Only a key's last line is short, and it stands alone.
        let is_last = position == 0
            && line.iter().any(|byte| *byte != line[0])
            && line.len().is_multiple_of(4)
            && matches!(before, [] | [.., b'\n' | b'\t'] | [.., b' ', b' '] | [.., b'\\', b'n']);
        if !(is_random(line) || is_last && text[line_end..start].iter().all(|byte| !b"\"'`;,().".contains(byte))) {
            break;
        }
        start = before.len();
    }
    (start < anchor.start).then_some(start..end)
}

/// Finds a key with no header, of which `anchor` is part of the first bytes: the version and algorithm, in base64.
pub fn from_body(text: &[u8], anchor: Range<usize>) -> Option<Range<usize>> {
    const STARTS: [&[u8]; 5] = [b"MII", b"MHc", b"MIG", b"MC4", b"b3B"];
    let start = (anchor.start.saturating_sub(5)..=anchor.start)
        .find(|&at| STARTS.iter().any(|start| text[at..].starts_with(start)) && starts_a_word(&text[..at]))?;
    let first = prefix_while(&text[start..], LONGEST, is_base64);
    (first.len() >= 60).then(|| start..lines_end(text, start + first.len()))
}

/// Finds the lines that follow `Private-Lines: N` in PuTTY's format.
pub fn putty(text: &[u8], anchor: Range<usize>) -> Option<Range<usize>> {
    let start = anchor.end
        + prefix_while(&text[anchor.end..], 8, |byte| byte.is_ascii_digit() || byte.is_ascii_whitespace()).len();
    let first = prefix_while(&text[start..], LONGEST, is_base64);
    (first.len() >= LONG_LINE).then(|| start..lines_end(text, start + first.len()))
}

/// Returns where the lines of base64 that go on from `end` stop.
fn lines_end(text: &[u8], mut end: usize) -> usize {
    let limit = end + LONGEST;
    while end < limit {
        let gap = match &text[end..] {
            [b'\\', b'n', ..] => 2,
            [b'\n' | b'\r', ..] => prefix_while(&text[end..], 24, |byte| byte.is_ascii_whitespace()).len(),
            _ => break,
        };
        let line = prefix_while(&text[end + gap..], LONGEST, is_base64);
        let is_last = line.ends_with(b"=") && line.len().is_multiple_of(4);
        if !is_random(line) && !is_last {
            break;
        }
        end += gap + line.len();
    }
    end
}

/// Returns where a label such as `RSA PRIVATE KEY-----` that starts at `start` ends.
fn private_label_end(text: &[u8], start: usize) -> Option<usize> {
    let label = prefix_while(&text[start..], 40, |byte| byte.is_ascii_alphanumeric() || byte == b' ');
    let end = start + label.len();
    has(label, "PRIVATE KEY").then(|| end + prefix_while(&text[end..], 5, |byte| byte == b'-').len())
}
