//! The gateway on Streamable HTTP. This is only a transport: every decision is made in a session, as on stdio.

mod bearer;
mod legacy;
mod metrics;
mod modern;
mod stream;

use std::io;
use std::rc::Rc;

use futures_util::future::join_all;
use hyper::body::Incoming;
use hyper::header::{HeaderMap, HeaderValue};
use hyper::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use tokio::time::{sleep, timeout};
use toolweir_net::server::{CLIENT_TIMEOUT, HttpServer, Response, text_response, whole_response};
use toolweir_net::{header, is_of_type, read_body};
use toolweir_wire::{Body, Fault, Frame, Id, Message, Revision, code, limits, meta, mirror, response};

use crate::transport::signals;
use bearer::{TokenHolder, TokenHolders};
use metrics::Metrics;
use toolweir_engine::Engine;

/// Serves until a signal comes. `own_token` takes the place of the stored default token. `ready` is called once the
/// signals' handlers are in place.
pub async fn serve(
    engine: Rc<Engine>,
    http_server: HttpServer,
    own_token: Option<String>,
    ready: impl FnOnce(),
) -> io::Result<()> {
    let (holders, metrics) = (Rc::new(TokenHolders::new(engine.clone(), own_token)), Metrics::default());
    let signalled = signals::to_stop()?;
    ready();
    let upkeep = async {
        loop {
            sleep(crate::limits::RELOAD_CHECK).await;
            // A failure of either is reported with the next request, which it refuses.
            let _ = (engine.reload(), holders.refresh().await);
            for holder in holders.known() {
                holder.upkeep();
            }
        }
    };
    let stop = async {
        tokio::select! { () = signalled => {}, () = upkeep => {} }
        for holder in holders.known() {
            holder.close();
        }
    };
    let shared = holders.clone();
    let handler = async move |request| {
        let response = answer(&shared, &metrics, request).await;
        metrics.count(response.status());
        response
    };
    http_server.serve(handler, stop).await;
    // Whoever sent the signal may not wait for a server that is slow to save.
    engine.audit.close();
    join_all(holders.known().iter().map(|holder| holder.client.stop_servers())).await;
    engine.audit.close();
    Ok(())
}

async fn answer(holders: &TokenHolders, metrics: &Metrics, request: Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    if head.uri.path() == "/healthz" {
        return text_response(StatusCode::OK, "ok\n");
    }
    let holder = match holders.of(&head.headers).await {
        Ok(Some(holder)) => holder,
        Ok(None) => {
            let mut response = text_response(
                StatusCode::UNAUTHORIZED,
                "Send the header `Authorization: Bearer TOKEN`. `toolweir token` prints the token.",
            );
            response.headers_mut().insert("www-authenticate", HeaderValue::from_static("Bearer realm=\"toolweir\""));
            return response;
        }
        Err(refusal) => return text_response(StatusCode::SERVICE_UNAVAILABLE, &refusal.text),
    };
    let server = match head.uri.path() {
        "/metrics" => {
            return whole_response(StatusCode::OK, "text/plain; version=0.0.4", metrics.render(holders, &holder));
        }
        "/mcp" | "/mcp/" => Some("".into()),
        path => path.strip_prefix("/mcp/").and_then(|name| percent_decode_str(name).decode_utf8().ok()),
    };
    let Some(server) = server.filter(|server| holder.may_use(server)) else {
        return text_response(StatusCode::NOT_FOUND, "There is nothing here for this token. Use /mcp, or /mcp/SERVER.");
    };
    if let Some(name) = repeated(&head.headers) {
        return refusal(
            StatusCode::BAD_REQUEST,
            None,
            &Fault::new(code::HEADER_MISMATCH, format!("The header {name} is repeated")),
        );
    }
    match head.method {
        Method::POST => post(&holder, &server, &head.headers, body).await,
        Method::GET | Method::DELETE if head.headers.contains_key(mirror::SESSION) => {
            legacy::get_or_delete(&holder, &server, &head)
        }
        _ => {
            let mut response = text_response(StatusCode::METHOD_NOT_ALLOWED, "Without a session, only POST is taken.");
            response.headers_mut().insert("allow", HeaderValue::from_static("POST"));
            response
        }
    }
}

async fn post(holder: &Rc<TokenHolder>, server: &str, headers: &HeaderMap, body: Incoming) -> Response {
    if !is_of_type(headers, "application/json") {
        return text_response(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send the header `Content-Type: application/json`.");
    }
    let frame = match timeout(CLIENT_TIMEOUT, read_body(body, limits::FRAME_BYTES)).await {
        Ok(Ok(bytes)) => Frame::parse_body(bytes),
        Ok(Err(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
            return text_response(
                StatusCode::PAYLOAD_TOO_LARGE,
                &format!("A message may have {} MiB at most.", limits::FRAME_BYTES >> 20),
            );
        }
        _ => return text_response(StatusCode::REQUEST_TIMEOUT, "The body did not arrive whole and in time."),
    };
    let claims_modern = header(headers, mirror::VERSION).and_then(Revision::parse).is_some_and(Revision::is_modern);
    match frame {
        Frame::Unreadable(unreadable) => refusal(StatusCode::BAD_REQUEST, unreadable.id.as_ref(), &unreadable.fault),
        Frame::Message(message) if claims_modern || names_its_revision(&message) => {
            modern::post(holder, server, headers, message).await
        }
        Frame::Batch(messages) if claims_modern || messages.iter().flatten().any(names_its_revision) => {
            refusal(StatusCode::BAD_REQUEST, None, &Fault::new(code::INVALID_REQUEST, "This revision has no batches"))
        }
        frame => legacy::post(holder, server, headers, frame).await,
    }
}

fn names_its_revision(message: &Message) -> bool {
    message.params().get("_meta").get(meta::VERSION).is_present()
}

fn request_id(message: &Message) -> Option<Id> {
    if let Body::Request(id) = message.body() { Some(id) } else { None }
}

fn repeated(headers: &HeaderMap) -> Option<&str> {
    let names = headers.keys().filter(|_| headers.len() > headers.keys_len());
    names
        .filter(|name| name.as_str().starts_with("mcp-"))
        .find(|name| headers.get_all(*name).iter().count() > 1)
        .map(|name| name.as_str())
}

fn refusal(status: StatusCode, id: Option<&Id>, fault: &Fault) -> Response {
    whole_response(status, "application/json", response(id, Err(fault)))
}

fn accepted() -> Response {
    text_response(StatusCode::ACCEPTED, "")
}
