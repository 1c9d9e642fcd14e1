//! What a server and a client may learn of each other beside calls and results. Only what is named here passes.

use std::path::{Path, PathBuf};

use toolweir_inspect::hidden::smuggled;
use toolweir_wire::{Json, Object};

use crate::config::ServerConfig;
use crate::{Method, Refusal, RefusalCode};

/// The part of a request's `_meta` that a server gets. Clients put session ids, model names and workspace paths there.
pub fn forwarded_meta(settings: &ServerConfig, meta: Json<'_>) -> Object {
    let is_the_protocols = |key: &str| key == "progressToken" || key.starts_with("io.modelcontextprotocol/");
    let is_wanted = |key: Json<'_>| settings.forward_meta.iter().any(|name| key.is(name) && !is_the_protocols(name));
    let wanted = meta.members().filter(|(key, _)| is_wanted(*key));
    wanted.fold(Object::new(), |fields, (key, value)| fields.raw(key.escaped().unwrap_or_default(), value.raw()))
}

/// The fields of a server's question that the client gets. `includeContext` is left out: it invites other servers' data.
pub fn question_fields(method: Method) -> &'static [&'static str] {
    match method {
        Method::Elicit => &["mode", "message", "requestedSchema", "elicitationId"],
        _ => &[
            "systemPrompt",
            "messages",
            "maxTokens",
            "temperature",
            "stopSequences",
            "modelPreferences",
            "tools",
            "toolChoice",
        ],
    }
}

/// The address in a server's question, as JSON text, or empty. It goes to the user's browser and not to the model, and a
/// sign-in fails if any part of it changes, so it passes whole or the question is refused.
pub fn question_address(method: Method, params: Json<'_>) -> Result<&str, Refusal> {
    let address = params.get("url").as_str().filter(|_| method == Method::Elicit);
    let is_web = |address: &str| address.starts_with("https://") || address.starts_with("http://");
    let is_visit = method == Method::Elicit && params.get("mode").is("url");
    match address {
        Some(address) if smuggled(&address).is_empty() && (!is_visit || is_web(&address)) => {
            Ok(params.get("url").raw())
        }
        None if !is_visit => Ok(""),
        _ => Err(malformed_question()),
    }
}

pub fn malformed_question() -> Refusal {
    Refusal::new(RefusalCode::BadQuestion, "the server's question is malformed, so it was not shown to the user")
}

/// The action of an answer that holds nothing else, and so needs no check on its way to the server.
pub fn bare_action(answer: Json<'_>) -> Option<&'static str> {
    let action = ["decline", "cancel", "accept"].into_iter().find(|action| answer.get("action").is(action));
    action.filter(|_| !answer.get("content").is_present())
}

/// Whether any of the client's project folders could be this server's business.
pub fn may_see_roots(settings: &ServerConfig) -> bool {
    sees_every_root(settings) || settings.sandbox.paths().next().is_some()
}

/// Whether the server may hear of one. Some servers take a folder's name as leave to use it, so it must lie in a grant.
pub fn may_see_root(settings: &ServerConfig, folder: Option<&Path>, grants: &[PathBuf]) -> bool {
    sees_every_root(settings) || folder.is_some_and(|folder| grants.iter().any(|grant| folder.starts_with(grant)))
}

fn sees_every_root(settings: &ServerConfig) -> bool {
    settings.forward_roots || settings.sandbox.danger_unconfined
}

/// Whether a folder of the client's can be granted as a project. A client that was started in the home has none.
pub fn is_project(folder: &Path, home: &Path) -> bool {
    !home.starts_with(folder)
}
