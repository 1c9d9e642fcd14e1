//! Reminds the user to copy a key that a call has created. A service may show it only once, and the model never sees it.

use toolweir_inspect::definition::name_words;
use toolweir_inspect::secrets::placeholders;
use toolweir_store::queue::{EntryKind, QueueEntry};
use toolweir_wire::Json;

use super::notices::{Changes, LISTED};
use crate::caller::Caller;

/// Other writes, such as an edit or a click, show secrets that are stored already.
const CREATING_VERBS: [&str; 9] =
    ["create", "generate", "regenerate", "rotate", "reset", "renew", "roll", "register", "provision"];

impl Caller {
    /// `changes` holds the secrets in the result of a write.
    pub(super) async fn report_new_keys(&self, server: &str, tool: &str, arguments: Json<'_>, changes: &Changes) {
        let creates = name_words(tool).iter().any(|word| CREATING_VERBS.contains(&word.as_str()));
        // An answer may only repeat the secret that the call gave it.
        if !creates || !placeholders(arguments.raw()).is_empty() {
            return;
        }
        let commands = changes.secrets.keys().take(LISTED).map(|secret| format!("`toolweir secret show {secret}`"));
        let reason = format!(
            "`{tool}` returned a secret, which the model was not shown. The service may not show it again, and Toolweir forgets it when you close the client. To copy it, run {} in your terminal.",
            commands.collect::<Vec<_>>().join(" and ")
        );
        self.notify(QueueEntry::about(EntryKind::Notice, server, tool, &reason)).await;
    }
}
