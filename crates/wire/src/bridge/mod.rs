//! Reshapes what a server of one revision wrote for a client of another.

pub mod embeds;

use std::borrow::Cow;

use crate::{Doc, Fault, Json, Kind, Object, Revision, array, code, meta};

/// Keys that only a 2026-07-28 result has. The gateway writes them afresh for each client.
const MODERN_KEYS: [&str; 5] = ["resultType", "ttlMs", "cacheScope", "inputRequests", "requestState"];

/// The methods whose 2026-07-28 results must say how long they may be cached.
const CACHEABLE: [&str; 6] =
    ["server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "resources/read"];

/// Reshapes a server's complete result for `client`, and removes its [`embeds`]. `server_info` is the server's approved
/// identity, which replaces whatever the result says.
pub fn reshape_result<'a>(result: Json<'a>, method: &str, client: Revision, server_info: &str) -> Cow<'a, str> {
    match embeds::remove_from(result) {
        Some(without) => reshape_members(without.root(), method, client, server_info).into_owned().into(),
        None => reshape_members(result, method, client, server_info),
    }
}

fn reshape_members<'a>(result: Json<'a>, method: &str, client: Revision, server_info: &str) -> Cow<'a, str> {
    let is_legacy_shaped = !MODERN_KEYS.iter().any(|key| result.get(key).is_present())
        && !result.get("_meta").get(meta::SERVER_INFO).is_present()
        && matches!(result.get("structuredContent").kind(), Kind::Absent | Kind::Null | Kind::Object);
    let downgrades: Vec<_> =
        blocks(result).filter_map(|block| Some((block, downgrade_block(block, client)?))).collect();
    if !client.is_modern() && is_legacy_shaped {
        return result.with_edits(&downgrades);
    }
    let mut object = Object::new();
    for (key, value) in result.members() {
        let (Some(name), Some(escaped)) = (key.as_str(), key.escaped()) else { continue };
        object = match &*name {
            "_meta" => object,
            name if MODERN_KEYS.contains(&name) => object,
            "structuredContent" if !client.is_modern() && !value.is_object() => {
                object.raw(escaped, Object::new().raw("result", value.raw()).finish())
            }
            "content" | "messages" => {
                let inside = |(block, _): &&(Json<'_>, String)| {
                    value.raw().as_bytes().as_ptr_range().contains(&block.raw().as_ptr())
                };
                object.raw(escaped, value.with_edits(&downgrades.iter().filter(inside).cloned().collect::<Vec<_>>()))
            }
            _ => object.raw(escaped, value.raw()),
        };
    }
    let own_meta = Object::without(result.get("_meta"), &[meta::SERVER_INFO, meta::SUBSCRIPTION]);
    finish_result(object, own_meta, method, client, server_info).into()
}

/// Finishes a result with what `client` requires of every result.
pub fn finish_result(object: Object, own_meta: Object, method: &str, client: Revision, server_info: &str) -> String {
    if !client.is_modern() {
        return object.unless_empty("_meta", own_meta).finish();
    }
    let mut object = object.string("resultType", "complete");
    if CACHEABLE.contains(&method) {
        // Nothing may be cached, so that a revoked pin takes effect at once.
        object = object.raw("ttlMs", "0").string("cacheScope", "private");
    }
    object.unless_empty("_meta", own_meta.raw(meta::SERVER_INFO, server_info)).finish()
}

/// Gives a server's error the code by which `client` knows it.
pub fn translate_fault(mut fault: Fault, method: &str, server: Revision, client: Revision) -> Fault {
    fault.code = match (fault.code, server.is_modern(), client.is_modern()) {
        (code::LEGACY_MISSING_RESOURCE, _, true) => code::INVALID_PARAMS,
        (code::INVALID_PARAMS, true, false) if method == "resources/read" => code::LEGACY_MISSING_RESOURCE,
        // These would tell the client that the gateway itself speaks another revision.
        (code::UNSUPPORTED_VERSION, ..) => code::INTERNAL,
        (-32099..=-32020, ..) if fault.code != code::MISSING_CAPABILITY && client.is_modern() => code::INTERNAL,
        (other, ..) => other,
    };
    fault
}

/// Renames a tool's definition to `name`.
///
/// For a legacy client it also drops an output schema that does not describe an object, since such a client would
/// reject the whole list.
pub fn reshape_definition<'a>(definition: Json<'a>, name: &str, client: Revision) -> Cow<'a, str> {
    let output = definition.get("outputSchema");
    let drops_output = !client.is_modern() && output.is_present() && !output.get("type").is("object");
    match (definition.get("name").is(name), drops_output) {
        (true, false) => definition.raw().into(),
        (false, false) => definition.with_edits(&[(definition.get("name"), crate::quote(name))]),
        (_, true) => Object::without(definition, &["name", "outputSchema"]).string("name", name).finish().into(),
    }
}

/// Makes a tool result that tells the model what went wrong.
pub fn tool_error(text: &str) -> Object {
    Object::new().raw("content", array([text_block(text)])).raw("isError", "true")
}

/// Appends a text block of Toolweir's own to a tool's result.
pub fn with_notice(result: Json<'_>, notice: &str) -> Option<Doc> {
    let content = array(result.get("content").items().map(Json::raw).chain([&*text_block(notice)]));
    Doc::parse(Object::without(result, &["content"]).raw("content", content).finish()).ok()
}

pub fn text_block(text: &str) -> String {
    Object::new().string("type", "text").string("text", text).finish()
}

/// Lists the content blocks of a tool result or a prompt, in document order.
pub fn blocks(result: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    let lists = result.members().filter(|(key, _)| key.is("content") || key.is("messages"));
    lists.flat_map(|(key, list)| {
        list.items().map(move |item| if key.is("content") { item } else { item.get("content") })
    })
}

/// Returns a text block to stand in for a block that `client` is too old to understand.
fn downgrade_block(block: Json<'_>, client: Revision) -> Option<String> {
    let field = |key| block.get(key).as_str().unwrap_or_default();
    if client < Revision::V2025_06_18 && block.get("type").is("resource_link") {
        return Some(text_block(&format!("Resource {}: {}", field("name"), field("uri"))));
    }
    (client < Revision::V2025_03_26 && block.get("type").is("audio"))
        .then(|| text_block(&format!("[audio of type {}, which this client cannot take]", field("mimeType"))))
}
