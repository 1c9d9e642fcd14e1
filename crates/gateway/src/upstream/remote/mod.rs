//! Joins a link to a server on Streamable HTTP, in either era, or on the old HTTP+SSE.

mod endpoint;
mod events;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use hyper::body::{Bytes, Incoming};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Response, StatusCode};
use tokio::sync::watch;
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::timeout;
use toolweir_net::{is_of_type, read_body};
use toolweir_wire::{Fault, Frame, code, limits, mirror, response};
use url::Url;

use super::StartError;
use super::link::{Link, LinkError, Phase, ServerEvent};
use super::process::Start;
use crate::pipe::backlog::Payload;
use crate::pipe::{Outbox, Outflow, Outgoing, Request};
use endpoint::Endpoint;

/// How long a server gets to take a message that has no answer.
const DELIVERY: Duration = Duration::from_secs(10);
/// How long it gets to take the end of its session.
const FAREWELL: Duration = Duration::from_secs(1);
/// Stands in for a request's id for the stream that belongs to no request.
const OWN_STREAM: u64 = 0;

struct Remote {
    link: Rc<Link>,
    endpoint: Endpoint,
    session: RefCell<Option<HeaderValue>>,
    /// Where an HTTP+SSE server takes messages.
    old_inbox: RefCell<Option<Url>>,
    /// The task of each open request by its id, and that of the stream at [`OWN_STREAM`].
    tasks: RefCell<HashMap<u64, AbortHandle>>,
    /// True from the handshake until a legacy server has opened or declined that stream.
    is_opening_stream: watch::Sender<bool>,
}

pub async fn start(start: &Start<'_>) -> Result<Rc<Link>, StartError> {
    let endpoint = Endpoint::new(start).await?;
    (start.listener)(ServerEvent::Secrets(endpoint.secrets.clone()));
    let (outbox, outflow) = Outbox::new();
    let link = Link::new(outbox, start.capabilities, start.listener.clone());
    link.is_remote.set(true);
    let remote = Rc::new(Remote {
        link: link.clone(),
        endpoint,
        session: RefCell::default(),
        old_inbox: RefCell::default(),
        tasks: RefCell::default(),
        is_opening_stream: watch::Sender::new(false),
    });
    spawn_local(async move {
        tokio::select! { biased; () = remote.pump(outflow) => {}, () = remote.link.reached(Phase::Closed) => {} }
        for task in remote.tasks.take().values() {
            task.abort();
        }
        if remote.session.borrow().is_some() {
            let _ = timeout(FAREWELL, remote.send(Method::DELETE, HeaderMap::new(), Bytes::new())).await;
        }
        remote.link.enter(Phase::Ended);
    });
    Ok(link)
}

impl Remote {
    async fn pump(self: &Rc<Self>, mut outflow: Outflow) {
        while let Some(Outgoing { text, request, .. }) = outflow.next().await {
            let Payload::Memory(text) = text else { unreachable!("only a client's messages leave memory") };
            let Some(Request { id, method, tool }) = request else {
                self.deliver(text).await;
                continue;
            };
            let is_stamped = self.link.revision().is_modern() && method != "initialize";
            let mirrors = tool.as_ref().map_or(&[][..], |tool| &tool.mirrors);
            let (headers, remote) =
                (if is_stamped { mirror_headers(&text, mirrors) } else { HeaderMap::new() }, self.clone());
            self.spawn_task(id, async move { remote.request(id, method, headers, text).await });
        }
    }

    /// Sends a message that has no answer: a notification, or a response to the server.
    async fn deliver(self: &Rc<Self>, text: Bytes) {
        let Frame::Message(message) = Frame::parse(text.to_vec()) else { return };
        let cancelled = message.params().get("requestId").raw().parse().ok();
        if let Some(task) = cancelled.and_then(|id| self.tasks.borrow_mut().remove(&id)) {
            task.abort();
        }
        // In the modern era, closing a request's connection has said all that there is to say.
        if !self.link.revision().is_modern() {
            let _ = timeout(DELIVERY, self.send(Method::POST, HeaderMap::new(), text)).await;
        }
        if message.method() == "notifications/initialized" && self.old_inbox.borrow().is_none() {
            self.is_opening_stream.send_replace(true);
            let remote = self.clone();
            self.spawn_task(OWN_STREAM, async move { remote.listen_unasked().await });
        }
    }

    fn spawn_task(self: &Rc<Self>, id: u64, work: impl Future<Output = ()> + 'static) {
        let remote = self.clone();
        let task = spawn_local(async move {
            work.await;
            remote.tasks.borrow_mut().remove(&id);
        });
        self.tasks.borrow_mut().insert(id, task.abort_handle());
    }

    async fn request(self: &Rc<Self>, id: u64, method: &str, headers: HeaderMap, body: Bytes) {
        if *self.is_opening_stream.borrow() && !method.ends_with("/list") {
            Box::pin(self.wait_for_stream()).await;
        }
        let outcome = match method {
            "subscriptions/listen" => Box::pin(self.keep_listening(id, headers, body)).await,
            _ => self.exchange(id, method, headers, body).await,
        };
        if let Err(error) = outcome {
            let is_gone = matches!(error, LinkError::Expired | LinkError::Unreachable(_));
            self.link.settle(Some(id), Err(error));
            if is_gone {
                // The next call opens a new link, which compares the pins again.
                self.session.take();
                self.link.enter(Phase::Closed);
            }
        }
    }

    async fn exchange(
        self: &Rc<Self>,
        id: u64,
        method: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<(), LinkError> {
        let answer = self.send(Method::POST, headers, body.clone()).await?;
        let (status, is_opening) = (answer.status(), method == "initialize");
        if is_opening {
            self.session.replace(answer.headers().get(mirror::SESSION).cloned());
        }
        let has_session = !is_opening && self.session.borrow().is_some();
        if status.is_success() && self.old_inbox.borrow().is_some() {
            return Ok(());
        } else if status == StatusCode::NOT_FOUND && has_session {
            return Err(LinkError::Expired);
        } else if is_stream(&answer) {
            return Box::pin(self.follow_answer(id, answer)).await;
        }
        let bytes = read_body(answer.into_body(), limits::FRAME_BYTES)
            .await
            .map_err(|error| LinkError::Unreadable(error.kind().to_string()))?;
        // Many servers say 400 where the protocol has 404.
        let names_session = || String::from_utf8_lossy(&bytes).to_lowercase().contains("session");
        if status == StatusCode::BAD_REQUEST && has_session && names_session() {
            return Err(LinkError::Expired);
        }
        match Frame::parse_body(bytes) {
            // A refusal's id may be null, or made up.
            Frame::Message(message)
                if !status.is_success()
                    && message.error().is_present()
                    && !(is_opening && status != StatusCode::BAD_REQUEST) =>
            {
                self.link.settle(Some(id), Ok(message))
            }
            frame if status.is_success() => self.link.receive(frame),
            _ if is_opening && status.is_client_error() && self.old_inbox.borrow().is_none() => {
                Box::pin(self.open_old_stream()).await.map_err(|_| LinkError::Status(status.as_u16()))?;
                return Box::pin(self.exchange(id, method, HeaderMap::new(), body)).await;
            }
            // However an older server turns the probe down, it means that it does not know the method.
            _ if method == "server/discover" => self.link.receive(Frame::parse(
                response(Some(&id.into()), Err(&Fault::new(code::METHOD_NOT_FOUND, status.as_str()))).into(),
            )),
            _ => {}
        }
        if self.link.awaits(id) { Err(LinkError::Status(status.as_u16())) } else { Ok(()) }
    }

    /// Adds what every request of this connection carries.
    async fn send(&self, method: Method, mut headers: HeaderMap, body: Bytes) -> Result<Response<Incoming>, LinkError> {
        let revision = self.link.revision();
        if !revision.is_modern() {
            headers.insert(mirror::VERSION, HeaderValue::from_static(revision.as_str()));
            headers.extend(
                self.session.borrow().clone().map(|session| (HeaderName::from_static(mirror::SESSION), session)),
            );
        }
        let inbox = self.old_inbox.borrow().clone().filter(|_| method == Method::POST);
        self.endpoint.send(method, inbox.as_ref(), headers, body).await
    }
}

/// The `Mcp-*` headers that repeat parts of a request. They are made from the checked body and the pinned schema, and
/// never from the client's own headers.
fn mirror_headers(request: &[u8], mirrors: &[mirror::Mirror]) -> HeaderMap {
    let Frame::Message(message) = Frame::parse(request.into()) else { return HeaderMap::new() };
    mirror::list_expected(&message, mirrors)
        .filter_map(|expected| Some((expected.header.parse::<HeaderName>().ok()?, expected.encoded()?.parse().ok()?)))
        .collect()
}

fn is_stream(answer: &Response<Incoming>) -> bool {
    answer.status().is_success() && is_of_type(answer.headers(), "text/event-stream")
}
