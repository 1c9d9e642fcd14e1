//! Cuts a byte stream into messages, one to a line, in bounded memory.

use crate::{Doc, Fault, Id, JsonError, Kind, Message, code, limits};

/// What one line or one HTTP body turned out to hold.
#[derive(Debug)]
pub enum Frame {
    Message(Message),
    Batch(Vec<Result<Message, Unreadable>>),
    Unreadable(Unreadable),
}

/// Input that is not a valid message, which is the peer's fault. It keeps enough to send the error to the right caller.
#[derive(Debug)]
pub struct Unreadable {
    pub id: Option<Id>,
    pub is_request: bool,
    pub fault: Fault,
}

impl Frame {
    /// Parses an HTTP body. Line breaks are removed first, since parts of it may go on to a peer that reads lines.
    pub fn parse_body(bytes: Vec<u8>) -> Self {
        if memchr::memchr2(b'\n', b'\r', bytes.trim_ascii_end()).is_none() {
            return Self::parse(bytes);
        }
        match Doc::parse_or_return(bytes) {
            Ok(doc) => Self::parse(doc.root().compact().into()),
            Err((_, bytes)) => Self::parse(bytes),
        }
    }

    /// Parses one line, which holds a message or a batch.
    pub fn parse(line: Vec<u8>) -> Self {
        let doc = match Doc::parse_or_return(line) {
            Ok(doc) => doc,
            Err((error, line)) => return Self::Unreadable(Outline::of(&line).unreadable_json(&error)),
        };
        if doc.root().kind() != Kind::Array {
            return check_message(doc).map_or_else(Self::Unreadable, Self::Message);
        }
        if !(1..=limits::BATCH).contains(&doc.root().items().count()) {
            let flaw = format!("a batch holds from 1 to {} messages", limits::BATCH);
            return Self::Unreadable(Outline::default().unreadable(code::INVALID_REQUEST, &flaw));
        }
        let items = doc.root().items().filter_map(|item| Doc::parse(item.raw()).ok());
        Self::Batch(items.map(check_message).collect())
    }
}

fn check_message(doc: Doc) -> Result<Message, Unreadable> {
    Message::check(doc).map_err(|(flaw, doc)| {
        Outline::of(doc.root().raw().as_bytes()).unreadable(code::INVALID_REQUEST, &flaw.to_string())
    })
}

/// Collects the bytes of one stream into lines.
#[derive(Default)]
pub struct Framer {
    line: Vec<u8>,
    oversized: Option<Oversized>,
}

/// A line past the limit, which is read to its end but not kept.
struct Oversized {
    outline: Outline,
    reported: bool,
}

impl Framer {
    /// Takes the next bytes of the stream, and calls `emit` for each line that they complete.
    pub fn push(&mut self, mut bytes: &[u8], mut emit: impl FnMut(Frame)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.extend(&bytes[..end], &mut emit);
            self.end_line(&mut emit);
            bytes = &bytes[end + 1..];
        }
        self.extend(bytes, &mut emit);
    }

    /// Ends the current line. Call it at the end of the stream too, since the last line may lack its line feed.
    pub fn end_line(&mut self, mut emit: impl FnMut(Frame)) {
        if let Some(oversized) = self.oversized.take() {
            if !oversized.reported {
                emit(Frame::Unreadable(oversized.outline.unreadable_json(&JsonError::TooLarge)));
            }
            return;
        }
        let mut line = std::mem::take(&mut self.line);
        if line.starts_with("\u{feff}".as_bytes()) {
            line.drain(..3);
        }
        if line.trim_ascii().is_empty() {
            return;
        }
        // Some peers end a line at a bare carriage return, and would see two messages in what we forward.
        // It is legal only between tokens, where a space means the same.
        let inner = line.trim_ascii_end();
        if memchr::memchr(b'\r', inner).is_some()
            && let Ok(doc) = Doc::parse(inner)
        {
            line = doc.root().compact().into_bytes();
        }
        emit(Frame::parse(line));
    }

    fn extend(&mut self, bytes: &[u8], mut emit: impl FnMut(Frame)) {
        if self.oversized.is_none() && self.line.len() + bytes.len() <= limits::FRAME_BYTES {
            return self.line.extend_from_slice(bytes);
        }
        let line = std::mem::take(&mut self.line);
        let oversized =
            self.oversized.get_or_insert_with(|| Oversized { outline: Outline::of(&line), reported: false });
        oversized.outline.push(bytes);
        // The line may never end, so its sender is told as soon as its id is known.
        if !oversized.reported && oversized.outline.member("id").is_some() {
            oversized.reported = true;
            emit(Frame::Unreadable(oversized.outline.unreadable_json(&JsonError::TooLarge)));
        }
    }
}

/// The top level of an object that cannot be parsed whole, with everything nested left out. It serves to find the `id`
/// of an unreadable message.
#[derive(Default)]
struct Outline {
    text: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    const MAX_BYTES: usize = 1024;

    fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.push(bytes);
        outline
    }

    fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.depth <= 1 && self.text.len() < Self::MAX_BYTES && (self.in_string || !byte.is_ascii_whitespace()) {
                self.text.push(byte);
            }
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    fn member(&self, key: &str) -> Option<&[u8]> {
        let label = format!("\"{key}\":");
        let value = &self.text[memchr::memmem::find(&self.text, label.as_bytes())? + label.len()..];
        Some(&value[..memchr::memchr2(b',', b'}', value)?])
    }

    fn unreadable_json(&self, error: &JsonError) -> Unreadable {
        let is_syntax = matches!(error, JsonError::Syntax(_) | JsonError::Encoding);
        self.unreadable(if is_syntax { code::PARSE } else { code::INVALID_REQUEST }, &error.to_string())
    }

    fn unreadable(&self, code: i64, flaw: &str) -> Unreadable {
        let has = |key: &str| memchr::memmem::find(&self.text, format!("\"{key}\":").as_bytes()).is_some();
        // A server's log line in JSON may have an `id` too, which must not fail the call with that id.
        let is_message = self.text.starts_with(b"{") && ["jsonrpc", "method", "result", "error"].into_iter().any(has);
        let id = self.member("id").filter(|_| is_message).and_then(|id| Id::read(Doc::parse(id).ok()?.root()));
        let fault = Fault::new(code, format!("Toolweir cannot read the message: {flaw}"));
        Unreadable { id, is_request: has("method"), fault }
    }
}
