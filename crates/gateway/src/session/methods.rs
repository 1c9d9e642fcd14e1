//! Routes each method to its handler. A method that is not named here does not pass.

use std::rc::Rc;

use toolweir_policy::pins::lock::{Feature, ListKind};
use toolweir_policy::servers::catalog::ClientView;
use toolweir_policy::{Call, Method};
use toolweir_wire::{Doc, Fault, Json, Kind, Object, code};

use super::{listeners, lists, resources};
use crate::session::calls::authorize;
use crate::session::calls::{self, Failure};
use crate::session::exchange::{Exchange, LogLevel};

pub async fn handle(exchange: &Rc<Exchange>) -> Result<String, Fault> {
    let request = exchange.request.as_ref().ok_or_else(Fault::method_not_found)?;
    let (params, is_modern) = (request.params(), exchange.peer().revision.is_modern());
    match (&*request.method(), is_modern) {
        ("tools/call", _) => call_pinned(exchange, ListKind::Tools, Method::Tool, params).await,
        ("prompts/get", _) => call_pinned(exchange, ListKind::Prompts, Method::Prompt, params).await,
        // These are boxed so that the task of an ordinary call stays small.
        ("completion/complete", _) => Box::pin(complete(exchange, params)).await,
        ("tools/list", _) => Box::pin(lists::pinned(exchange, ListKind::Tools, params)).await,
        ("prompts/list", _) => Box::pin(lists::pinned(exchange, ListKind::Prompts, params)).await,
        ("resources/templates/list", _) => Box::pin(lists::pinned(exchange, ListKind::Templates, params)).await,
        ("resources/list", _) => Box::pin(resources::list(exchange, params)).await,
        ("resources/read", _) => Box::pin(resources::read(exchange, params)).await,
        ("resources/subscribe", false) => Box::pin(listeners::subscribe(exchange, params)).await,
        ("resources/unsubscribe", false) => Ok(listeners::unsubscribe(exchange, params)),
        ("subscriptions/listen", true) => Box::pin(listeners::listen(exchange, params)).await,
        ("initialize", false) | ("server/discover", true) => Ok(lists::introduction(exchange)),
        ("ping", false) => Ok("{}".into()),
        ("logging/setLevel", false) => {
            let level =
                LogLevel::read(params.get("level")).ok_or_else(|| Fault::invalid_params("Unknown log level"))?;
            exchange.session.set_log_level(level);
            exchange.session.client.upstreams().iter().for_each(|upstream| upstream.set_log_level(Some(level)));
            Ok("{}".into())
        }
        _ => Err(Fault::method_not_found()),
    }
}

async fn call_pinned(
    exchange: &Rc<Exchange>,
    kind: ListKind,
    method: Method,
    params: Json<'_>,
) -> Result<String, Fault> {
    let empty;
    let arguments = match params.get("arguments").kind() {
        Kind::Object => params.get("arguments"),
        Kind::Absent | Kind::Null => {
            empty = document(Object::new());
            empty.root()
        }
        _ => return Failure::invalid("`arguments` must be an object").answer(exchange, method),
    };
    let public = params.get("name").as_str().ok_or_else(|| Fault::invalid_params("`name` must be a string"))?;
    let view = view_with(exchange, kind, &public).await;
    let (server, name) = view.route(kind, &public).ok_or_else(|| authorize::unknown(exchange, kind, &public))?;
    calls::call(exchange, &server.name, Call { method, name, arguments })
        .await
        .or_else(|failure| failure.answer(exchange, method))
}

async fn complete(exchange: &Rc<Exchange>, params: Json<'_>) -> Result<String, Fault> {
    let reference = params.get("ref");
    let (kind, key) =
        if reference.get("type").is("ref/prompt") { (ListKind::Prompts, "name") } else { (ListKind::Templates, "uri") };
    let public = reference
        .get(key)
        .as_str()
        .ok_or_else(|| Fault::invalid_params("`ref` must name a prompt or a resource template"))?;
    let view = view_with(exchange, kind, &public).await;
    let (server, name) = view.route(kind, &public).ok_or_else(|| authorize::unknown(exchange, kind, &public))?;
    let (method, arguments) = (Method::Complete(kind), document(Object::only(params, &["argument", "context"])));
    match calls::call(exchange, &server.name, Call { method, name, arguments: arguments.root() }).await {
        // Another server may be why the client was told that completions work.
        Err(Failure::Server(fault))
            if fault.code == code::METHOD_NOT_FOUND && !server.pins.features.contains(&Feature::Completions) =>
        {
            Ok(exchange.own_result(Object::new().raw("completion", r#"{"values":[]}"#)))
        }
        outcome => outcome.or_else(|failure| failure.answer(exchange, method)),
    }
}

/// The session's view, brought up to date first if it lacks `public`.
async fn view_with(exchange: &Rc<Exchange>, kind: ListKind, public: &str) -> Rc<ClientView> {
    if exchange.session.view().route(kind, public).is_none() {
        Box::pin(lists::refresh(exchange)).await;
    }
    exchange.session.view()
}

pub fn document(object: Object) -> Doc {
    Doc::parse(object.finish()).expect("an object made of checked members is JSON")
}
