//! A resource that a server has been asked to report on, for as long as any listener wants it.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use toolweir_engine::Authorized;

use super::link::{Link, Response, Ticket};
use super::{Upstream, detach};

pub struct Subscription {
    pub server: String,
    pub uri: String,
    /// Kept, so that a restarted server can be asked again.
    authorized: Authorized,
    upstream: Weak<Upstream>,
    /// On a modern server, the open `subscriptions/listen`.
    stream: RefCell<Option<Ticket>>,
}

impl Upstream {
    /// The error is the server's answer, or the lack of one.
    pub async fn subscribe(
        self: &Rc<Self>,
        link: &Rc<Link>,
        uri: &str,
        authorized: Authorized,
    ) -> Result<Rc<Subscription>, Response> {
        if let Some(shared) = self.subscriptions.borrow().get(uri).and_then(Weak::upgrade) {
            return Ok(shared);
        }
        let (server, upstream) = (self.server.name.clone(), Rc::downgrade(self));
        let subscription =
            Rc::new(Subscription { server, uri: uri.into(), authorized, upstream, stream: RefCell::default() });
        self.subscriptions.borrow_mut().insert(uri.into(), Rc::downgrade(&subscription));
        let mut ticket = link.subscribe(&subscription.authorized);
        match ticket.response().await {
            Ok(answer) if !answer.error().is_present() => {
                subscription.stream.replace(Some(ticket));
                Ok(subscription)
            }
            failure => Err(failure),
        }
    }

    /// Whether `uri` is one that was subscribed to, or a part of one.
    pub fn is_watched(&self, uri: &str) -> bool {
        self.subscriptions.borrow().keys().any(|watched| uri.starts_with(watched))
    }

    pub(super) fn resubscribe(&self, link: &Rc<Link>) {
        let live: Vec<_> = self.subscriptions.borrow().values().filter_map(Weak::upgrade).collect();
        for subscription in live {
            subscription.stream.replace(Some(link.subscribe(&subscription.authorized)));
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Some(upstream) = self.upstream.upgrade() else { return };
        upstream.subscriptions.borrow_mut().remove(&self.uri);
        if let Some((link, _)) = upstream.connected().filter(|(link, _)| !link.revision().is_modern()) {
            detach(link.unsubscribe(&self.authorized));
        }
    }
}
