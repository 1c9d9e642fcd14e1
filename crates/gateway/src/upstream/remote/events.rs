//! A remote server's event streams, and what is done when one breaks.

use std::rc::Rc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::{HeaderMap, Method, Response};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};
use toolweir_wire::sse::{Event, Reader};
use toolweir_wire::{Frame, notification};

use super::{OWN_STREAM, Remote, is_stream};
use crate::upstream::link::{LinkError, Phase};

/// How long to wait before opening a stream again, unless the server names a time.
const RETRY_MS: u64 = 1000;

/// A stream that ends this soon after its answer leaves its connection for the next call. Any other is cut.
const LINGER: Duration = Duration::from_millis(100);

/// How long the first call waits for the server's stream. Some servers send no head until they have an event.
const STREAM_WAIT: Duration = Duration::from_secs(1);

impl Remote {
    /// Reads a stream until it has answered the request `id`. A legacy server may close the stream before that, and have
    /// the client come back for the rest.
    pub(super) async fn follow_answer(&self, id: u64, mut answer: Response<Incoming>) -> Result<(), LinkError> {
        let mut reader = Reader::default();
        loop {
            let answered = Notify::new();
            let each = |event| {
                self.receive_event(event);
                if !self.link.awaits(id) {
                    answered.notify_one();
                }
            };
            tokio::select! {
                outcome = read(answer, &mut reader, each) => outcome?,
                () = async { answered.notified().await; sleep(LINGER).await } => {}
            }
            if !self.link.awaits(id) {
                return Ok(());
            }
            if reader.last_id.is_none() || self.link.revision().is_modern() {
                return Err(LinkError::Closed);
            }
            pause(&reader).await;
            answer = self.open_stream(&reader).await?.ok_or(LinkError::Closed)?;
        }
    }

    /// Reads a legacy server's stream for the messages that belong to no request, if it has one.
    pub(super) async fn listen_unasked(&self) {
        let mut reader = Reader::default();
        let opened = self.open_stream(&reader).await;
        self.is_opening_stream.send_replace(false);
        let Ok(Some(mut stream)) = opened else { return };
        while read(stream, &mut reader, |event| self.receive_event(event)).await.is_ok() {
            let Some(next) = self.reopen(&reader).await else { break };
            stream = next;
        }
        self.link.enter(Phase::Closed);
    }

    /// Keeps a call from overtaking that stream. A server drops a question that it sends there before the stream is
    /// open, and the call would then wait for an answer that never comes.
    pub(super) async fn wait_for_stream(&self) {
        let _ = timeout(STREAM_WAIT, self.is_opening_stream.subscribe().wait_for(|is_opening| !is_opening)).await;
        self.is_opening_stream.send_replace(false);
    }

    /// Opens that stream again. It goes on trying while a call is under way, since giving up closes the link and that
    /// call's own connection may be sound.
    async fn reopen(&self, reader: &Reader) -> Option<Response<Incoming>> {
        loop {
            pause(reader).await;
            let stream = self.open_stream(reader).await.ok().flatten();
            if stream.is_none() && !self.link.awaits_any() {
                return None;
            }
            self.suspect_changes();
            if stream.is_some() {
                return stream;
            }
        }
    }

    /// Keeps a `subscriptions/listen` request open, by sending it again whenever its stream ends.
    pub(super) async fn keep_listening(
        self: &Rc<Self>,
        id: u64,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<(), LinkError> {
        let mut reader = Reader::default();
        let mut stream = self.send(Method::POST, headers.clone(), body.clone()).await?;
        while is_stream(&stream) {
            read(stream, &mut reader, |event| self.receive_event(event)).await?;
            pause(&reader).await;
            stream = self.send(Method::POST, headers.clone(), body.clone()).await?;
            self.suspect_changes();
        }
        if self.link.awaits(id) { Err(LinkError::Status(stream.status().as_u16())) } else { Ok(()) }
    }

    /// Opens the one stream that carries every answer of an HTTP+SSE server. Its first event says where to post.
    pub(super) async fn open_old_stream(self: &Rc<Self>) -> Result<(), LinkError> {
        let stream = self.open_stream(&Reader::default()).await?.ok_or(LinkError::Closed)?;
        let ((sender, inbox), remote) = (oneshot::channel(), self.clone());
        self.spawn_task(OWN_STREAM, async move {
            let mut sender = Some(sender);
            let each = |event: Event| match event.kind.as_str() {
                "endpoint" => {
                    if let Some(sender) = sender.take() {
                        let _ = sender.send(event.data);
                    }
                }
                _ => remote.receive_event(event),
            };
            let _ = read(stream, &mut Reader::default(), each).await;
            remote.link.enter(Phase::Closed);
        });
        let inbox = inbox.await.map_err(|_| LinkError::Closed)?;
        self.old_inbox.replace(Some(self.endpoint.on_own_origin(&String::from_utf8_lossy(&inbox))?));
        Ok(())
    }

    async fn open_stream(&self, reader: &Reader) -> Result<Option<Response<Incoming>>, LinkError> {
        let mut headers = HeaderMap::new();
        if let Some(id) = reader.last_id.as_ref().and_then(|id| id.parse().ok()) {
            headers.insert("last-event-id", id);
        }
        Ok(Some(self.send(Method::GET, headers, Bytes::new()).await?).filter(is_stream))
    }

    fn receive_event(&self, event: Event) {
        if ["", "message"].contains(&event.kind.as_str()) {
            self.link.receive(Frame::parse_body(event.data));
        }
    }

    /// Has the server listed again, since it may have announced a change while nobody listened.
    fn suspect_changes(&self) {
        self.link.receive(Frame::parse(notification("notifications/tools/list_changed", "").into()));
    }
}

/// Hands each event to `each` until the stream ends. A broken connection counts as an end.
async fn read(
    mut stream: Response<Incoming>,
    reader: &mut Reader,
    mut each: impl FnMut(Event),
) -> Result<(), LinkError> {
    reader.restart();
    while let Some(Ok(frame)) = stream.body_mut().frame().await {
        let bytes = frame.into_data().unwrap_or_default();
        reader.push(&bytes, &mut each).map_err(|_| LinkError::Unreadable("an event is too large".into()))?;
        tokio::task::consume_budget().await;
    }
    Ok(())
}

async fn pause(reader: &Reader) {
    sleep(Duration::from_millis(reader.retry_ms.unwrap_or(RETRY_MS).clamp(50, 60_000))).await;
}
