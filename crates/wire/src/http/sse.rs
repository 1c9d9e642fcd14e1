//! Reads and writes server-sent events.

use crate::limits;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// Empty for the default, `message`.
    pub kind: String,
    pub data: Vec<u8>,
}

/// The server sent an event larger than [`limits::FRAME_BYTES`].
#[derive(Debug, PartialEq, Eq)]
pub struct TooLarge;

/// Collects the bytes of one stream into events. `last_id` and `retry_ms` outlive a connection, for resuming it.
#[derive(Default)]
pub struct Reader {
    pub last_id: Option<String>,
    pub retry_ms: Option<u64>,
    line: Vec<u8>,
    event: Event,
    id: Option<String>,
    follows_return: bool,
}

impl Reader {
    pub fn push(&mut self, mut bytes: &[u8], mut emit: impl FnMut(Event)) -> Result<(), TooLarge> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.follows_return) && first == b'\n' {
                bytes = &bytes[1..];
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            self.line.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            if self.line.len() + self.event.data.len() > limits::FRAME_BYTES {
                return Err(TooLarge);
            }
            let Some(end) = end else { break };
            (self.follows_return, bytes) = (bytes[end] == b'\r', &bytes[end + 1..]);
            self.end_line(&mut emit);
        }
        Ok(())
    }

    /// Forgets an event that a lost connection left unfinished.
    pub fn restart(&mut self) {
        *self = Self { last_id: self.last_id.take(), retry_ms: self.retry_ms, ..Self::default() };
    }

    fn end_line(&mut self, emit: &mut impl FnMut(Event)) {
        let whole = std::mem::take(&mut self.line);
        let line = whole.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&whole);
        let (field, value) =
            memchr::memchr(b':', line).map_or((line, &[][..]), |colon| (&line[..colon], &line[colon + 1..]));
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"" if line.is_empty() => {
                self.last_id = self.id.take().or(self.last_id.take());
                let mut event = std::mem::take(&mut self.event);
                event.data.pop();
                if !event.data.is_empty() {
                    emit(event);
                }
            }
            b"data" => {
                self.event.data.extend_from_slice(value);
                self.event.data.push(b'\n');
            }
            b"event" => self.event.kind = String::from_utf8_lossy(value).into(),
            b"id" => self.id = Some(String::from_utf8_lossy(value).into()),
            b"retry" => self.retry_ms = String::from_utf8_lossy(value).parse().ok().or(self.retry_ms),
            _ => {}
        }
    }
}

/// Writes one event. Line breaks in `json` become spaces, which is safe since JSON has them only between tokens.
pub fn write_event(id: Option<&str>, json: &str) -> String {
    let id = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
    let has_break = memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some();
    let unbroken = has_break.then(|| json.replace(['\n', '\r'], " "));
    [&id, "data: ", unbroken.as_deref().unwrap_or(json), "\n\n"].concat()
}

#[cfg(test)]
mod tests {
    use super::{Event, Reader};

    #[test]
    fn a_stream_reads_the_same_wherever_it_is_cut() {
        let stream = "\u{feff}: hello\r\nid: 1\rdata:\r\rretry: 5\nevent: e\ndata: a\r\ndata:b\r\n\r\nid: 2\ndata: cut"
            .as_bytes();
        for cut in 0..stream.len() {
            let (mut reader, mut events) = (Reader::default(), Vec::new());
            for part in [&stream[..cut], &stream[cut..]] {
                reader.push(part, |event| events.push(event)).unwrap();
            }
            assert_eq!(events, [Event { kind: "e".into(), data: b"a\nb".into() }]);
            assert_eq!((reader.last_id.as_deref(), reader.retry_ms), (Some("1"), Some(5)));
        }
    }
}
