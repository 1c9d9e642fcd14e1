//! Writes JSON from pieces that are JSON already.

use super::{Json, Kind};

/// An object under construction.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Object(String);

impl Object {
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts with the members of `json`, except those under `keys`.
    pub fn without(json: Json<'_>, keys: &[&str]) -> Self {
        let kept = json.members().filter(|(name, _)| !keys.iter().any(|key| name.is(key)));
        kept.fold(Self::new(), |object, (name, value)| object.raw(name.escaped().unwrap_or_default(), value.raw()))
    }

    /// Starts with just the members of `json` under `keys`.
    pub fn only(json: Json<'_>, keys: &[&str]) -> Self {
        keys.iter().fold(Self::new(), |object, key| object.raw(key, json.get(key).raw()))
    }

    /// Adds a member. `key` must need no escaping, and `json` must be valid JSON text: use [`Self::string`] for any
    /// other text. Empty text, which is what an absent value has, adds nothing.
    pub fn raw(mut self, key: &str, json: impl AsRef<str>) -> Self {
        let json = json.as_ref();
        if !json.is_empty() {
            let is_first = self.0.is_empty();
            self.0.reserve(key.len() + json.len() + if is_first { 256 } else { 8 });
            self.0.push_str(if is_first { "{\"" } else { ",\"" });
            self.0.push_str(key);
            self.0.push_str("\":");
            self.0.push_str(json);
        }
        self
    }

    /// Adds a member whose value is `text`, quoted and escaped.
    pub fn string(self, key: &str, text: &str) -> Self {
        self.raw(key, quote(text))
    }

    /// Adds the members of `other`, whose keys are new.
    pub fn joined(mut self, other: Object) -> Self {
        if let Some(members) = other.0.strip_prefix('{') {
            self.0.extend([if self.0.is_empty() { "{" } else { "," }, members]);
        }
        self
    }

    /// Adds a nested object unless it is empty.
    pub fn unless_empty(self, key: &str, object: Object) -> Self {
        if object.0.is_empty() { self } else { self.raw(key, object.finish()) }
    }

    pub fn finish(mut self) -> String {
        self.0.push_str(if self.0.is_empty() { "{}" } else { "}" });
        self.0
    }
}

/// Writes `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("a string always serialises")
}

/// Writes an array of items that are JSON text already.
pub fn array<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let mut out = String::from("[");
    for item in items {
        out.extend([if out.len() > 1 { "," } else { "" }, item.as_ref()]);
    }
    out.push(']');
    out
}

impl Json<'_> {
    /// The value on one line, with no white space between tokens.
    pub fn compact(self) -> String {
        compact(self.raw())
    }

    /// The value indented for people.
    pub fn pretty(self) -> String {
        let mut out = String::with_capacity(self.raw().len() * 2);
        self.lay_out(&mut out, 0);
        out
    }

    fn lay_out(self, out: &mut String, indent: usize) {
        let (kind, raw) = (self.kind(), self.raw());
        if self.children(kind).next().is_none() {
            return out.push_str(&compact(raw));
        }
        let break_line =
            |out: &mut String, indent| out.extend(std::iter::once("\n").chain(std::iter::repeat_n("  ", indent)));
        out.push_str(&raw[..1]);
        for (position, child) in self.children(kind).enumerate() {
            if kind == Kind::Object && position % 2 == 1 {
                out.push_str(": ");
            } else {
                out.push_str(if position > 0 { "," } else { "" });
                break_line(out, indent + 1);
            }
            child.lay_out(out, indent + 1);
        }
        break_line(out, indent);
        out.push_str(&raw[raw.len() - 1..]);
    }
}

/// Valid JSON text without the white space between its tokens.
pub fn compact(json: &str) -> String {
    let (bytes, mut out, mut at) = (json.as_bytes(), String::with_capacity(json.len()), 0);
    while at < bytes.len() {
        let start = at;
        while bytes.get(at).is_some_and(|&byte| byte > b' ') {
            at += 1;
            if bytes[at - 1] == b'"' {
                at += super::string::length(&bytes[at..]);
            }
        }
        out.push_str(&json[start..at]);
        at += bytes[at..].iter().take_while(|&&byte| byte <= b' ').count();
    }
    out.shrink_to_fit();
    out
}
