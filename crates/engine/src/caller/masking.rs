//! Keeps secrets out of what the user is shown and what is logged.

use toolweir_inspect::secrets::{Secret, is_secret_name, splice};
use toolweir_wire::{Doc, Json, quote};

use super::Caller;

impl Caller {
    /// Returns `text` without the secrets that are known for `server`.
    pub fn mask(&self, server: &str, text: &str) -> String {
        self.vault.scanner(&self.engine, server).mask(text).into_owned()
    }

    /// Returns `json` as the queue and a dialog show it, with each secret replaced by its kind and length.
    pub(crate) fn mask_json(&self, server: &str, json: Json<'_>) -> String {
        let scanner = self.vault.scanner(&self.engine, server);
        let edits: Vec<_> = json
            .strings()
            .filter_map(|string| {
                let (name, text) = (string.key().and_then(Json::as_str).unwrap_or_default(), string.as_str()?);
                // A variable that the call goes on to use may hold a command, whatever its name.
                let is_used =
                    || [format!("${name}"), format!("${{{name}")].iter().any(|used| json.raw().contains(used));
                let found = scanner.find_to_hide(if is_secret_name(&name) && is_used() { "" } else { &name }, &text);
                let mark = |secret: &Secret| format!("[{}, {} characters]", secret.kind, secret.span.len());
                // Some clients escape every letter beyond ASCII, which nobody can read.
                (!found.is_empty() || string.raw().contains("\\u")).then(|| {
                    (string, quote(&splice(&text, found.iter().map(|secret| (secret.span.clone(), mark(secret))))))
                })
            })
            .collect();
        let masked = json.with_edits(&edits);
        if edits.is_empty() || Doc::parse(masked.as_ref()).is_ok() {
            masked.into()
        } else {
            format!("{{\"masked\":{}}}", quote(&masked))
        }
    }
}
