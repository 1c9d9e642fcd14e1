//! Tells the model what was withheld from a result, and keeps binary content from passing in part.

use std::collections::{BTreeMap, HashSet};

use toolweir_inspect::secrets::plain_placeholder;
use toolweir_wire::{Doc, Json, Object, array, bridge};

/// A notice lists this many placeholders.
pub const LISTED: usize = 8;

/// How a result differs from what the server sent.
#[derive(Default)]
pub struct Changes {
    /// The kind of secret behind each placeholder in a text.
    pub secrets: BTreeMap<String, &'static str>,
    /// The same for whole images, sounds and blobs.
    pub binaries: BTreeMap<String, &'static str>,
    pub has_removed: bool,
}

impl Changes {
    pub fn notice(&self) -> Option<String> {
        let list = |kinds: &BTreeMap<String, &str>| {
            let listed = kinds.iter().take(LISTED).map(|(placeholder, kind)| format!("{placeholder} ({kind})"));
            let more = (kinds.len() > LISTED).then(|| format!("and {} more", kinds.len() - LISTED));
            listed.chain(more).collect::<Vec<_>>().join(", ")
        };
        let sentences = [
            (!self.secrets.is_empty()).then(|| format!(
                "secrets in this result were replaced by placeholders: {}. The source still has the real values. To keep one, write its line unchanged to the same file with this server's tools. Anywhere else, a placeholder also becomes the real value, and the user is asked first, so use a made-up value in an example or a template. Never write a placeholder with a built-in tool: that would overwrite the secret with the placeholder.",
                list(&self.secrets)
            )),
            (!self.binaries.is_empty()).then(|| format!("binary content was withheld, because it holds a secret: {}.", list(&self.binaries))),
            self.has_removed.then(|| {
                "invisible characters that could carry hidden text were removed from this result. The source still has them, so a write that puts those lines back, or replaces the whole file, will be refused. You can edit the other lines.".into()
            }),
        ];
        let mut lines: Vec<_> =
            sentences.into_iter().flatten().map(|sentence| format!("Toolweir: {sentence}")).collect();
        if !self.secrets.is_empty() || !self.binaries.is_empty() {
            lines.push(
                "The user can see a value by running `toolweir secret show PLACEHOLDER` in their own terminal.".into(),
            );
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// Returns `result` with text in place of each block that was withheld, since a client would show a broken image.
    /// Structured content keeps its shape, and has the placeholder in base64.
    pub fn without_binaries(&self, result: Json<'_>) -> Option<Doc> {
        let withheld = |holder: Json<'_>| {
            let placeholder = plain_placeholder(binary_of(holder)?.escaped().filter(|data| data.len() < 64)?)?;
            self.binaries
                .contains_key(&placeholder)
                .then(|| format!("[Binary content withheld by Toolweir: {placeholder}]"))
        };
        let blocks = bridge::blocks(result).filter_map(|block| {
            Some((block, bridge::text_block(&withheld(block).or_else(|| withheld(block.get("resource")))?)))
        });
        let contents = result
            .get("contents")
            .items()
            .filter_map(|item| Some((item, plain_text(Object::only(item, &["uri"]), &withheld(item)?))));
        let mut edits: Vec<_> = blocks.chain(contents).collect();
        edits.sort_by_key(|(json, _)| json.raw().as_ptr());
        (!edits.is_empty()).then(|| Doc::parse(result.with_edits(&edits).into_owned()).ok()).flatten()
    }
}

/// Returns a tool's result, a resource or a prompt with `notice` as its last block, or an error with it as its last line.
pub fn with_notice(result: Json<'_>, notice: &str) -> Option<Doc> {
    let append = |key: &str, item: String| {
        Object::without(result, &[key]).raw(key, array(result.get(key).items().map(Json::raw).chain([&*item])))
    };
    let noted = match result.get("message").as_str() {
        _ if result.get("contents").is_present() => {
            append("contents", plain_text(Object::new().string("uri", "toolweir:notice"), notice))
        }
        _ if result.get("messages").is_present() => {
            append("messages", Object::new().string("role", "user").raw("content", bridge::text_block(notice)).finish())
        }
        Some(message) if result.get("code").is_present() => {
            Object::without(result, &["message"]).string("message", &format!("{message}\n{notice}"))
        }
        _ if result.get("completion").is_present() => return None,
        _ => return bridge::with_notice(result, notice),
    };
    Doc::parse(noted.finish()).ok()
}

/// Adds to `found` where the base64 of each image, sound and blob in `json` starts.
pub fn binaries(json: Json<'_>, found: &mut HashSet<*const u8>) {
    found.extend(binary_of(json).map(|data| data.raw().as_ptr()));
    for inner in json.items().chain(json.members().map(|(_, value)| value)) {
        binaries(inner, found);
    }
}

fn binary_of(holder: Json<'_>) -> Option<Json<'_>> {
    let is_described = holder.get("mimeType").is_present() || holder.get("uri").is_present();
    [holder.get("blob"), holder.get("data")].into_iter().find(|data| is_described && data.escaped().is_some())
}

fn plain_text(resource: Object, text: &str) -> String {
    resource.string("mimeType", "text/plain").string("text", text).finish()
}
