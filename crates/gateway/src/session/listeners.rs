//! Who is told of changed lists and updated resources: a legacy session, or each open `subscriptions/listen`.

use std::cell::RefCell;
use std::rc::Rc;

use toolweir_engine::{Inspected, Request};
use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::servers::catalog::ClientView;
use toolweir_policy::{Call, Method};
use toolweir_wire::{Fault, Id, Json, Object, array, code, meta, notification, quote};

use super::calls::{self, Failure};
use super::exchange::Exchange;
use super::{Session, resources};
use crate::limits;
use crate::peer::LogLevel;
use crate::pipe::Outbox;
use crate::reply::Reply;
use crate::upstream::Subscription;

/// By `ListKind`: the key that asks for changes, and the notification that reports one.
const CHANGES: [(&str, &str); 3] = [
    ("toolsListChanged", "notifications/tools/list_changed"),
    ("promptsListChanged", "notifications/prompts/list_changed"),
    ("resourcesListChanged", "notifications/resources/list_changed"),
];

pub struct Listener {
    /// None for a legacy session.
    id: Option<Id>,
    outbox: Outbox,
    lists: [bool; 3],
    watches: RefCell<Vec<Watch>>,
}

struct Watch {
    public_uri: String,
    subscription: Rc<Subscription>,
}

impl Listener {
    fn notify(&self, method: &str, params: Object) {
        let id = Object::new().raw(meta::SUBSCRIPTION, self.id.as_ref().map_or("", Id::raw));
        self.outbox.send_if_room(notification(method, &params.unless_empty("_meta", id).finish()));
    }

    async fn watch(&self, exchange: &Rc<Exchange>, uri: Json<'_>) -> Result<(), Failure> {
        if self.watches.borrow().len() >= limits::SUBSCRIPTIONS {
            return Err(Fault::new(
                code::REFUSED,
                format!("More than {} resources are watched. Unsubscribe from some", limits::SUBSCRIPTIONS),
            )
            .into());
        }
        let (server, arguments) = resources::locate(exchange, uri).await?;
        let call = Call { method: Method::Subscribe, name: "", arguments: arguments.root() };
        let subscription = calls::subscribe(exchange, Request::new(&server, call)).await?;
        self.unwatch(uri);
        self.watches.borrow_mut().push(Watch { public_uri: uri.as_str().unwrap_or_default().into(), subscription });
        Ok(())
    }

    fn unwatch(&self, uri: Json<'_>) {
        self.watches.borrow_mut().retain(|watch| !uri.is(&watch.public_uri));
    }
}

impl Session {
    pub(super) fn listen_for_changes(&self) {
        let listener =
            Listener { id: None, outbox: self.outbox.clone(), lists: [true; 3], watches: RefCell::default() };
        self.listeners.borrow_mut().push(Rc::new(listener));
    }

    fn legacy_listener(&self) -> Option<Rc<Listener>> {
        self.listeners.borrow().iter().find(|listener| listener.id.is_none()).cloned()
    }

    pub(super) fn announce_changes(&self, old: &ClientView, new: &ClientView) {
        for kind in ListKind::ALL {
            let contents = |view| ClientView::listed(view, kind).map(|(name, pin)| (name, pin.definition.text()));
            if !contents(old).eq(contents(new)) {
                self.announce(kind);
            }
        }
    }

    pub fn announce(&self, kind: ListKind) {
        for listener in self.listeners.borrow().iter().filter(|listener| listener.lists[kind as usize]) {
            listener.notify(CHANGES[kind as usize].1, Object::new());
        }
    }

    /// Passes on a `resources/updated`, whose URI may name a part of what was subscribed to.
    pub fn announce_update(&self, server: &str, params: &Inspected<'_>) {
        let Some(uri) = params.json().get("uri").as_str() else { return };
        for listener in self.listeners.borrow().iter() {
            let public =
                listener.watches.borrow().iter().filter(|watch| watch.subscription.server == server).find_map(
                    |watch| Some(format!("{}{}", watch.public_uri, uri.strip_prefix(&watch.subscription.uri)?)),
                );
            if let Some(uri) = public {
                listener.notify("notifications/resources/updated", Object::new().string("uri", &uri));
            }
        }
    }

    /// Where a server's notification that belongs to no request goes, if this is a legacy session that wants it.
    pub fn notification_outbox(&self, level: Option<LogLevel>) -> Option<&Outbox> {
        self.handshake.get().filter(|peer| level.is_none_or(|level| peer.wants_log(level))).map(|_| &self.outbox)
    }
}

pub async fn subscribe(exchange: &Rc<Exchange>, params: Json<'_>) -> Result<Reply, Failure> {
    let listener = exchange.session.legacy_listener().ok_or_else(Fault::method_not_found)?;
    listener.watch(exchange, params.get("uri")).await.map(|()| Reply::empty())
}

pub fn unsubscribe(exchange: &Exchange, params: Json<'_>) -> Reply {
    if let Some(listener) = exchange.session.legacy_listener() {
        listener.unwatch(params.get("uri"));
    }
    Reply::empty()
}

/// Runs until the client cancels it.
pub async fn listen(exchange: &Rc<Exchange>, params: Json<'_>) -> Result<Reply, Failure> {
    let filter = params.get("notifications");
    let turn = exchange
        .turn()
        .filter(|_| filter.is_object())
        .ok_or_else(|| Fault::invalid_params("`notifications` must be an object"))?;
    let lists = CHANGES.map(|(key, _)| filter.get(key).is_true());
    let listener = Rc::new(Listener { id: turn.id, outbox: turn.outbox, lists, watches: RefCell::default() });
    for uri in filter.get("resourceSubscriptions").items().take(limits::SUBSCRIPTIONS) {
        // What cannot be watched is left out of the acknowledgement.
        let _ = listener.watch(exchange, uri).await;
    }
    let mut honoured = CHANGES
        .iter()
        .zip(lists)
        .filter(|(_, asked)| *asked)
        .fold(Object::new(), |honoured, ((key, _), _)| honoured.raw(key, "true"));
    if !listener.watches.borrow().is_empty() {
        honoured = honoured.raw(
            "resourceSubscriptions",
            array(listener.watches.borrow().iter().map(|watch| quote(&watch.public_uri))),
        );
    }
    listener.notify("notifications/subscriptions/acknowledged", Object::new().raw("notifications", honoured.finish()));
    exchange.session.listeners.borrow_mut().push(listener.clone());
    let _listening = scopeguard::guard((), |()| {
        exchange.session.listeners.borrow_mut().retain(|other| !Rc::ptr_eq(other, &listener))
    });
    std::future::pending().await
}
