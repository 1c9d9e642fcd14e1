//! The one gate for text that a server wrote, on its way to the client.

use toolweir_inspect::hidden;
use toolweir_inspect::secrets::splice;
use toolweir_policy::Refusal;
use toolweir_wire::{Doc, Json, quote};

use crate::Gateway;

/// `json` as the client may have it, or `None` if it can pass as it is.
pub fn inspect(json: Json<'_>) -> Result<Option<Doc>, Refusal> {
    let edits: Vec<_> = json
        .strings()
        .filter_map(|string| {
            let text = string.as_str()?;
            let cleaned = hidden::without_smuggled(&text);
            (cleaned.len() != text.len()).then(|| (string, quote(&cleaned)))
        })
        .collect();
    if edits.is_empty() {
        return Ok(None);
    }
    let unreadable = |_| {
        Refusal::new(
            "bad-result",
            "the server's answer had keys that differ only in invisible characters, and was withheld",
        )
    };
    Doc::parse(json.with_edits(&edits).into_owned()).map(Some).map_err(unreadable)
}

/// `json` for the queue and the form, which must hold no secret.
pub fn masked(gateway: &Gateway, json: Json<'_>) -> String {
    let edits: Vec<_> = json
        .strings()
        .filter_map(|string| {
            let (name, text) = (string.key().and_then(Json::as_str).unwrap_or_default(), string.as_str()?);
            let found = gateway.scanner.find_under(&name, &text);
            (!found.is_empty()).then(|| {
                (
                    string,
                    quote(&splice(&text, found.into_iter().map(|secret| (secret.span, format!("[{}]", secret.kind))))),
                )
            })
        })
        .collect();
    json.with_edits(&edits).into()
}
