//! A resource that a server has been asked to report on, for as long as any listener wants it.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use toolweir_policy::Permit;
use toolweir_wire::Object;

use super::link::{Link, Reply, Ticket};
use super::{Upstream, detach};

pub struct Subscription {
    pub server: String,
    pub uri: String,
    /// Kept, so that a restarted server can be asked again.
    permit: Permit,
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
        permit: Permit,
    ) -> Result<Rc<Subscription>, Reply> {
        if let Some(shared) = self.subscriptions.borrow().get(uri).and_then(Weak::upgrade) {
            return Ok(shared);
        }
        let (server, upstream) = (self.server.name.clone(), Rc::downgrade(self));
        let subscription =
            Rc::new(Subscription { server, uri: uri.into(), permit, upstream, stream: RefCell::default() });
        self.subscriptions.borrow_mut().insert(uri.into(), Rc::downgrade(&subscription));
        let mut ticket = subscription.request(link);
        match ticket.response().await {
            Ok(answer) if !answer.error().is_present() => {
                subscription.stream.replace(Some(ticket));
                Ok(subscription)
            }
            failure => Err(failure),
        }
    }

    pub(super) fn resubscribe(&self, link: &Rc<Link>) {
        let live: Vec<_> = self.subscriptions.borrow().values().filter_map(Weak::upgrade).collect();
        live.iter().for_each(|subscription| _ = subscription.stream.replace(Some(subscription.request(link))));
    }
}

impl Subscription {
    fn request(&self, link: &Rc<Link>) -> Ticket {
        if !link.revision().is_modern() {
            return link.request(self.permit.method().as_str(), self.permit.params());
        }
        let filter =
            Object::new().raw("resourceSubscriptions", toolweir_wire::array([toolweir_wire::quote(&self.uri)]));
        link.request("subscriptions/listen", Object::new().raw("notifications", filter.finish()))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Some(upstream) = self.upstream.upgrade() else { return };
        upstream.subscriptions.borrow_mut().remove(&self.uri);
        if let Some((link, _)) = upstream.connected().filter(|(link, _)| !link.revision().is_modern()) {
            detach(link.request("resources/unsubscribe", self.permit.params()));
        }
    }
}
