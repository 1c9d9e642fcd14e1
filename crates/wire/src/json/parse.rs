//! One strict pass that checks JSON text and records where each value lies.

use std::borrow::Cow;
use std::collections::HashSet;

use super::{Doc, Node};
use crate::limits;

/// Never quotes the input, which may be hostile.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("it is not valid JSON (at byte {0})")]
    Syntax(usize),
    #[error("it is not valid UTF-8")]
    Encoding,
    #[error("an object has the same key twice (before byte {0})")]
    DuplicateKey(usize),
    #[error("it nests deeper than the limit of {} levels", limits::DEPTH)]
    TooDeep,
    #[error("it holds more than the limit of {} values", limits::VALUES)]
    TooManyValues,
    #[error("it is larger than the limit of {} MiB", limits::FRAME_BYTES >> 20)]
    TooLarge,
}

pub(super) fn parse(bytes: Vec<u8>) -> Result<Doc, (JsonError, Vec<u8>)> {
    if u32::try_from(bytes.len()).is_err() {
        return Err((JsonError::TooLarge, bytes));
    }
    let mut text = String::from_utf8(bytes).map_err(|error| (JsonError::Encoding, error.into_bytes()))?;
    let mut parser = Parser { text: &text, at: 0, nodes: Vec::with_capacity(32), lone_surrogates: Vec::new() };
    if let Err(error) = parser.document() {
        return Err((error, text.into_bytes()));
    }
    let Parser { nodes, lone_surrogates, .. } = parser;
    // Parsers disagree about half a surrogate pair. The replacement is as long, so positions hold.
    for at in lone_surrogates {
        text.replace_range(at..at + 4, "fffd");
    }
    Ok(Doc { text, nodes })
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    nodes: Vec<Node>,
    lone_surrogates: Vec<usize>,
}

impl Parser<'_> {
    fn document(&mut self) -> Result<(), JsonError> {
        self.value(0)?;
        self.expect(self.text[self.at..].trim_start_matches([' ', '\t', '\r', '\n']).is_empty())
    }

    fn value(&mut self, depth: usize) -> Result<(), JsonError> {
        let first = self.next_token();
        let index = self.nodes.len();
        if index >= limits::VALUES {
            return Err(JsonError::TooManyValues);
        }
        self.nodes.push(Node { start: self.at as u32, end: 0, next: 0, has_escape: false });
        match first {
            Some(b'"') => self.nodes[index].has_escape = self.string()?,
            Some(b'{' | b'[') if depth >= limits::DEPTH => return Err(JsonError::TooDeep),
            Some(b'{') => self.object(depth, index)?,
            Some(b'[') => self.sequence(b']', |parser| parser.value(depth + 1))?,
            Some(b't') => self.word("true")?,
            Some(b'f') => self.word("false")?,
            Some(b'n') => self.word("null")?,
            _ => self.number()?,
        }
        self.nodes[index].end = self.at as u32;
        self.nodes[index].next = self.nodes.len() as u32;
        Ok(())
    }

    fn object(&mut self, depth: usize, index: usize) -> Result<(), JsonError> {
        let mut count = 0;
        self.sequence(b'}', |parser| {
            count += 1;
            let is_key = parser.next_token() == Some(b'"');
            parser.expect(is_key)?;
            parser.value(depth + 1)?;
            parser.next_token();
            parser.word(":")?;
            parser.value(depth + 1)
        })?;
        if self.has_duplicate_key(index + 1, count) { Err(JsonError::DuplicateKey(self.at)) } else { Ok(()) }
    }

    fn has_duplicate_key(&self, first: usize, count: usize) -> bool {
        const FEW: usize = 12;
        let positions = std::iter::successors(Some(first), |key| Some(self.nodes.get(key + 1)?.next as usize));
        let nodes = positions.take(count).map(|key| self.nodes[key]);
        let keys = nodes.clone().map(|node| &self.text[node.start as usize + 1..node.end as usize - 1]);
        if count > FEW || nodes.into_iter().any(|node| node.has_escape) {
            let mut seen = HashSet::with_capacity(count);
            return !keys.into_iter().all(|key| seen.insert(unescape(key)));
        }
        keys.clone().enumerate().any(|(position, key)| keys.clone().take(position).any(|earlier| earlier == key))
    }

    fn sequence(
        &mut self,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), JsonError>,
    ) -> Result<(), JsonError> {
        self.at += 1;
        if self.next_token() != Some(close) {
            item(self)?;
            while self.next_token() == Some(b',') {
                self.at += 1;
                item(self)?;
            }
        }
        let closed = self.eat(&[close]);
        self.expect(closed)
    }

    /// Returns whether it has an escape.
    fn string(&mut self) -> Result<bool, JsonError> {
        let mut has_escape = false;
        self.at += 1;
        loop {
            self.at += plain_run(&self.text.as_bytes()[self.at..]);
            match self.text.as_bytes()[self.at..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => self.at += 2,
                [b'\\', b'u', ..] => {
                    let (character, length) =
                        unicode_escape(&self.text[self.at..]).ok_or(JsonError::Syntax(self.at))?;
                    if character.is_none() {
                        self.lone_surrogates.push(self.at + 2);
                    }
                    self.at += length;
                }
                _ => return Err(JsonError::Syntax(self.at)),
            }
            has_escape = true;
        }
        self.at += 1;
        Ok(has_escape)
    }

    fn number(&mut self) -> Result<(), JsonError> {
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits()?;
        }
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), JsonError> {
        let count = self.text.as_bytes()[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        self.expect(count > 0)
    }

    fn word(&mut self, word: &str) -> Result<(), JsonError> {
        self.expect(self.text.as_bytes()[self.at..].starts_with(word.as_bytes()))?;
        self.at += word.len();
        Ok(())
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.text.as_bytes().get(self.at).is_some_and(|byte| any_of.contains(byte));
        self.at += usize::from(found);
        found
    }

    fn next_token(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn expect(&self, holds: bool) -> Result<(), JsonError> {
        if holds { Ok(()) } else { Err(JsonError::Syntax(self.at)) }
    }
}

/// The number of bytes before the first quote, backslash or control character, eight at a time.
fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
    let (words, tail) = bytes.as_chunks::<8>();
    for (position, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let stops = below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1);
        let stops = stops & (ONES << 7);
        if stops != 0 {
            return position * 8 + stops.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| byte >= 0x20 && byte != b'"' && byte != b'\\').count()
}

/// The bytes from just inside a valid string to just past its closing quote.
pub(super) fn string_length(bytes: &[u8]) -> usize {
    let mut at = plain_run(bytes);
    while bytes.get(at) == Some(&b'\\') {
        at += 2 + plain_run(bytes.get(at + 2..).unwrap_or_default());
    }
    bytes.len().min(at + 1)
}

/// Reads `\uXXXX`, or a surrogate pair of them: the character (none for a lone half) and the bytes used.
fn unicode_escape(text: &str) -> Option<(Option<char>, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
        digits.chars().try_fold(0, |unit, digit| Some(unit << 4 | digit.to_digit(16)? as u16))
    };
    let first = unit(0)?;
    let character = char::decode_utf16(std::iter::once(first).chain(std::iter::once(6).filter_map(unit))).next()?.ok();
    Some((character, character.map_or(1, char::len_utf16) * 6))
}

/// Decodes the content of a string that the parser has accepted.
pub(super) fn unescape(escaped: &str) -> Cow<'_, str> {
    let mut backslash = memchr::memchr(b'\\', escaped.as_bytes());
    if backslash.is_none() {
        return escaped.into();
    }
    let (mut out, mut rest) = (String::with_capacity(escaped.len()), escaped);
    while let Some(at) = backslash {
        out.push_str(&rest[..at]);
        let (character, length) = match rest.as_bytes()[at + 1] {
            b'u' => unicode_escape(&rest[at..]).unwrap_or((None, 2)),
            b'b' => (Some('\u{8}'), 2),
            b'f' => (Some('\u{c}'), 2),
            b'n' => (Some('\n'), 2),
            b'r' => (Some('\r'), 2),
            b't' => (Some('\t'), 2),
            other => (Some(char::from(other)), 2),
        };
        out.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        rest = &rest[at + length..];
        // Inside a string, a plain run can end only at a backslash or at the end.
        backslash = Some(plain_run(rest.as_bytes())).filter(|&at| at < rest.len());
    }
    out.push_str(rest);
    out.into()
}
