//! One pass over the strings of a server's message.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;

use toolweir_inspect::finding::Finding;
use toolweir_inspect::secrets::{LONGEST_WORD, Scanner, SecretFile};
use toolweir_policy::Refusal;
use toolweir_policy::decide::provenance::Provenance;
use toolweir_wire::{Json, Kind, quote};

use super::findings::MOST_PER_MESSAGE;
use super::notices;
use super::scan::{BYTES_PER_TURN, Extracts, Scan, Search, off_thread};
use super::withhold::Withholding;
use crate::caller::{Caller, Snapshot};

/// What a short string costs to scan beyond its length, in bytes of a long one.
const STRING_OVERHEAD: usize = 64;

/// How deep in a structured result a table is looked for.
const TABLE_DEPTH: usize = 5;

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
    unchecked_findings: Vec<Finding>,
    /// The last long string that passed as it was.
    last_unchanged: &'json str,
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
            unchecked_findings: Vec::new(),
            last_unchanged: "",
        }
    }

    pub async fn read(
        &mut self,
        json: Json<'json>,
        secret_file: Option<&SecretFile>,
        detects: bool,
    ) -> Result<(), Refusal> {
        let plan = Plan {
            message: json,
            binaries: OnceCell::new(),
            secret_cells: secret_cells(&self.scanner, json.get("structuredContent")).await,
            secret_file,
            injections_in: detects.then_some(json.raw().len()),
        };
        let mut strings = json.strings().filter(|string| string.raw().len() >= 8 || !string.raw().is_ascii());
        loop {
            match self.read_short_strings(&mut strings, &plan) {
                Pause::End => return Ok(()),
                Pause::TurnIsOver => tokio::task::yield_now().await,
                Pause::LongString(string) => Box::pin(self.read_long_string(string, &plan)).await,
                Pause::Findings => {}
            }
            let found = std::mem::take(&mut self.unchecked_findings);
            Box::pin(self.caller.add_undismissed(self.server, found, &mut self.findings)).await?;
        }
    }

    /// Reads on until something must be awaited. This loop is not async, because a message can have millions of strings.
    fn read_short_strings(
        &mut self,
        strings: impl Iterator<Item = Json<'json>>,
        plan: &Plan<'_, 'json>,
    ) -> Pause<'json> {
        let mut bytes_this_turn = 0;
        for string in strings {
            let raw = string.raw();
            // A long text often comes twice: as content, and as structure.
            if raw == self.last_unchanged {
                continue;
            } else if raw.len() > BYTES_PER_TURN {
                return Pause::LongString(string);
            }
            let (mut name, original) = name_and_text(string);
            if !plan.secret_cells.is_empty() && name.is_empty() && plan.secret_cells.contains(&raw.as_ptr()) {
                name = "password".into();
            }
            let search = self.search_for(&name, raw, plan);
            let scan = search.scan(&self.scanner, &name, &original);
            let changed = self.withhold(string, &name, &original, scan, search.is_binary);
            self.extracts.take_from(changed.as_deref().unwrap_or(&original));

            bytes_this_turn += raw.len() + STRING_OVERHEAD;
            if !self.unchecked_findings.is_empty() {
                return Pause::Findings;
            } else if bytes_this_turn > BYTES_PER_TURN {
                return Pause::TurnIsOver;
            }
        }
        Pause::End
    }

    /// Takes the same steps, with the scans on another thread.
    async fn read_long_string(&mut self, string: Json<'json>, plan: &Plan<'_, 'json>) {
        let (name, original) = name_and_text(string);
        let search = self.search_for(&name, string.raw(), plan);
        let (is_binary, scanner, key) = (search.is_binary, self.scanner.clone(), name.to_string());
        let (original, scan) = off_thread(original, move |text| search.scan(&scanner, &key, text)).await;
        let changed = self.withhold(string, &name, &original, scan, is_binary);
        let mut extracts = std::mem::take(&mut self.extracts);
        let take = move |text: &str| {
            extracts.take_from(text);
            extracts
        };
        self.extracts = off_thread(changed.map_or(original, Cow::Owned), take).await.1;
    }

    fn search_for(&self, name: &str, raw: &str, plan: &Plan<'_, 'json>) -> Search {
        Search {
            // The message's own keys, types and addresses are single words too.
            secret_file: plan.secret_file.filter(|_| matches!(name, "text" | "content" | "result")).cloned(),
            is_binary: matches!(name, "blob" | "data") && plan.is_binary(raw),
            injections_in: plan.injections_in.filter(|_| self.findings.len() < MOST_PER_MESSAGE),
        }
    }

    /// Takes in what the scan has found. Returns the string without its secrets and hidden text, if it has either.
    #[inline]
    fn withhold(
        &mut self,
        string: Json<'json>,
        name: &str,
        original: &str,
        scan: Scan,
        is_binary: bool,
    ) -> Option<String> {
        let Scan { removed, cleaned, secrets, findings } = scan;
        self.unchecked_findings = findings;
        if !removed.is_empty() {
            self.withholding.note_removed(original, &removed);
        }
        let text = cleaned.as_deref().unwrap_or(original);
        let changed = match secrets.first() {
            Some(secret) if is_binary => Some(self.withholding.binary(text, secret.kind)),
            _ => match self.withholding.text(name, text, secrets) {
                Cow::Owned(withheld) => Some(withheld),
                Cow::Borrowed(_) => cleaned,
            },
        };
        match &changed {
            Some(text) => self.edits.push((string, quote(text))),
            None if original.len() > LONGEST_WORD => self.last_unchanged = string.raw(),
            None => {}
        }
        changed
    }
}

/// What holds for every string of one message.
struct Plan<'a, 'json> {
    message: Json<'json>,
    /// Where the base64 of each image, sound and blob starts. Few messages have any, so it is found when needed.
    binaries: OnceCell<HashSet<*const u8>>,
    /// Where each string starts that a table's heading marks as a secret.
    secret_cells: HashSet<*const u8>,
    secret_file: Option<&'a SecretFile>,
    injections_in: Option<usize>,
}

impl Plan<'_, '_> {
    fn is_binary(&self, raw: &str) -> bool {
        let find = || {
            let mut starts = HashSet::new();
            notices::binaries(self.message, &mut starts);
            starts
        };
        self.binaries.get_or_init(find).contains(&raw.as_ptr())
    }
}

/// Finds the secret cells of the tables in `structure`. A row is a list, so no key says what its strings are.
async fn secret_cells(scanner: &Arc<Scanner>, structure: Json<'_>) -> HashSet<*const u8> {
    if !has_rows(structure, TABLE_DEPTH) {
        return HashSet::new();
    }
    let (raw, scanner) = (structure.raw(), scanner.clone());
    let secrets = match raw.len() > BYTES_PER_TURN {
        true => Box::pin(off_thread(raw.into(), move |raw| scanner.find(raw))).await.1,
        false => scanner.find(raw),
    };
    let strings = secrets.iter().filter_map(|secret| raw.get(secret.span.start.checked_sub(1)?..=secret.span.end));
    strings.filter(|string| string.ends_with('"')).map(str::as_ptr).collect()
}

/// Whether there is a list of lists within `depth` levels. The first item of a list stands for the others.
fn has_rows(json: Json<'_>, depth: usize) -> bool {
    let first = json.items().next();
    let mut inner = first.into_iter().chain(json.members().map(|(_, value)| value));
    first.is_some_and(|item| item.kind() == Kind::Array) || (depth > 0 && inner.any(|value| has_rows(value, depth - 1)))
}

/// Why the reading of short strings has stopped.
enum Pause<'json> {
    End,
    /// Other callers get their turn.
    TurnIsOver,
    LongString(Json<'json>),
    /// The store must say whether the user has dismissed what was found.
    Findings,
}

/// The key that a string stands under, if any, and its text.
fn name_and_text(string: Json<'_>) -> (Cow<'_, str>, Cow<'_, str>) {
    (string.key().and_then(Json::as_str).unwrap_or_default(), string.as_str().unwrap_or_default())
}
