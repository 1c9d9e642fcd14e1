//! One pass over the strings of a server's message.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;

use toolweir_inspect::finding::Finding;
use toolweir_inspect::secrets::{LONGEST_WORD, Scanner, SecretFile};
use toolweir_policy::Refusal;
use toolweir_policy::decide::provenance::Provenance;
use toolweir_wire::{Json, quote};

use super::findings::MOST_PER_MESSAGE;
use super::notices;
use super::scan::{BYTES_PER_TURN, Extracts, Scan, Search, off_thread};
use super::withhold::Withholding;
use crate::caller::{Caller, Snapshot};

/// What a short string costs to scan beyond its length, in bytes of a long one.
const STRING_OVERHEAD: usize = 64;

pub struct Reading<'a, 'json> {
    caller: &'a Caller,
    server: &'a str,
    pub scanner: Arc<Scanner>,
    pub withholding: Withholding<'a>,
    /// The strings that the client must get in another form.
    pub edits: Vec<(Json<'json>, String)>,
    pub extracts: Extracts,
    /// Those that the user has not dismissed.
    pub findings: Vec<Finding>,
}

impl<'a, 'json> Reading<'a, 'json> {
    /// `before` is the context as it was before the message, and `arguments` are those of the call that it answers.
    pub(crate) fn new(caller: &'a Caller, before: &Snapshot, provenance: Provenance<'a>, arguments: Json<'a>) -> Self {
        let extracts = Extracts {
            fingerprinter: provenance.returns.private.then_some(before.fingerprints.fingerprinter),
            gives_addresses: provenance.gives_addresses(&before.context),
            ..Extracts::default()
        };
        Self {
            caller,
            server: provenance.server,
            scanner: caller.vault.scanner(&caller.engine, provenance.server),
            withholding: Withholding::new(caller, before.key, provenance.server, arguments),
            edits: Vec::new(),
            extracts,
            findings: Vec::new(),
        }
    }

    pub async fn read(
        &mut self,
        json: Json<'json>,
        secret_file: Option<&SecretFile>,
        detects: bool,
    ) -> Result<(), Refusal> {
        let binaries = LazyCell::new(|| {
            let mut starts = HashSet::new();
            notices::binaries(json, &mut starts);
            starts
        });
        let (mut last_unchanged, mut bytes_this_turn) = ("", 0);
        for string in json.strings().filter(|string| string.raw().len() >= 8 || !string.raw().is_ascii()) {
            // A long text often comes twice: as content, and as structure.
            if string.raw() == last_unchanged {
                continue;
            }
            if bytes_this_turn > BYTES_PER_TURN {
                bytes_this_turn = 0;
                tokio::task::yield_now().await;
            }
            bytes_this_turn += string.raw().len() + STRING_OVERHEAD;

            let name = string.key().and_then(Json::as_str).unwrap_or_default();
            let search = Search {
                // The message's own keys, types and addresses are single words too.
                secret_file: secret_file.filter(|_| matches!(&*name, "text" | "content" | "result")).cloned(),
                is_binary: matches!(&*name, "blob" | "data") && binaries.contains(&string.raw().as_ptr()),
                injections_in: (detects && self.findings.len() < MOST_PER_MESSAGE).then_some(json.raw().len()),
            };
            let original = string.as_str().unwrap_or_default();
            let is_long = original.len() > BYTES_PER_TURN;
            let (original, mut scan) = if is_long {
                let (search, scanner, name) = (search.clone(), self.scanner.clone(), name.to_string());
                Box::pin(off_thread(original, move |text| search.scan(&scanner, &name, text))).await
            } else {
                let scan = search.scan(&self.scanner, &name, &original);
                (original, scan)
            };
            if !scan.findings.is_empty() {
                let found = std::mem::take(&mut scan.findings);
                Box::pin(self.caller.add_undismissed(self.server, found, &mut self.findings)).await?;
            }

            let changed = self.withhold(&name, &original, scan, search.is_binary);
            match &changed {
                Some(text) => self.edits.push((string, quote(text))),
                None if original.len() > LONGEST_WORD => last_unchanged = string.raw(),
                None => {}
            }
            let text = changed.map_or(original, Cow::Owned);
            if is_long {
                let mut extracts = std::mem::take(&mut self.extracts);
                let take = move |text: &str| {
                    extracts.take_from(text);
                    extracts
                };
                self.extracts = off_thread(text, take).await.1;
            } else {
                self.extracts.take_from(&text);
            }
        }
        Ok(())
    }

    /// Returns the string without its secrets and hidden text, or `None` if it has neither.
    fn withhold(&mut self, name: &str, original: &str, scan: Scan, is_binary: bool) -> Option<String> {
        let Scan { removed, cleaned, secrets, .. } = scan;
        if !removed.is_empty() {
            self.withholding.note_removed(original, &removed);
        }
        let text = cleaned.as_deref().unwrap_or(original);
        match secrets.first() {
            Some(secret) if is_binary => Some(self.withholding.binary(text, secret.kind)),
            _ => match self.withholding.text(name, text, secrets) {
                Cow::Owned(withheld) => Some(withheld),
                Cow::Borrowed(_) => cleaned,
            },
        }
    }
}
