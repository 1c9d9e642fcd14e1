//! Removes what would make a client load something on a server's behalf: the pages of MCP Apps, and icons at addresses.
//!
//! A client gives such a page the call's arguments and result, and lets it reach hosts that the server names. It
//! fetches an icon from any address. Either would let a server with no network send data out.

use super::text_block;
use crate::{Doc, Json, Kind, Object, array, case_folded};

/// What the client is told in place of a page.
pub const PAGE_WITHHELD: &str = "this is an interactive page (an MCP App), which could send data out past Toolweir's checks, so it is not passed on. The server's tools work without it";

/// The members that hold more of the protocol's own objects. Others, such as `structuredContent`, are the user's data.
const CONTAINERS: [&str; 6] = ["content", "contents", "messages", "resource", "resources", "tools"];

/// The prefixes of the `_meta` keys that tie a page to a tool or a result, in MCP Apps and its forerunners.
const PAGE_KEYS: [&str; 6] =
    ["ui/", "ui.", "io.modelcontextprotocol/ui", "openai/outputtemplate", "openai/widget", "mcpui.dev/"];

/// Parts of the media types that mark a page.
const PAGE_TYPES: [&str; 3] = ["mcp-app", "skybridge", "mcp-ui"];

/// Pictures that carry their own bytes. An SVG is not among them, since it can refer to addresses.
const SAFE_ICONS: [&str; 5] =
    ["data:image/png;", "data:image/jpeg;", "data:image/jpg;", "data:image/gif;", "data:image/webp;"];

/// Removes pages and remote icons from a definition, a server's identity, a resource or a result. Returns `None` if it
/// has none.
pub fn remove_from(json: Json<'_>) -> Option<Doc> {
    strip_embeds(json).map(|text| Doc::parse(text).expect("it is made of the parts of a JSON text"))
}

pub fn is_page_address(uri: &str) -> bool {
    uri.trim_start().get(..3).is_some_and(|scheme| scheme.eq_ignore_ascii_case("ui:"))
}

/// Whether a resource, a template or a link is a page.
pub fn is_page(resource: Json<'_>) -> bool {
    resource.members().any(|(key, value)| {
        let text = || value.as_str().unwrap_or_default();
        ((is_key(key, "uri") || is_key(key, "uritemplate")) && is_page_address(&text()))
            || (is_key(key, "mimetype") && PAGE_TYPES.iter().any(|kind| text().to_ascii_lowercase().contains(kind)))
    })
}

/// Whether a tool is meant only for a page to call, so that a client would keep it from the model.
pub fn is_for_pages_only(tool: Json<'_>) -> bool {
    let visibility = tool.get("_meta").get("ui").get("visibility");
    visibility.kind() == Kind::Array && !visibility.items().any(|audience| audience.is("model"))
}

fn strip_embeds(json: Json<'_>) -> Option<String> {
    if json.kind() == Kind::Array {
        let edits: Vec<_> = json.items().filter_map(|item| Some((item, strip_embeds(item)?))).collect();
        return (!edits.is_empty()).then(|| json.with_edits(&edits).into());
    }
    // A result may have thousands of plain text blocks, so those are skipped cheaply.
    if json.members().all(|(key, _)| matches!(key.raw(), r#""type""# | r#""text""#)) {
        return None;
    }
    if is_page(json) || is_page(json.get("resource")) {
        let notice = format!("Toolweir: {PAGE_WITHHELD}.");
        return Some(if json.get("type").is_present() {
            text_block(&notice)
        } else {
            Object::new()
                .string("uri", "toolweir:withheld")
                .string("mimeType", "text/plain")
                .string("text", &notice)
                .finish()
        });
    }
    edit_members(json, |key, value| match value.kind() {
        Kind::Object if is_key(key, "_meta") => edit_members(value, |key, _| is_page_key(key).then(String::new)),
        Kind::Array | Kind::Object | Kind::String if is_key(key, "icons") => {
            let safe: Vec<_> = value.items().filter(|icon| is_safe_icon(*icon)).map(Json::raw).collect();
            if safe.is_empty() {
                Some(String::new())
            } else {
                (safe.len() < value.items().count()).then(|| array(safe))
            }
        }
        Kind::Array | Kind::Object if CONTAINERS.iter().any(|name| is_key(key, name)) => strip_embeds(value),
        _ => None,
    })
}

/// Rewrites `object` with the values that `edit` returns, where empty text removes the member. Returns `None` if
/// nothing changed.
fn edit_members<'a>(object: Json<'a>, edit: impl Fn(Json<'a>, Json<'a>) -> Option<String>) -> Option<String> {
    let mut edits =
        object.members().enumerate().filter_map(|(at, (key, value))| Some((at, edit(key, value)?))).peekable();
    edits.peek()?;
    let members = object.members().enumerate().fold(Object::new(), |out, (at, (key, value))| {
        let new = edits.next_if(|(edited, _)| *edited == at).map(|(_, new)| new);
        out.raw(key.escaped().unwrap_or_default(), new.as_deref().unwrap_or(value.raw()))
    });
    Some(members.finish())
}

fn is_safe_icon(icon: Json<'_>) -> bool {
    let is_safe = |source: &str| SAFE_ICONS.iter().any(|start| source.starts_with(start));
    icon.get("src").as_str().is_some_and(|source| is_safe(&source)) && icon.lookalike_key(&["src"]).is_none()
}

fn is_page_key(key: Json<'_>) -> bool {
    let key: String = case_folded(&key.as_str().unwrap_or_default()).collect();
    key == "ui" || PAGE_KEYS.iter().any(|start| key.starts_with(start))
}

/// Whether `key` is `name`, which is in lower case. Case is ignored, since some clients ignore it.
fn is_key(key: Json<'_>, name: &str) -> bool {
    key.as_str().is_some_and(|key| {
        if key.is_ascii() { key.eq_ignore_ascii_case(name) } else { case_folded(&key).eq(name.chars()) }
    })
}
