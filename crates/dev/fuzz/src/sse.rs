//! A stream reads the same wherever it is cut, and no text can break out of the event that carries it.

use toolweir_wire::sse::{Event, Reader, write_event};

pub fn check(input: &[u8]) {
    assert_eq!(read([input].into_iter()), read(crate::cut_into_pieces(input)));
    let text = String::from_utf8_lossy(input);
    let (events, id, retry) = read([write_event(Some("1-1"), &text).as_bytes()].into_iter());
    let sent = (!text.is_empty()).then(|| Event { kind: String::new(), data: text.replace(['\n', '\r'], " ").into() });
    assert_eq!((events, id.as_deref(), retry), (Vec::from_iter(sent), Some("1-1"), None));
}

fn read<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> (Vec<Event>, Option<String>, Option<u64>) {
    let (mut reader, mut events) = (Reader::default(), Vec::new());
    for piece in pieces {
        reader.push(piece, |event| events.push(event)).unwrap();
    }
    (events, reader.last_id, reader.retry_ms)
}
