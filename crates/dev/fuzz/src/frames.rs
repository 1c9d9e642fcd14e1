//! Lines read the same wherever they are cut, as another parser reads them, and all that is written of them is JSON.

use serde_json::Value;
use toolweir_wire::{Digest, Doc, Frame, Framer, Json, Kind, Message, Revision, bridge};

pub fn check(input: &[u8]) {
    let whole = frames([input].into_iter());
    assert_eq!(format!("{whole:?}"), format!("{:?}", frames(crate::cut_into_pieces(input))));
    for frame in whole.into_iter().chain([Frame::parse_body(input.into())]) {
        match frame {
            Frame::Message(message) => check_message(&message),
            Frame::Batch(messages) => {
                for message in messages.iter().flatten() {
                    check_message(message);
                }
            }
            Frame::Unreadable(unreadable) => {
                Doc::parse(toolweir_wire::response(unreadable.id.as_ref(), Err(&unreadable.fault))).unwrap();
            }
        }
    }
    let Ok(doc) = Doc::parse(input) else { return };
    match serde_json::from_str(doc.root().raw()) {
        Ok(theirs) => agree(doc.root(), &theirs),
        Err(error) => assert!(error.to_string().contains("out of range"), "{error}"),
    }
    for text in [doc.root().compact(), doc.root().pretty()] {
        assert_eq!(Digest::of_value(Doc::parse(text).unwrap().root()), Digest::of_value(doc.root()));
    }
}

fn frames<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Vec<Frame> {
    let (mut framer, mut frames) = (Framer::default(), Vec::new());
    for piece in pieces {
        framer.push(piece, |frame| frames.push(frame));
    }
    framer.end_line(|frame| frames.push(frame));
    frames
}

fn check_message(message: &Message) {
    assert!(!message.params().raw().contains(['\n', '\r']) && !message.result().raw().contains(['\n', '\r']));
    for revision in [Revision::V2024_11_05, Revision::MODERN].into_iter().filter(|_| message.result().is_present()) {
        let bridged = bridge::reshape_result(message.result(), "tools/call", revision, "{}");
        // Wrapping a structured result for an older client adds a level.
        assert!(Doc::parse(bridged.as_ref()).is_ok() || bridged.matches(['[', '{']).count() > 100, "{bridged}");
    }
}

fn agree(ours: Json<'_>, theirs: &Value) {
    match (ours.kind(), theirs) {
        (Kind::String, Value::String(text)) => assert!(ours.is(text) && ours.as_str().unwrap() == *text),
        (Kind::Array, Value::Array(items)) => {
            assert_eq!(ours.items().count(), items.len());
            for (ours, theirs) in ours.items().zip(items) {
                agree(ours, theirs);
            }
        }
        (Kind::Object, Value::Object(members)) => {
            assert_eq!(ours.members().count(), members.len());
            for (key, theirs) in members.iter() {
                agree(ours.get(key), theirs);
            }
        }
        _ => assert_eq!(serde_json::from_str::<Value>(ours.raw()).unwrap(), *theirs),
    }
}
