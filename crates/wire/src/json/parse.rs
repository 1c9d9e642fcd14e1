//! One strict pass that checks JSON text and records where each value lies.

use std::collections::HashSet;

use super::string::{ordinary_run, unescape, unicode_escape};
use super::{Doc, Node};
use crate::limits;

/// Why a peer's text was refused. It never quotes the text, which may be hostile.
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
    // Parsers disagree about half a surrogate pair. The replacement has the same length, so the index stays valid.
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

    /// Reads a string, and returns whether it has an escape.
    fn string(&mut self) -> Result<bool, JsonError> {
        let mut has_escape = false;
        self.at += 1;
        loop {
            let (length, has_common_escape) = ordinary_run(&self.text.as_bytes()[self.at..]);
            (self.at, has_escape) = (self.at + length, has_escape | has_common_escape);
            match self.text.as_bytes()[self.at..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => self.at += 2,
                _ => self.unicode_escapes()?,
            }
            has_escape = true;
        }
        self.at += 1;
        Ok(has_escape)
    }

    /// Reads a run of `\u` escapes. Text in a script other than Latin often has many in a row.
    fn unicode_escapes(&mut self) -> Result<(), JsonError> {
        let start = self.at;
        while let Some((character, length)) = unicode_escape(&self.text.as_bytes()[self.at..]) {
            if character.is_none() {
                self.lone_surrogates.push(self.at + 2);
            }
            self.at += length;
        }
        self.expect(self.at > start)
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
