//! A read-only index over JSON text, and the means to write JSON from raw pieces.

mod parse;
mod string;
mod write;

use std::borrow::Cow;

pub use parse::JsonError;
pub use write::{Object, array, compact, quote};

/// JSON text that every parser reads the same way: valid, with no duplicate key and no lone surrogate.
#[derive(Debug, Clone)]
pub struct Doc {
    text: String,
    nodes: Vec<Node>,
}

/// One key or value. A container's descendants follow it, up to `next`.
#[derive(Debug, Clone, Copy)]
struct Node {
    start: u32,
    end: u32,
    next: u32,
    has_escape: bool,
}

impl Doc {
    pub fn parse(text: impl Into<Vec<u8>>) -> Result<Self, JsonError> {
        parse::parse(text.into()).map_err(|(error, _)| error)
    }

    /// Like `parse`, but hands the bytes back on failure.
    pub(crate) fn parse_or_return(bytes: Vec<u8>) -> Result<Self, (JsonError, Vec<u8>)> {
        parse::parse(bytes)
    }

    pub fn root(&self) -> Json<'_> {
        self.at(NodeIndex(0))
    }

    pub(crate) fn at(&self, NodeIndex(index): NodeIndex) -> Json<'_> {
        Json { text: &self.text, nodes: &self.nodes, index }
    }
}

/// A value in a [`Doc`], or the absence of one, so that lookups chain.
#[derive(Debug, Clone, Copy)]
pub struct Json<'a> {
    text: &'a str,
    nodes: &'a [Node],
    index: usize,
}

/// Where a value is in its [`Doc`], so that it need not be looked up again.
#[derive(Debug, Clone, Copy)]
pub(crate) struct NodeIndex(usize);

/// The type of a JSON value. Stored digests include each variant's number, so the order must not change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Absent,
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

impl<'a> Json<'a> {
    pub const ABSENT: Json<'static> = Json { text: "", nodes: &[], index: u32::MAX as usize };

    pub(crate) fn node_index(self) -> NodeIndex {
        NodeIndex(self.index)
    }

    /// The value exactly as it was written; empty when absent.
    pub fn raw(self) -> &'a str {
        self.nodes.get(self.index).map_or("", |node| &self.text[node.start as usize..node.end as usize])
    }

    pub fn kind(self) -> Kind {
        match self.nodes.get(self.index).map(|node| self.text.as_bytes()[node.start as usize]) {
            None => Kind::Absent,
            Some(b'n') => Kind::Null,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'"') => Kind::String,
            Some(b'[') => Kind::Array,
            Some(b'{') => Kind::Object,
            Some(_) => Kind::Number,
        }
    }

    pub fn is_present(self) -> bool {
        self.index < self.nodes.len()
    }

    pub fn is_object(self) -> bool {
        self.kind() == Kind::Object
    }

    pub fn is_true(self) -> bool {
        self.raw() == "true"
    }

    /// Whether this is the string `text`.
    #[inline]
    pub fn is(self, text: &str) -> bool {
        let Some(node) = self.nodes.get(self.index) else { return false };
        if node.has_escape {
            return self.unescapes_to(text);
        }
        let raw = || &self.text.as_bytes()[node.start as usize..];
        (node.end - node.start) as usize == text.len() + 2
            && raw()[0] == b'"'
            && raw()[1..].starts_with(text.as_bytes())
    }

    #[cold]
    fn unescapes_to(self, text: &str) -> bool {
        // An escape takes at most six bytes for each byte of text, so a longer string need not be decoded.
        self.raw().len() <= text.len() * 6 + 2 && self.as_str().as_deref() == Some(text)
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.escaped().map(|text| if self.nodes[self.index].has_escape { string::unescape(text) } else { text.into() })
    }

    /// A string's content with its escapes left in.
    pub fn escaped(self) -> Option<&'a str> {
        let raw = self.raw();
        raw.starts_with('"').then(|| &raw[1..raw.len() - 1])
    }

    pub fn as_i64(self) -> Option<i64> {
        self.raw().parse().ok()
    }

    pub fn get(self, key: &str) -> Json<'a> {
        let (mut name, end) = (self.index + 1, if self.is_object() { self.end() } else { 0 });
        while name < end {
            if (Json { index: name, ..self }).is(key) {
                return Json { index: name + 1, ..self };
            }
            name = self.nodes[name + 1].next as usize;
        }
        Json::ABSENT
    }

    /// An object's keys and values; nothing for any other kind.
    pub fn members(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        let mut children = self.children(Kind::Object);
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    /// An array's items; nothing for any other kind.
    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        self.children(Kind::Array)
    }

    /// Every key and string at any depth, in order.
    pub fn strings(self) -> impl Iterator<Item = Json<'a>> {
        (self.index..self.end()).map(move |index| Json { index, ..self }).filter(|json| json.kind() == Kind::String)
    }

    /// The key that this value belongs to, when it is a member with a string key just before it.
    pub fn key(self) -> Option<Json<'a>> {
        let before = Json { index: self.index.checked_sub(1)?, ..self };
        let gap = self.text.get(self.nodes[before.index].end as usize..self.nodes.get(self.index)?.start as usize)?;
        (gap.trim_ascii() == ":").then_some(before)
    }

    /// Finds a key that differs from one of `known` only by case, and that some parsers would take for it. The names in
    /// `known` are ASCII.
    pub fn lookalike_key(self, known: &[&str]) -> Option<Cow<'a, str>> {
        let mut keys = self.members().filter_map(|(key, _)| key.as_str());
        keys.find(|key| {
            let is_ascii = key.is_ascii();
            !known.contains(&key.as_ref())
                && known.iter().any(|name| (!is_ascii || name.len() == key.len()) && same_but_for_case(key, name))
        })
    }

    /// This value's text with some descendants replaced. The edits come in document order and do not nest.
    pub fn with_edits(self, edits: &[(Json<'a>, String)]) -> Cow<'a, str> {
        if edits.is_empty() {
            return self.raw().into();
        }
        let node = self.nodes[self.index];
        let (mut out, mut copied) = (String::with_capacity(self.raw().len()), node.start as usize);
        for (old, new) in edits {
            let old = old.nodes[old.index];
            out.push_str(&self.text[copied..old.start as usize]);
            out.push_str(new);
            copied = old.end as usize;
        }
        out.push_str(&self.text[copied..node.end as usize]);
        out.into()
    }

    fn end(self) -> usize {
        self.nodes.get(self.index).map_or(0, |node| node.next as usize)
    }

    fn children(self, of: Kind) -> impl Iterator<Item = Json<'a>> {
        let end = if self.kind() == of { self.end() } else { 0 };
        let first = Json { index: self.index + 1, ..self };
        std::iter::successors(Some(first), move |child| Some(Json { index: child.end(), ..self }))
            .take_while(move |child| child.index < end)
    }
}

/// Folds case as Go's JSON decoder does when it matches keys, where `ſ` is `s` and the Kelvin sign is `k`.
pub fn case_folded(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// Whether two texts differ, but only by case.
pub fn same_but_for_case(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        return left.eq_ignore_ascii_case(right) && left != right;
    }
    left != right && case_folded(left).eq(case_folded(right))
}
