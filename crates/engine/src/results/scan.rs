//! The work on one string that needs nothing but the string, and so can leave the engine's thread.

use std::borrow::Cow;
use std::ops::Range;

use toolweir_inspect::detect::{Genre, Model};
use toolweir_inspect::finding::Finding;
use toolweir_inspect::fingerprints::Fingerprinter;
use toolweir_inspect::parallel::both;
use toolweir_inspect::secrets::{Scanner, Secret, SecretFile, splice};
use toolweir_inspect::{addresses, hidden};
use toolweir_secrets::run_blocking;
use toolweir_wire::Digest;

/// Scanning this many bytes takes a few milliseconds. Other callers get their turn at least that often.
pub const BYTES_PER_TURN: usize = 2 << 20;

/// How many given addresses are taken from one message.
const ADDRESSES: usize = 4000;

/// What to look for in a string.
#[derive(Clone)]
pub struct Search {
    /// It is the base64 of an image, a sound or a blob.
    pub is_binary: bool,
    /// It may show this file, whose name or header marks its secrets.
    pub secret_file: Option<SecretFile>,
    /// The length of the whole message, if injections are looked for.
    pub injections_in: Option<usize>,
}

/// What a string holds.
pub struct Scan {
    /// The runs of invisible characters, and the string without them if there are any.
    pub removed: Vec<Range<usize>>,
    pub cleaned: Option<String>,
    /// Where they lie in the string once it is cleaned.
    pub secrets: Vec<Secret>,
    pub findings: Vec<Finding>,
}

impl Search {
    /// `text` stands under the key `name`.
    #[inline]
    pub fn scan(&self, scanner: &Scanner, name: &str, text: &str) -> Scan {
        let removed = hidden::smuggled(text);
        let cleaned = splice(text, removed.iter().map(|run| (run.clone(), "")));
        let find_injections =
            || self.injections_in.map(|bytes| Model::BUILT_IN.examine_part(text, Genre::Result, bytes));
        let find_secrets = || match self.is_binary {
            true => {
                Vec::from_iter(scanner.find_in_binary(&cleaned).map(|kind| Secret { span: 0..cleaned.len(), kind }))
            }
            false => scanner.find_in_file(self.secret_file.as_ref(), name, &cleaned),
        };
        let (findings, secrets) = both(text.len(), find_injections, find_secrets);
        let mut findings = findings.unwrap_or_default();
        if !findings.is_empty() {
            make_quotes_safe(scanner, text, &mut findings);
        }
        let cleaned = if let Cow::Owned(cleaned) = cleaned { Some(cleaned) } else { None };
        Scan { removed, cleaned, secrets, findings }
    }
}

/// Takes each finding's quote from the masked text. A quote may cut a secret in two, which then cannot be recognised.
fn make_quotes_safe(scanner: &Scanner, text: &str, findings: &mut [Finding]) {
    let masked = scanner.mask(text);
    if masked != text {
        let in_masked = Model::BUILT_IN.examine(&masked, Genre::Result);
        for finding in findings {
            let twin = in_masked.iter().find(|twin| twin.rule == finding.rule);
            finding.quote = twin.map_or_else(|| Digest::of(&[text.as_bytes()]).short(16), |twin| twin.quote.clone());
        }
    }
}

/// What the context keeps of the text that the model gets.
#[derive(Default)]
pub struct Extracts {
    /// Set if the text is private.
    pub fingerprinter: Option<Fingerprinter>,
    pub gives_addresses: bool,
    pub fingerprints: Vec<u64>,
    pub addresses: Vec<String>,
}

impl Extracts {
    #[inline]
    pub fn take_from(&mut self, text: &str) {
        if let Some(fingerprinter) = self.fingerprinter {
            fingerprinter.fingerprints(text, &mut self.fingerprints);
        }
        if self.gives_addresses {
            self.addresses.extend(addresses::find(text).take(ADDRESSES - self.addresses.len()).map(String::from));
        }
    }
}

/// Runs `work` on another thread, and gives the text back with the outcome.
pub async fn off_thread<T: Send + 'static>(
    text: Cow<'_, str>,
    work: impl FnOnce(&str) -> T + Send + 'static,
) -> (Cow<'static, str>, T) {
    let text = text.into_owned();
    run_blocking(move || {
        let outcome = work(&text);
        (text.into(), outcome)
    })
    .await
}
