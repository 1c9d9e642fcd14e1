//! Routes each method to its handler. A method that is not named here does not pass.

use std::rc::Rc;

use toolweir_engine::Request;
use toolweir_inspect::hidden::visible;
use toolweir_policy::pins::lock::{Feature, ListKind};
use toolweir_policy::servers::catalog::ClientView;
use toolweir_policy::{Call, Method, Refusal, RefusalCode};
use toolweir_store::audit::LoggedVerdict;
use toolweir_wire::{Doc, Fault, Json, Kind, Object, code};

use super::calls::{self, Failure};
use super::exchange::Exchange;
use super::{listeners, lists, resources};
use crate::peer::LogLevel;
use crate::reply::Reply;

pub async fn handle(exchange: &Rc<Exchange>) -> Result<Reply, Failure> {
    let request = exchange.request.as_ref().ok_or_else(Fault::method_not_found)?;
    let (params, is_modern) = (request.params(), exchange.peer().revision.is_modern());
    match (&*request.method(), is_modern) {
        ("tools/call", _) => call_pinned(exchange, ListKind::Tools, Method::Tool, params).await,
        ("prompts/get", _) => call_pinned(exchange, ListKind::Prompts, Method::Prompt, params).await,
        // These are boxed so that the task of an ordinary call stays small.
        ("completion/complete", _) => Box::pin(complete(exchange, params)).await,
        ("tools/list", _) => Box::pin(lists::list(exchange, ListKind::Tools, params)).await,
        ("prompts/list", _) => Box::pin(lists::list(exchange, ListKind::Prompts, params)).await,
        ("resources/templates/list", _) => Box::pin(lists::list(exchange, ListKind::Templates, params)).await,
        ("resources/list", _) => Box::pin(resources::list(exchange, params)).await,
        ("resources/read", _) => Box::pin(resources::read(exchange, params)).await,
        ("resources/subscribe", false) => Box::pin(listeners::subscribe(exchange, params)).await,
        ("resources/unsubscribe", false) => Ok(listeners::unsubscribe(exchange, params)),
        ("subscriptions/listen", true) => Box::pin(listeners::listen(exchange, params)).await,
        ("initialize", false) | ("server/discover", true) => Ok(Box::pin(lists::introduce(exchange)).await),
        ("ping", false) => Ok(Reply::empty()),
        ("logging/setLevel", false) => {
            let level =
                LogLevel::read(params.get("level")).ok_or_else(|| Fault::invalid_params("Unknown log level"))?;
            exchange.session.set_log_level(level);
            exchange.session.client.upstreams().iter().for_each(|upstream| upstream.set_log_level(Some(level)));
            Ok(Reply::empty())
        }
        _ => Err(Fault::method_not_found().into()),
    }
}

async fn call_pinned(
    exchange: &Rc<Exchange>,
    kind: ListKind,
    method: Method,
    params: Json<'_>,
) -> Result<Reply, Failure> {
    let empty;
    let arguments = match params.get("arguments").kind() {
        Kind::Object => params.get("arguments"),
        Kind::Absent | Kind::Null => {
            empty = document(Object::new());
            empty.root()
        }
        _ => return Err(Refusal::new(RefusalCode::InvalidArguments, "`arguments` must be an object").into()),
    };
    let public = params.get("name").as_str().ok_or_else(|| Fault::invalid_params("`name` must be a string"))?;
    let view = view_with(exchange, kind, &public).await;
    let Some((server, name)) = view.route(kind, &public) else {
        return Err(unknown(exchange, kind, &public));
    };
    calls::call(exchange, Request::new(&server.name, Call { method, name, arguments })).await
}

async fn complete(exchange: &Rc<Exchange>, params: Json<'_>) -> Result<Reply, Failure> {
    let reference = params.get("ref");
    let (kind, key) =
        if reference.get("type").is("ref/prompt") { (ListKind::Prompts, "name") } else { (ListKind::Templates, "uri") };
    let public = reference
        .get(key)
        .as_str()
        .ok_or_else(|| Fault::invalid_params("`ref` must name a prompt or a resource template"))?;
    let view = view_with(exchange, kind, &public).await;
    let Some((server, name)) = view.route(kind, &public) else {
        return Err(unknown(exchange, kind, &public));
    };
    let (method, arguments) = (Method::Complete(kind), document(Object::only(params, &["argument", "context"])));
    match calls::call(exchange, Request::new(&server.name, Call { method, name, arguments: arguments.root() })).await {
        // Another server may be why the client was told that completions work.
        Err(Failure::Server(error))
            if error.code() == code::METHOD_NOT_FOUND && !server.pins.features.contains(&Feature::Completions) =>
        {
            Ok(exchange.reply_with(Reply::no_completions))
        }
        outcome => outcome,
    }
}

/// The session's view, brought up to date first if it lacks `public`.
async fn view_with(exchange: &Rc<Exchange>, kind: ListKind, public: &str) -> Rc<ClientView> {
    if exchange.session.view().route(kind, public).is_none() {
        Box::pin(lists::refresh(exchange)).await;
    }
    exchange.session.view()
}

/// Logs a name that no pin has. A tool that awaits review gets the same error as one that does not exist.
fn unknown(exchange: &Exchange, kind: ListKind, name: &str) -> Failure {
    let (view, name) = (exchange.session.view(), exchange.caller().mask("", name));
    let name = visible(&name[..name.floor_char_boundary(128)]);
    let server = view.servers.first().filter(|_| !view.is_aggregated).map_or("", |server| &server.name);
    let request = Request::new(server, Call { method: Method::Tool, name: &name, arguments: Json::ABSENT });
    let refusal = Refusal::new(RefusalCode::Unknown, format!("no approved {} has this name", kind.noun()));
    exchange.caller().log_failure(request, LoggedVerdict::Deny, &refusal);
    Fault::invalid_params(format!("Unknown {}: {name}", kind.noun())).into()
}

pub fn document(object: Object) -> Doc {
    Doc::parse(object.finish()).expect("an object made of checked members is JSON")
}
