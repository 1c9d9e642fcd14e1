//! Lists what credentials look like. One search finds an anchor; the shape then checks what stands around it.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, packed};
use toolweir_wire::block::Block;

use super::bytes::{LONGEST_WORD, line_around, prefix_while, starts_a_word};
use super::names::NameHint;
use super::settings::{self, Setting, ValueForm};
use super::values::{is_random, is_varied};
use super::{ASSIGNED, AWS_KEY, JWT, PRIVATE_KEY, SIGNED_LINK, Secret, commands, keys, links, logins};
use crate::encoded::{SHORTEST_RUN, run_starts};

#[derive(Clone, Copy)]
enum Shape {
    /// The anchor is a prefix. Letters, digits and the given punctuation follow, this many at least.
    Token(&'static str, &'static str, usize),
    AwsKeyId,
    Jwt,
    Bearer,
    Key(fn(&[u8], Range<usize>) -> Option<Range<usize>>),
    Url,
    /// A password that is known by its place.
    Login(fn(&[u8], Range<usize>) -> Option<Range<usize>>),
    KubernetesSecret,
    RedisAcl,
    SqlInsert,
    /// The anchor is part of a setting's name.
    Named,
    /// The start of a part of a diff.
    Hunk,
}

use Shape::{AwsKeyId, Bearer, Hunk, Jwt, Key, KubernetesSecret, Login, Named, RedisAcl, SqlInsert, Token, Url};

const PGPASS: Shape = Login(|text, anchor| logins::in_pgpass(text, anchor.start));
const OPTION: Shape = Login(commands::password_after);
const CURL: Shape = Login(|text, anchor| logins::after_user(text, anchor.end, b':', b""));

type Shapes = &'static [(&'static str, Shape)];

/// Anchors that mark a secret beside them.
///
/// Their order sets the speed. The vectorised searcher puts every eighth anchor in one group, and stops at any mix of a
/// group's first three bytes. In this order no mix is common, as three spaces would be. Run `bench text` after a change.
const MARKS: Shapes = &[
    ("@@ -", Hunk),
    (" -w ", OPTION),
    ("@tcp(", Login(|text, anchor| logins::in_dsn(text, anchor.start))),
    (" -a ", OPTION),
    ("-u ", CURL),
    (" BY '", Login(logins::in_grant)),
    (":thin:", Login(|text, anchor| logins::after_user(text, anchor.end, b'/', b"@"))),
    ("-----END ", Key(keys::from_footer)),
    ("-----BEGIN ", Key(keys::from_header)),
    ("--user ", CURL),
    ("INSERT INTO ", SqlInsert),
    (" -P ", OPTION),
    (":543", PGPASS),
    (" -p", OPTION),
    ("kind: Secret", KubernetesSecret),
    ("Private-Lines:", Key(keys::putty)),
    ("://", Url),
    (":*:", PGPASS),
    ("Bearer ", Bearer),
    (" +@", RedisAcl),
    ("qlplus ", Login(commands::after_sqlplus)),
];

/// Anchors that are part of a setting's name.
const NAMES: Shapes = &[
    ("key", Named),
    ("Key", Named),
    ("KEY", Named),
    ("oken", Named),
    ("OKEN", Named),
    ("ecret", Named),
    ("ECRET", Named),
    ("pass", Named),
    ("Pass", Named),
    ("PASS", Named),
    ("pwd", Named),
    ("Pwd", Named),
    ("PWD", Named),
    ("_PW", Named),
    ("tpw", Named),
    ("dpw", Named),
    ("psk", Named),
    ("auth", Named),
    ("Auth", Named),
    ("AUTH", Named),
    ("redential", Named),
    ("REDENTIAL", Named),
    ("ookie", Named),
    ("OOKIE", Named),
    ("_PAT", Named),
    ("_SALT", Named),
    ("pw:", Named),
];

/// Anchors that start a secret. These are many, so they are sought only around long unbroken runs.
const PREFIXES: Shapes = &[
    ("IBAAK", Key(keys::from_body)),
    ("IBADAN", Key(keys::from_body)),
    ("CAQEEI", Key(keys::from_body)),
    ("CAQAwBQ", Key(keys::from_body)),
    ("AgEAMB", Key(keys::from_body)),
    ("b3BlbnNzaC1rZXkt", Key(keys::from_body)),
    ("eyJ", Jwt),
    ("AKIA", AwsKeyId),
    ("ASIA", AwsKeyId),
    ("ghp_", Token("GitHub token", "", 30)),
    ("gho_", Token("GitHub token", "", 30)),
    ("ghu_", Token("GitHub token", "", 30)),
    ("ghs_", Token("GitHub token", "", 30)),
    ("ghr_", Token("GitHub token", "", 30)),
    ("github_pat_", Token("GitHub token", "_", 40)),
    ("twr_", Token("Toolweir token", "", 64)),
    ("glpat-", Token("GitLab token", "_-", 20)),
    ("xoxb-", Token("Slack token", "-", 24)),
    ("xoxp-", Token("Slack token", "-", 24)),
    ("xapp-", Token("Slack token", "-", 24)),
    ("slack.com/services/T", Token("Slack webhook", "/", 36)),
    ("com/api/webhooks/", Token("Discord webhook", "/_-", 80)),
    ("AIza", Token("Google API key", "_-", 35)),
    ("ya29.", Token("Google access token", "_-", 40)),
    ("GOCSPX-", Token("Google client secret", "_-", 24)),
    ("sk-", Token("model API key", "_-", 32)),
    ("sk_live_", Token("Stripe key", "", 20)),
    ("rk_live_", Token("Stripe key", "", 20)),
    ("whsec_", Token("webhook secret", "", 28)),
    ("npm_", Token("npm token", "", 36)),
    ("pypi-AgE", Token("PyPI token", "_-", 50)),
    ("hf_", Token("Hugging Face token", "", 34)),
    ("SG.", Token("SendGrid key", "_-.", 60)),
    ("sbp_", Token("Supabase token", "", 40)),
    ("ntn_", Token("Notion token", "", 40)),
    ("ATATT3", Token("Atlassian token", "_-=", 60)),
    ("lin_api_", Token("Linear key", "", 36)),
    ("dop_v1_", Token("DigitalOcean token", "", 64)),
    ("dckr_pat_", Token("Docker token", "_-", 24)),
    ("shpat_", Token("Shopify token", "", 32)),
    ("gsk_", Token("Groq key", "", 48)),
    ("hvs.", Token("Vault token", "_-", 24)),
    ("AGE-SECRET-KEY-1", Token("private key", "", 58)),
];

/// The longest part of a prefix that is not in its secret's run: `slack.com/services/T`.
const LEAD: usize = 6;

/// The anchors inside a longer value are passed over, or each would have the rest of it read again.
const LONG_VALUE: usize = 256;

struct Anchors {
    shapes: Shapes,
    searcher: Searcher,
}

/// The vectorised searcher, on processors that have one.
enum Searcher {
    Packed(packed::Searcher),
    Portable(AhoCorasick),
}

/// The marks and the names are searched for apart. One search for all would stop at many more bytes that start no anchor, and take twice as long.
static ANYWHERE: LazyLock<[Anchors; 2]> = LazyLock::new(|| [MARKS, NAMES].map(Anchors::new));
static IN_RUNS: LazyLock<Anchors> = LazyLock::new(|| Anchors::new(PREFIXES));

impl Anchors {
    fn new(shapes: Shapes) -> Self {
        let anchors = || shapes.iter().map(|(anchor, _)| anchor);
        let portable = || Searcher::Portable(AhoCorasick::new(anchors()).expect("the anchors are few and short"));
        let packed = packed::Config::new().heuristic_pattern_limits(false).builder().extend(anchors()).build();
        Self { shapes, searcher: packed.map_or_else(portable, Searcher::Packed) }
    }

    fn find(&self, text: &[u8], within: Range<usize>) -> Option<(Shape, Range<usize>)> {
        let part = text.get(within.clone())?;
        let mut padded = [0; 40];
        let hit = match &self.searcher {
            // On less than a vector's worth of text, the searcher would fall back to a far slower way.
            Searcher::Packed(searcher) if part.len() < padded.len() => {
                padded[..part.len()].copy_from_slice(part);
                searcher.find(padded)
            }
            Searcher::Packed(searcher) => searcher.find(part),
            Searcher::Portable(searcher) => searcher.find(part),
        }?;
        Some((self.shapes[hit.pattern().as_usize()].1, within.start + hit.start()..within.start + hit.end()))
    }
}

/// One pass over one text.
pub struct ShapeSearch<'a> {
    text: &'a [u8],
    /// Known passwords that count only where a password stands.
    weak: &'a [String],
    found: &'a mut Vec<Secret>,
    /// The signed links, in order.
    pub links: Vec<Range<usize>>,
    /// Where each hunk of a diff starts.
    pub hunks: Vec<usize>,
    /// How far links, long values, tables and Kubernetes documents have been read, so that none is read twice.
    link_end: usize,
    value_end: usize,
    table_end: usize,
    document_end: usize,
}

impl<'a> ShapeSearch<'a> {
    pub fn new(text: &'a [u8], weak: &'a [String], found: &'a mut Vec<Secret>) -> Self {
        Self {
            text,
            weak,
            found,
            links: Vec::new(),
            hunks: Vec::new(),
            link_end: 0,
            value_end: 0,
            table_end: 0,
            document_end: 0,
        }
    }

    /// Makes each search that the text `needs`. `runs` are its long runs, in order.
    pub fn run(&mut self, needs: NeededSearches, runs: &[Range<usize>]) {
        if needs.marks {
            self.scan(&ANYWHERE[0], 0..self.text.len());
            self.add_passwords(logins::in_pgpass_file(self.text));
        }
        if needs.names || !runs.is_empty() {
            self.table_end = 0;
            self.scan(&ANYWHERE[1], 0..self.text.len());
        }
        self.value_end = 0;
        let mut from = 0;
        for run in runs {
            from = self.scan(&IN_RUNS, run.start.saturating_sub(LEAD).max(from)..run.end);
        }
    }

    /// Looks at each anchor `within` a part of the text. Returns the end of the last anchor or secret.
    fn scan(&mut self, anchors: &Anchors, mut within: Range<usize>) -> usize {
        while let Some((shape, anchor)) = anchors.find(self.text, within.clone()) {
            let secret = self.at(shape, anchor.clone());
            within.start = secret.as_ref().map_or(anchor.end, |secret| secret.span.end.max(anchor.end));
            self.found.extend(secret);
        }
        within.start
    }

    /// Returns the secret that starts at the anchor or holds it. Those that lie further on go to `found`, so that the search
    /// still looks inside them for a more telling kind.
    fn at(&mut self, shape: Shape, anchor: Range<usize>) -> Option<Secret> {
        let text = self.text;
        let word = |extra: &str, limit: usize| {
            prefix_while(&text[anchor.end..], limit, |byte| {
                byte.is_ascii_alphanumeric() || extra.as_bytes().contains(&byte)
            })
        };
        let token = |kind, body: &[u8], fits: bool| {
            (fits && is_varied(body)).then_some(Secret { span: anchor.start..anchor.end + body.len(), kind })
        };
        match shape {
            Token(..) | AwsKeyId | Jwt if !starts_a_word(&text[..anchor.start]) => {}
            Token(kind, extra, least) => {
                let body = word(extra, LONGEST_WORD);
                // A CSS class or a slug can start like a token, but has no long unbroken part.
                let is_unbroken = body.split(|byte| b"_-".contains(byte)).any(|part| part.len() >= 10);
                return token(kind, body, body.len() >= least && is_unbroken);
            }
            AwsKeyId => {
                let body = word("", 17);
                return token(AWS_KEY, body, body.len() == 16 && !body.iter().any(u8::is_ascii_lowercase));
            }
            Jwt if anchor.start < self.value_end => {}
            Jwt => {
                let body = word("_-.", 16 * LONGEST_WORD);
                self.value_end = if body.len() > LONG_VALUE { anchor.end + body.len() } else { 0 };
                let parts: Vec<_> = body.splitn(4, |&byte| byte == b'.').collect();
                // Documentation everywhere shows the token of subject 1234567890.
                let is_real = parts.len() >= 3
                    && parts[1].starts_with(b"eyJ")
                    && parts[2].len() >= 40
                    && !parts[1].starts_with(b"eyJzdWIiOiIxMjM0NTY3ODkw");
                return token(JWT, body, is_real);
            }
            Key(find) => return find(text, anchor).map(|span| Secret { span, kind: PRIVATE_KEY }),
            Bearer => {
                let body = word("_-.~+/=", 16 * LONGEST_WORD);
                let setting = Setting {
                    value: anchor.end..anchor.end + body.len(),
                    hint: NameHint::Maybe,
                    form: ValueForm::Quoted,
                };
                self.add(ASSIGNED, Some(setting).filter(|_| is_random(body)));
            }
            Url => {
                // A database's password is often a plain word. In other addresses such a word is nearly always a sample.
                let is_web = ["http", "https", "ftp", "socks5", "socks5h"]
                    .iter()
                    .any(|scheme| text[..anchor.start].ends_with(scheme.as_bytes()));
                let form = if is_web { ValueForm::Literal } else { ValueForm::Config };
                self.add(
                    "password in a URL",
                    logins::in_url(text, anchor.end).map(|value| Setting { form, ..password(value) }),
                );
                if let Some(link) = (anchor.start >= self.link_end).then(|| links::at(text, anchor)).flatten() {
                    self.link_end = link.span.end;
                    self.links.extend((!link.signatures.is_empty()).then_some(link.span));
                    self.found.extend(link.signatures.into_iter().map(|span| Secret { span, kind: SIGNED_LINK }));
                }
            }
            Login(find) => self.add_passwords(find(text, anchor)),
            RedisAcl => self.add_passwords(logins::in_redis_acl(text, line_around(text, anchor.start))),
            KubernetesSecret if anchor.start >= self.document_end => {
                let values;
                (values, self.document_end) = logins::in_kubernetes_secret(text, anchor, self.document_end);
                self.add_passwords(values);
            }
            SqlInsert if anchor.start >= self.table_end => {
                let cells;
                (cells, self.table_end) = settings::inserted(text, anchor.end);
                for cell in cells {
                    self.add(ASSIGNED, Some(cell));
                }
            }
            Named if text[..anchor.end].ends_with(b"chpass") && text[anchor.end..].starts_with(b"wd") => {
                self.add_passwords(commands::given_to_chpasswd(text, anchor.end + 2));
            }
            Named if anchor.start >= self.value_end => {
                let mut listed = Vec::new();
                let setting = settings::around(text, anchor.start + 1, &mut listed, &mut self.table_end);
                for item in listed {
                    self.add(ASSIGNED, Some(item));
                }
                let long = setting.as_ref().filter(|setting| setting.value.len() > LONG_VALUE);
                self.value_end = long.map_or(0, |setting| setting.value.end);
                self.add(ASSIGNED, setting);
            }
            Hunk => self.hunks.extend(matches!(text[..anchor.start], [] | [.., b'\n']).then_some(anchor.start)),
            KubernetesSecret | SqlInsert | Named => {}
        }
        None
    }

    fn add_passwords(&mut self, values: impl IntoIterator<Item = Range<usize>>) {
        for value in values {
            self.add(ASSIGNED, Some(password(value)));
        }
    }

    /// Reports the value of `setting`, if it looks like a secret or is a known one.
    pub fn add(&mut self, kind: &'static str, setting: Option<Setting>) {
        let Some(setting) = setting else { return };
        let value = &self.text[setting.value.clone()];
        let is_known = setting.form != ValueForm::Inline && self.weak.iter().any(|weak| weak.as_bytes() == value);
        if is_known || setting.is_secret(self.text) {
            self.found.push(Secret { span: setting.value, kind });
        }
    }
}

/// Which searches of a text could find anything. Structured results have very many short strings, and most need none.
#[derive(Clone, Copy)]
pub struct NeededSearches {
    pub runs: bool,
    marks: bool,
    names: bool,
}

impl NeededSearches {
    pub fn of(text: &[u8]) -> Self {
        // At most two blocks, which overlap so that what is sought lies within one.
        if text.len() > 2 * Block::BYTES - SHORTEST_RUN {
            return Self { runs: true, marks: true, names: true };
        }
        let (mut runs, mut marks, mut names) = (0, 0, 0);
        for part in std::iter::once(text).chain(text.last_chunk::<{ Block::BYTES }>().map(|last| &last[..])) {
            let block = Block::of(part);
            runs |= run_starts(block);
            marks |= block.any_of(*b":@-B(q");
            // Only a password's name and a variable's can do without a sign after them.
            let doubled = block.any_of(*b"sS");
            names |= block.any_of(*b":=>\"'-\n")
                | (doubled & doubled >> 1 & block.any_of(*b"aA") << 1)
                | (block.any_of(*b"_") << 1 & block.within(b'A'..=b'Z'));
        }
        Self { runs: runs != 0, marks: marks != 0, names: names != 0 }
    }
}

pub fn password(value: Range<usize>) -> Setting {
    Setting { value, hint: NameHint::Password, form: ValueForm::Config }
}
