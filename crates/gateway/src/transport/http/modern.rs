//! 2026-07-28: each request stands alone, and closing its connection cancels it.

use std::rc::Rc;

use futures_util::stream;
use hyper::{HeaderMap, StatusCode};
use toolweir_net::server::Response;
use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::servers::catalog::ClientView;
use toolweir_wire::{Doc, Fault, Frame, Message, code, meta, mirror};

use super::stream::{KEEP_ALIVE, Next, event, events, json, next};
use super::{TokenHolder, accepted, refusal, request_id};
use crate::peer::Peer;
use crate::pipe::Outbox;
use crate::pipe::backlog::Payload;

pub async fn post(holder: &Rc<TokenHolder>, server: &str, headers: &HeaderMap, message: Message) -> Response {
    let Some(id) = request_id(&message) else { return accepted() };
    let session = holder.stateless(server);
    let peer = || {
        if !message.params().get("_meta").get(meta::VERSION).is_present() {
            return Err(Fault::invalid_params(format!("`_meta` lacks `{}`", meta::VERSION)));
        }
        check_headers(&session.view(), headers, &message, true)?;
        Peer::read(&message)?.ok_or_else(|| Fault::invalid_params("The protocol version must be a string"))
    };
    if let Err(fault) = peer() {
        return refusal(StatusCode::BAD_REQUEST, Some(&id), &fault);
    }
    if message.method() == "initialize" {
        return refusal(StatusCode::NOT_FOUND, Some(&id), &Fault::method_not_found());
    }
    let is_endless = message.method() == "subscriptions/listen";
    let (reply, mut outflow) = Outbox::to_client(&holder.client.backlog);
    session.receive(Frame::Message(message), &reply);
    drop(reply);
    let cancel_on_drop = scopeguard::guard(session, move |session| session.cancel(&id));
    let first = match next(&mut outflow).await {
        Next::Message(outgoing) if outgoing.is_response => {
            let (status, mut response) = (status_of(&outgoing.text), json(outgoing.text));
            *response.status_mut() = status;
            return response;
        }
        Next::Message(outgoing) => event(None, outgoing.text),
        Next::Silence | Next::End => KEEP_ALIVE.into(),
    };
    let state = Some((outflow, cancel_on_drop, holder.is_closed.subscribe()));
    let rest = stream::unfold(state, move |state| async move {
        let (mut outflow, guard, mut is_closed) = state?;
        let following = tokio::select! {
            following = next(&mut outflow) => following,
            _ = is_closed.wait_for(|is_closed| *is_closed), if is_endless => Next::End,
        };
        let (text, is_last) = match following {
            Next::Message(outgoing) => (event(None, outgoing.text), outgoing.is_response),
            Next::Silence => (KEEP_ALIVE.into(), false),
            Next::End => return None,
        };
        Some((text, (!is_last).then_some((outflow, guard, is_closed))))
    });
    events(stream::StreamExt::chain(stream::iter([first]), rest))
}

/// The body alone decides, but a proxy in front may have gone by the headers. An older revision need not send any.
pub fn check_headers(
    view: &ClientView,
    headers: &HeaderMap,
    message: &Message,
    are_required: bool,
) -> Result<(), Fault> {
    let name = message.params().get("name").as_str().filter(|_| message.method() == "tools/call");
    let tool = name.and_then(|name| view.route(ListKind::Tools, &name).and_then(|(server, name)| server.tool(name)));
    for expected in mirror::list_expected(message, tool.map_or(&[], |tool| &tool.mirrors)) {
        let sent = headers.get(expected.header).map(|value| value.to_str());
        let is_excused = !are_required && (sent.is_none() || expected.header == mirror::VERSION);
        if !is_excused && !sent.transpose().is_ok_and(|sent| expected.is_met_by(sent)) {
            return Err(Fault::new(
                code::HEADER_MISMATCH,
                format!("The header {} is missing or disagrees with the body", expected.header),
            ));
        }
    }
    Ok(())
}

/// The errors that have a status of their own are short, and so never leave memory.
fn status_of(response: &Payload) -> StatusCode {
    let Payload::Memory(response) = response else { return StatusCode::OK };
    let is_error = String::from_utf8_lossy(&response[..response.len().min(200)]).contains("\"error\":");
    match is_error.then(|| Doc::parse(response.to_vec()).ok()?.root().get("error").get("code").as_i64()).flatten() {
        Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(code::MISSING_CAPABILITY) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
