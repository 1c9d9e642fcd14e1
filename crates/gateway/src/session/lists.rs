//! Answers the requests that need only the lock: the handshake and the pinned lists.

use std::rc::Rc;

use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::servers::catalog::ReviewStatus;
use toolweir_wire::{Fault, Json};

use super::calls::Failure;
use super::exchange::Exchange;
use crate::reply::Reply;
use crate::upstream::Upstream;

pub async fn introduce(exchange: &Exchange) -> Reply {
    for server in &exchange.session.view().servers {
        exchange.engine().request_review_if_held(server).await;
    }
    exchange.reply_with(Reply::introduction)
}

pub async fn list(exchange: &Rc<Exchange>, kind: ListKind, params: Json<'_>) -> Result<Reply, Failure> {
    check_no_cursor(params)?;
    exchange.session.client.upstreams().iter().for_each(Upstream::recheck);
    refresh(exchange).await;
    Ok(exchange.reply_with(|recipient| Reply::pinned_list(recipient, kind)))
}

/// Every list goes out whole, so no cursor can be one of ours.
pub fn check_no_cursor(params: Json<'_>) -> Result<(), Fault> {
    if params.get("cursor").escaped().is_some_and(|cursor| !cursor.is_empty()) {
        Err(Fault::invalid_params("Unknown cursor"))
    } else {
        Ok(())
    }
}

/// Takes in a new lock, and what each `danger_unpinned` server offers now.
pub async fn refresh(exchange: &Rc<Exchange>) {
    let client = &exchange.session.client;
    // With a broken config the last good lists stand; the calls are what gets refused.
    let is_sound = client.engine().reload().is_ok();
    client.follow_catalog();
    for server in &exchange.session.view().servers {
        if is_sound && server.settings.danger_unpinned && server.status == ReviewStatus::Approved {
            let router = client.router(server);
            let _ = router.while_serving(exchange, router.upstream.ready(exchange.peer())).await;
        }
    }
}
