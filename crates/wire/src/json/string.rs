//! The inside of a JSON string, where nearly all bytes of a large message are.

use std::borrow::Cow;

use crate::block::Block;

/// Skips plain text and the commonest escapes. Returns how many bytes that is, and whether they hold an escape.
#[inline]
pub(super) fn ordinary_run(bytes: &[u8]) -> (usize, bool) {
    let (mut at, mut has_escape) = (0, false);
    while at < bytes.len() {
        let block = Block::of(&bytes[at..]);
        let (backslashes, quotes) = (block.any_of([b'\\']), block.any_of([b'"']));
        let mut stops = block.within(0..=0x1f) | (quotes & !(backslashes << 1));
        if backslashes != 0 {
            // An escaped backslash is a stop too, so each backslash before the first stop begins an escape.
            stops |= backslashes & !((quotes | block.any_of(*b"nrt")) >> 1);
            has_escape |= backslashes.trailing_zeros() < stops.trailing_zeros();
        }
        if stops != 0 {
            return (at + stops.trailing_zeros() as usize, has_escape);
        }
        at += Block::BYTES;
    }
    (bytes.len(), has_escape)
}

/// Counts the bytes from just inside a valid string to just past its closing quote.
pub(super) fn length(bytes: &[u8]) -> usize {
    let mut at = ordinary_run(bytes).0;
    while bytes.get(at) == Some(&b'\\') {
        at += 2 + ordinary_run(bytes.get(at + 2..).unwrap_or_default()).0;
    }
    bytes.len().min(at + 1)
}

/// Reads `\uXXXX`, or a surrogate pair of them: the character (none for a lone half) and the bytes used.
#[inline]
pub(super) fn unicode_escape(bytes: &[u8]) -> Option<(Option<char>, usize)> {
    let unit = |at: usize| {
        let digits: &[u8; 4] = bytes.get(at..)?.strip_prefix(b"\\u")?.first_chunk()?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let first = unit(0)?;
    let character = char::from_u32(first.into()).or_else(|| char::decode_utf16([first, unit(6)?]).next()?.ok());
    Some((character, character.map_or(1, char::len_utf16) * 6))
}

/// What the letter after a backslash stands for. A `match` would be a branch that no processor could predict.
const UNESCAPED: [u8; 128] = {
    let (mut table, mut position) = ([0; 128], 0);
    while position < 8 {
        table[b"\"\\/bfnrt"[position] as usize] = b"\"\\/\x08\x0c\n\r\t"[position];
        position += 1;
    }
    table
};

/// Decodes the content of a string that the parser has accepted.
pub(super) fn unescape(escaped: &str) -> Cow<'_, str> {
    if memchr::memchr(b'\\', escaped.as_bytes()).is_none() {
        return escaped.into();
    }
    let (mut out, mut rest) = (String::with_capacity(escaped.len()), escaped);
    while !rest.is_empty() {
        // Copying too much and cutting it back is faster than copying a different length each time.
        let (piece, before) = (&rest[..rest.floor_char_boundary(Block::BYTES)], out.len());
        let plain = piece.len().min(Block::of(rest.as_bytes()).any_of([b'\\']).trailing_zeros() as usize);
        out.push_str(piece);
        out.truncate(before + plain);
        rest = &rest[plain..];
        while let Some((character, length)) = unicode_escape(rest.as_bytes()) {
            out.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
            rest = &rest[length..];
        }
        if let [b'\\', letter, ..] = *rest.as_bytes() {
            out.push(char::from(UNESCAPED[usize::from(letter & 0x7f)] & 0x7f));
            rest = &rest[2..];
        }
    }
    out.into()
}

#[cfg(test)]
mod tests {
    use crate::{Doc, compact};

    #[test]
    fn escapes_read_as_serde_reads_them_wherever_a_block_ends() {
        let pieces =
            [r"\\", r"\n", r#"\""#, r"\/", r"\u00e9", r"\ud83d\ude00", "é", "n", " ", "\\", "\"", "\t", r"\u12"];
        for offset in (0..3).chain(52..68).chain(122..130) {
            for number in 0..pieces.len().pow(3) {
                let middle = [1, 13, 169].map(|place| pieces[number / place % pieces.len()]).concat();
                let text = format!("\"{}{middle}\" ", "a".repeat(offset));
                let ours = Doc::parse(text.as_str()).ok().map(|doc| doc.root().as_str().unwrap().into_owned());
                // Half a surrogate pair is mended here, and refused there.
                let ours = ours.filter(|ours| !ours.contains(char::REPLACEMENT_CHARACTER));
                assert_eq!(ours, serde_json::from_str(&text).ok(), "{text}");
                assert!(ours.is_none() || compact(&text) == text.trim_end(), "{text}");
            }
        }
    }
}
