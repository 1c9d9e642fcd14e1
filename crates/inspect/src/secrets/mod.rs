//! Finds keys, tokens and passwords in text, also behind an encoding.
//!
//! `shapes` makes one fast search for anchors, such as `ghp_`, `://` or `pass`, and hands each to the module that knows
//! what may stand around it: `keys`, `links`, `logins`, `commands` or `settings`. `names` and `values` judge a
//! setting's two halves. `placeholder`, `quoting` and `questions` deal with a secret once it has been found.

mod bytes;
mod commands;
mod diffs;
mod files;
mod keys;
mod links;
mod logins;
mod names;
mod placeholder;
mod questions;
mod quoting;
mod settings;
mod shapes;
mod values;

use std::borrow::Cow;
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use crate::encoded;
pub use bytes::LONGEST_WORD;
pub use diffs::changed_files;
pub use files::SecretFile;
pub use links::is_one_address;
pub use names::is_secret_name;
pub use placeholder::{
    PLACEHOLDER_PREFIX, TAG_DIGITS, as_blob, has_prefix, placeholder, placeholders, plain_placeholder,
};
pub use questions::outline;
pub use quoting::Quoting;
use shapes::{NeededSearches, ShapeSearch};
pub use values::is_weak;

/// The kind of the parts of a link that grant access. They count as secrets, but a result keeps them.
pub const SIGNED_LINK: &str = "signed link";
pub const PRIVATE_KEY: &str = "private key";

const CONFIGURED: &str = "configured secret";
const ASSIGNED: &str = "password or token";
const SEEN: &str = "secret seen before";
const AWS_KEY: &str = "AWS key";
const JWT: &str = "signed token";

/// Where a secret is in a text, and what kind it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Secret {
    /// For a secret in base64 or hex, the whole encoded stretch.
    pub span: Range<usize>,
    pub kind: &'static str,
}

impl Secret {
    /// Names this secret of `text` for people, as in `API_KEY (GitHub token)`. `text` stands under the key `name`.
    pub fn label(&self, text: &str, name: &str) -> String {
        let line = bytes::suffix_while(&text.as_bytes()[..self.span.start], 120, |byte| byte != b'\n');
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
        let words = || line.split(|byte| !is_in_name(byte)).filter(|word| (2..=48).contains(&word.len()));
        let is_telling = |word: &&[u8]| names::hint_of(word).is_some();
        // Any other word could be a secret itself.
        let variable = words().next().filter(|word| names::is_upper_case(word) && !values::is_scrambled(word));
        let member = Some(name.as_bytes()).filter(|name| name.len() <= 48 && name.iter().all(is_in_name));
        match words().rfind(is_telling).or(variable).or(member.filter(is_telling)) {
            Some(name) if self.kind == ASSIGNED => String::from_utf8_lossy(name).into(),
            Some(name) => format!("{} ({})", String::from_utf8_lossy(name), self.kind),
            None => format!("a secret ({})", self.kind),
        }
    }
}

/// Finds secrets by their shape, name or place, and those whose values it has been told.
#[derive(Debug, Default)]
pub struct Scanner {
    known: Option<AhoCorasick>,
    /// How many of the known patterns, from the first, are spellings of configured secrets.
    configured: usize,
    /// Known values that could be ordinary words, and so count only where a password stands.
    weak: Vec<String>,
}

impl Scanner {
    /// Shorter values would match ordinary words.
    const SHORTEST_KNOWN: usize = 6;

    /// A longer secret of the user's own may be made of words, as a pass phrase is, and is still found everywhere.
    const LONGEST_WEAK_CONFIGURED: usize = 11;

    /// Makes a scanner that also finds these secrets of the user's, whatever their shape.
    pub fn knowing<'a>(configured: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(configured, [])
    }

    /// Like `knowing`. `seen` are secrets from results, which a stranger may have written. A weak value, such as `postgres`, is found
    /// only where a password stands.
    pub fn new<'a>(configured: impl IntoIterator<Item = &'a str>, seen: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut patterns, mut weak) = (Vec::new(), Vec::new());
        let mut learn = |value: &str, longest_weak: usize| {
            if value.len() < Self::SHORTEST_KNOWN || (value.len() <= longest_weak && values::is_weak(value.as_bytes()))
            {
                weak.extend((!value.is_empty()).then(|| value.to_owned()));
            } else {
                let quoted =
                    [Quoting::Backslashes, Quoting::Percent, Quoting::Xml].map(|quoting| quoting.encode(value));
                patterns.extend(quoted.into_iter().filter(|quoted| quoted != value));
                // Short values make short encodings, which the search for long runs would miss.
                patterns.extend([
                    value.into(),
                    STANDARD_NO_PAD.encode(value),
                    hex::encode(value),
                    hex::encode_upper(value),
                ]);
            }
            patterns.len()
        };
        let mut configured_patterns = 0;
        for value in configured {
            configured_patterns = learn(value, Self::LONGEST_WEAK_CONFIGURED);
        }
        for value in seen {
            learn(value, usize::MAX);
        }
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&patterns);
        let known = (!patterns.is_empty()).then(|| build().expect("known secrets are far below the size limit"));
        Self { known, configured: configured_patterns, weak }
    }

    /// Returns the secrets in `text`, in order and never overlapping.
    pub fn find(&self, text: &str) -> Vec<Secret> {
        self.find_under("", text)
    }

    /// Like `find`, for the value of a variable or JSON member, whose name may say that it is a secret.
    pub fn find_under(&self, name: &str, value: &str) -> Vec<Secret> {
        let mut found = Vec::new();
        self.search(value.as_bytes(), 2, &mut found);
        ShapeSearch::new(value.as_bytes(), &self.weak, &mut found).add(ASSIGNED, settings::member(name, value));
        if found.is_empty() { found } else { merged(found) }
    }

    /// Like `find_under`, for a text that may show all or part of `file`.
    pub fn find_in_file(&self, file: Option<&SecretFile>, name: &str, text: &str) -> Vec<Secret> {
        let found = self.find_under(name, text);
        match file {
            Some(file) => merged([found, file.secrets_in(text)].concat()),
            None => found,
        }
    }

    /// Returns the kind of a secret in binary content. Its base64 is not searched as text, where any prefix turns up by chance.
    pub fn find_in_binary(&self, base64: &str) -> Option<&'static str> {
        let mut found = Vec::from_iter(self.known_in(base64.as_bytes()));
        self.search(&STANDARD.decode(base64).unwrap_or_else(|_| base64.into()), 2, &mut found);
        merged(found).into_iter().map(|secret| secret.kind).find(|kind| *kind != SIGNED_LINK)
    }

    /// Whether `text` is or holds a configured secret, in any encoding.
    pub fn holds_configured(&self, text: &str) -> bool {
        let mut found = Vec::new();
        if self.configured > 0 {
            self.search(text.as_bytes(), 2, &mut found);
        }
        found.iter().any(|secret| secret.kind == CONFIGURED) || self.weak.iter().any(|weak| weak == text)
    }

    /// Like `find_under`, for text that the user must be able to judge with these parts left out.
    pub fn find_to_hide(&self, name: &str, value: &str) -> Vec<Secret> {
        let (text, found) = (value.as_bytes(), self.find_under(name, value));
        // An argument that is named for a password is hidden whole, since its name tells the user what it is.
        if settings::member(name, value).is_some_and(|setting| setting.is_secret(text)) && !value.contains(' ') {
            return found;
        }
        let expands = value.contains(['$', '`']);
        let parts = found.into_iter().flat_map(|secret| {
            let parts = questions::parts_to_hide(text, secret.span, expands);
            parts.into_iter().map(move |span| Secret { span, kind: secret.kind })
        });
        merged(parts.chain(self.known_in(text).filter(|secret| secret.kind == CONFIGURED)).collect())
    }

    /// Returns `text` with each secret replaced by the name of its kind.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        splice(text, self.find(text).into_iter().map(|secret| (secret.span, format!("[{}]", secret.kind))))
    }

    fn known_in(&self, text: &[u8]) -> impl Iterator<Item = Secret> {
        let hits = self.known.iter().flat_map(move |known| known.find_iter(text));
        let kind = |pattern: usize| if pattern < self.configured { CONFIGURED } else { SEEN };
        hits.map(move |hit| Secret { span: hit.range(), kind: kind(hit.pattern().as_usize()) })
    }

    fn search(&self, text: &[u8], layers: u8, found: &mut Vec<Secret>) {
        if text.len() < Self::SHORTEST_KNOWN {
            return;
        }
        let mut search = ShapeSearch::new(text, &self.weak, found);
        let needs = NeededSearches::of(text);
        let runs = if needs.runs { encoded::long_runs(text).collect() } else { Vec::new() };
        search.run(needs, &runs);
        let ShapeSearch { links, hunks, .. } = search;
        for sign in b"-+".iter().filter(|_| !hunks.is_empty() && layers > 0) {
            let (side, mut inside) = (diffs::DiffSide::of(text, &hunks, *sign), Vec::new());
            self.search(&side.text, 0, &mut inside);
            let place = |span: &Range<usize>| side.place(span.start)..side.place(span.end - 1) + 1;
            found.extend(inside.iter().map(|secret| Secret { span: place(&secret.span), ..*secret }));
        }
        found.extend(self.known_in(text));
        if layers > 0 {
            encoded::each_decoding_in(text, runs, |span, decoded| {
                self.search_decoded(text, span, decoded, layers - 1, found)
            });
        }
        // What a link is signed with belongs to it. A vendor's token or a known secret opens more than that link.
        for secret in found.iter_mut().filter(|secret| [ASSIGNED, AWS_KEY, JWT].contains(&secret.kind)) {
            let link = links.get(links.partition_point(|link| link.end <= secret.span.start));
            if link.is_some_and(|link| link.start <= secret.span.start && secret.span.end <= link.end) {
                secret.kind = SIGNED_LINK;
            }
        }
    }

    /// Searches `decoded`, which is what `span` of `text` stands for, and reports places in `text`.
    fn search_decoded(&self, text: &[u8], span: Range<usize>, decoded: &[u8], layers: u8, found: &mut Vec<Secret>) {
        let mut inside = Vec::new();
        self.search(decoded, layers, &mut inside);
        if inside.is_empty() {
            return;
        }
        let encoded = &text[span.clone()];
        if let Some(starts) = encoded::starts(encoded, decoded) {
            let place = |inner: &Range<usize>| span.start + starts[inner.start]..span.start + starts[inner.end];
            return found.extend(inside.iter().map(|secret| Secret { span: place(&secret.span), ..*secret }));
        }
        found.extend(inside.iter().min_by_key(|secret| rank(secret.kind)).map(|secret| Secret { span, ..*secret }));
    }
}

/// Whether a secret would be found by its shape alone, with nothing around it.
pub fn has_shape(secret: &str) -> bool {
    Scanner::default().find(secret).first().is_some_and(|found| found.span.len() == secret.len())
}

/// Orders the kinds. When one text is found as several, the user is told the one with the lowest rank.
fn rank(kind: &str) -> u8 {
    match kind {
        CONFIGURED => 0,
        ASSIGNED => 2,
        SEEN => 3,
        SIGNED_LINK => 4,
        _ => 1,
    }
}

fn merged(mut found: Vec<Secret>) -> Vec<Secret> {
    found.sort_by_key(|secret| (secret.span.start, usize::MAX - secret.span.end));
    found.dedup_by(|later, earlier| {
        let overlaps = later.span.start < earlier.span.end;
        if overlaps {
            earlier.span.end = earlier.span.end.max(later.span.end);
            earlier.kind = std::cmp::min_by_key(earlier.kind, later.kind, |kind| rank(kind));
        }
        overlaps
    });
    found
}

/// Returns `text` with each span replaced. The spans are in order and do not overlap.
pub fn splice<T: AsRef<str>>(text: &str, edits: impl IntoIterator<Item = (Range<usize>, T)>) -> Cow<'_, str> {
    let (mut out, mut copied) = (String::new(), 0);
    for (span, replacement) in edits {
        out.extend([&text[copied..span.start], replacement.as_ref()]);
        copied = span.end;
    }
    if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
}
