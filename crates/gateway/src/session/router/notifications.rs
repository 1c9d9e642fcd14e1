//! Inspects a server's notifications and passes them on. One that is not named here does not pass, nor does another field.

use toolweir_engine::Inspected;
use toolweir_policy::decide::provenance::Provenance;
use toolweir_policy::pins::lock::ListKind;
use toolweir_wire::{Doc, Json, Message, Object, notification};

use super::Router;
use crate::peer::LogLevel;
use crate::session::client::Client;
use crate::session::exchange::Exchange;

const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
const PROGRESS: &str = "notifications/progress";
const LOG: &str = "notifications/message";
const LOG_FIELDS: &[&str] = &["level", "logger", "data"];

/// Whether one of the server's lists has changed. The client hears of a change to a pinned one only after its review.
pub fn announces_change(message: &Message) -> bool {
    ["notifications/tools/list_changed", "notifications/prompts/list_changed", RESOURCES_CHANGED]
        .contains(&&*message.method())
}

impl Router {
    pub(super) async fn route_notification(&self, client: &Client, message: &Message, during: Option<&Exchange>) {
        let (method, params) = (message.method(), message.params());
        match &*method {
            RESOURCES_CHANGED => self.sessions().iter().for_each(|session| session.announce(ListKind::Templates)),
            "notifications/resources/updated" => self.route_update(client, params).await,
            PROGRESS => self.route_progress(client, params).await,
            LOG => self.route_log(client, params, during).await,
            "notifications/elicitation/complete" => {
                self.broadcast(client, &method, params, &["elicitationId"], None).await;
            }
            _ => {}
        }
    }

    async fn route_update(&self, client: &Client, params: Json<'_>) {
        if self.upstream.is_watched(&params.get("uri").as_str().unwrap_or_default())
            && let Some(inspected) = self.inspect(client, params, &["uri"], None).await
        {
            for session in self.sessions() {
                session.announce_update(&self.upstream.server.name, &inspected);
            }
        }
    }

    async fn route_progress(&self, client: &Client, params: Json<'_>) {
        let Ok(id) = params.get("progressToken").raw().parse() else { return };
        let exchange = self.waiting.borrow().iter().find(|exchange| exchange.upstream_id.get() == Some(id)).cloned();
        // What would be dropped is not worth inspecting.
        if let Some(exchange) = exchange
            && exchange.turn().is_some_and(|turn| !turn.progress_token.is_empty() && !turn.outbox.is_full())
            && let Some(inspected) =
                self.inspect(client, params, &["progress", "total", "message"], Some(&exchange)).await
            && let Some(turn) = exchange.turn()
        {
            let params = Object::without(inspected.json(), &[]).raw("progressToken", turn.progress_token);
            turn.outbox.send_if_room(notification(PROGRESS, &params.finish()));
        }
    }

    async fn route_log(&self, client: &Client, params: Json<'_>, during: Option<&Exchange>) {
        let Some(level) = LogLevel::read(params.get("level")) else { return };
        let waiting = self.waiting.borrow().clone();
        let mut readers =
            waiting.iter().filter(|exchange| exchange.upstream_id.get().is_some() && exchange.peer().wants_log(level));
        let Some(turn) = readers.find_map(|exchange| exchange.turn()) else {
            return self.broadcast(client, LOG, params, LOG_FIELDS, Some(level)).await;
        };
        if !turn.outbox.is_full()
            && let Some(inspected) = self.inspect(client, params, LOG_FIELDS, during).await
        {
            turn.outbox.send_if_room(notification(LOG, inspected.json().raw()));
        }
    }

    /// Sends a notification that belongs to no request to each legacy session that wants it.
    async fn broadcast(
        &self,
        client: &Client,
        method: &str,
        params: Json<'_>,
        fields: &[&str],
        level: Option<LogLevel>,
    ) {
        let sessions = self.sessions();
        let outboxes: Vec<_> = sessions.iter().filter_map(|session| session.notification_outbox(level)).collect();
        if outboxes.iter().any(|outbox| !outbox.is_full())
            && let Some(inspected) = self.inspect(client, params, fields, None).await
        {
            for outbox in outboxes {
                outbox.send_if_room(notification(method, inspected.json().raw()));
            }
        }
    }

    /// The named fields as the client may have them, or `None` if it may not. `during` is the call that they belong to.
    async fn inspect(
        &self,
        client: &Client,
        params: Json<'_>,
        fields: &[&str],
        during: Option<&Exchange>,
    ) -> Option<Inspected<'static>> {
        let (known, catalog) = (Doc::parse(Object::only(params, fields).finish()).ok()?, client.engine().catalog());
        let server = catalog.servers.get(&self.upstream.server.name).unwrap_or(&self.upstream.server);
        let tool = during.and_then(|exchange| Some(exchange.forwarded.borrow().as_ref()?.tool.clone()));
        let returns = during.and_then(Exchange::returns_so_far);
        let provenance = Provenance::of_message(server, tool.as_deref().unwrap_or("(a notification)"), returns);
        Some(client.caller().inspect_notification(server, provenance, known.root()).await.ok()?.into_owned())
    }
}
