//! Before 2026-07-28: sessions that begin with `initialize`, and streams that a client can resume.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use toolweir_net::header;
use toolweir_net::server::{Response, text_response};
use toolweir_store::random_hex;
use toolweir_wire::{Fault, Frame, Revision, code, mirror};

use super::modern::check_headers;
use super::stream::{Next, Resumable, events, json, next};
use super::{TokenHolder, accepted, refusal, request_id};
use crate::limits;
use crate::pipe::Outbox;
use crate::session::Session;

pub struct LegacySession {
    session: Rc<Session>,
    server: String,
    used: Cell<Instant>,
    /// By number. The first is for messages that belong to no request.
    streams: RefCell<BTreeMap<u64, Rc<Resumable>>>,
    last_stream: Cell<u64>,
}

impl LegacySession {
    pub fn drop_abandoned_streams(&self) {
        self.streams.borrow_mut().retain(|number, stream| *number == 0 || !stream.is_abandoned());
    }

    pub fn close(&self) {
        self.session.close();
        if let Some(notifications) = self.streams.borrow().get(&0) {
            notifications.detach();
        }
    }
}

pub async fn post(holder: &TokenHolder, server: &str, headers: &HeaderMap, frame: Frame) -> Response {
    let is_opening =
        matches!(&frame, Frame::Message(message) if message.method() == "initialize" && request_id(message).is_some());
    let opened = is_opening.then(|| open(holder, server));
    let legacy = match find(holder, server, headers, opened.as_deref()) {
        Ok(legacy) => legacy,
        Err((status, fault)) => return refusal(status, None, &fault),
    };
    let messages: Vec<_> = match &frame {
        Frame::Message(message) => vec![message],
        Frame::Batch(messages) => messages.iter().flatten().collect(),
        Frame::Unreadable(_) => Vec::new(),
    };
    for (message, id) in messages.iter().filter_map(|message| Some((message, request_id(message)?))) {
        if let Err(fault) = check_headers(&legacy.session.view(), headers, message, false) {
            return refusal(StatusCode::BAD_REQUEST, Some(&id), &fault);
        }
    }
    let (reply, mut outflow) = Outbox::to_client(&holder.client.backlog);
    let has_request = messages.iter().any(|message| request_id(message).is_some());
    legacy.session.receive(frame, &reply);
    drop(reply);
    let first = match next(&mut outflow).await {
        Next::Message(outgoing) if outgoing.is_response => {
            let mut response = json(outgoing.text);
            response.headers_mut().extend(
                opened.and_then(|id| Some((hyper::header::HeaderName::from_static(mirror::SESSION), id.parse().ok()?))),
            );
            return response;
        }
        Next::End if !has_request => return accepted(),
        Next::Message(outgoing) => Some(outgoing.text),
        Next::Silence | Next::End => None,
    };
    legacy.last_stream.update(|number| number + 1);
    let stream = Resumable::new(legacy.last_stream.get(), outflow);
    // Only this revision lets a stream begin with an empty event, whose id a client can resume from.
    let is_primed = first.is_none() && header(headers, mirror::VERSION) == Some(Revision::NEWEST_LEGACY.as_str());
    if let Some(first) = first.or(is_primed.then(|| "".into())) {
        stream.keep(first);
    }
    let mut streams = legacy.streams.borrow_mut();
    let finished: Vec<_> = streams
        .iter()
        .filter(|(number, stream)| **number > 0 && !stream.is_attached())
        .map(|(number, _)| *number)
        .collect();
    for number in finished.iter().rev().skip(limits::RESUMABLE_STREAMS) {
        streams.remove(number);
    }
    streams.insert(legacy.last_stream.get(), stream.clone());
    events(stream.attach(Some(0)))
}

pub fn get_or_delete(holder: &TokenHolder, server: &str, head: &Parts) -> Response {
    let legacy = match find(holder, server, &head.headers, None) {
        Ok(legacy) => legacy,
        Err((status, fault)) => return refusal(status, None, &fault),
    };
    if head.method == Method::DELETE {
        holder.legacy_sessions.borrow_mut().remove(header(&head.headers, mirror::SESSION).unwrap_or_default());
        legacy.close();
        return text_response(StatusCode::OK, "");
    }
    let position = header(&head.headers, "last-event-id")
        .map(Resumable::position)
        .map_or(Some((0, None)), |position| position.map(|(number, seen)| (number, Some(seen))));
    match position.and_then(|(number, seen)| Some(legacy.streams.borrow().get(&number)?.clone().attach(seen))) {
        Some(stream) => events(stream),
        None => text_response(
            StatusCode::BAD_REQUEST,
            "That stream is no longer kept. Send the request again if it is safe to repeat.",
        ),
    }
}

/// Returns the new session's id. Few clients end theirs, so at the limit the one that has rested longest goes.
fn open(holder: &TokenHolder, server: &str) -> String {
    let mut legacy_sessions = holder.legacy_sessions.borrow_mut();
    if legacy_sessions.len() >= limits::SESSIONS {
        let oldest = legacy_sessions.iter().min_by_key(|(_, legacy)| legacy.used.get()).map(|(id, _)| id.clone());
        if let Some(oldest) = oldest.and_then(|id| legacy_sessions.remove(&id)) {
            oldest.close();
        }
    }
    let (id, (outbox, outflow)) = (random_hex(16), Outbox::to_client(&holder.client.backlog));
    let legacy = LegacySession {
        session: holder.open_session(server, outbox.with_capacity(limits::REPLAY_BYTES)),
        server: server.into(),
        used: Cell::new(Instant::now()),
        streams: RefCell::new([(0, Resumable::new(0, outflow))].into()),
        last_stream: Cell::new(0),
    };
    legacy_sessions.insert(id.clone(), Rc::new(legacy));
    id
}

fn find(
    holder: &TokenHolder,
    server: &str,
    headers: &HeaderMap,
    opened: Option<&str>,
) -> Result<Rc<LegacySession>, (StatusCode, Fault)> {
    if let Some(version) =
        header(headers, mirror::VERSION).filter(|version| opened.is_none() && Revision::parse(version).is_none())
    {
        return Err((StatusCode::BAD_REQUEST, Revision::unsupported(version)));
    }
    let problem = |status, text| (status, Fault::new(code::INVALID_REQUEST, text));
    let id = opened.or(header(headers, mirror::SESSION));
    let id = id.ok_or_else(|| {
        problem(StatusCode::BAD_REQUEST, "Send `initialize` first, and then its Mcp-Session-Id with each request")
    })?;
    let known = holder.legacy_sessions.borrow().get(id).filter(|legacy| legacy.server == server).cloned();
    let known =
        known.ok_or_else(|| problem(StatusCode::NOT_FOUND, "This session has ended. Send `initialize` again"))?;
    known.used.set(Instant::now());
    Ok(known)
}
