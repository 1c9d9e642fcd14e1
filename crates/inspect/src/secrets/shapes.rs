//! What credentials look like. One search finds an anchor; the shape then checks what stands around it.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, packed};
use memchr::memmem;

use super::{PLACEHOLDER_PREFIX, Secret};

pub const ASSIGNED: &str = "password or token";

enum Shape {
    /// The anchor is a prefix. Letters, digits and the given punctuation follow, this many at least.
    Token(&'static str, &'static str, usize),
    AwsKeyId,
    Jwt,
    PrivateKey,
    UrlPassword,
    /// The anchor ends a variable's name.
    Assignment,
}

use Shape::{Assignment, AwsKeyId, Jwt, PrivateKey, Token, UrlPassword};

const SHAPES: &[(&str, Shape)] = &[
    ("-----BEGIN ", PrivateKey),
    ("://", UrlPassword),
    ("eyJhbGci", Jwt),
    ("eyJ0eXAi", Jwt),
    ("eyJraWQi", Jwt),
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
    ("KEY", Assignment),
    ("TOKEN", Assignment),
    ("SECRET", Assignment),
    ("PASS", Assignment),
    ("_PWD", Assignment),
    ("aws_secret_access_key", Assignment),
];

/// The vectorised searcher, on processors that have one.
enum Anchors {
    Packed(packed::Searcher),
    Portable(AhoCorasick),
}

static ANCHORS: LazyLock<Anchors> = LazyLock::new(|| {
    let anchors = || SHAPES.iter().map(|(anchor, _)| anchor);
    let portable = || Anchors::Portable(AhoCorasick::new(anchors()).expect("the anchors are few and short"));
    packed::Config::new()
        .heuristic_pattern_limits(false)
        .builder()
        .extend(anchors())
        .build()
        .map_or_else(portable, Anchors::Packed)
});

pub fn find(text: &[u8], found: &mut Vec<Secret>) {
    let mut from = 0;
    loop {
        let hit = match &*ANCHORS {
            Anchors::Packed(searcher) => searcher.find(&text[from..]),
            Anchors::Portable(searcher) => searcher.find(&text[from..]),
        };
        let Some(hit) = hit else { return };
        let anchor = from + hit.start()..from + hit.end();
        let secret = SHAPES[hit.pattern().as_usize()].1.at(text, anchor.clone());
        from = secret.as_ref().map_or(anchor.end, |secret| secret.span.end.max(anchor.end));
        found.extend(secret);
    }
}

/// Bounds the work spent on one anchor, so that text full of anchors stays linear. No longer value is a secret by its name.
pub const LONGEST_WORD: usize = 512;

impl Shape {
    fn at(&self, text: &[u8], anchor: Range<usize>) -> Option<Secret> {
        let word = |extra: &str, limit: usize| {
            run(&text[anchor.end..], limit, |byte| byte.is_ascii_alphanumeric() || extra.as_bytes().contains(&byte))
        };
        let token = |kind, body: &[u8], fits: bool| {
            let span = anchor.start..anchor.end + body.len();
            (fits && starts_a_word(&text[..anchor.start]) && looks_random(body)).then_some(Secret { span, kind })
        };
        match *self {
            Token(kind, extra, least) => {
                let body = word(extra, LONGEST_WORD);
                // A CSS class or a slug can start like a token, but has no long unbroken part.
                let is_unbroken = body.split(|byte| b"_-".contains(byte)).any(|part| part.len() >= 10);
                token(kind, body, body.len() >= least && is_unbroken)
            }
            AwsKeyId => {
                let body = word("", 17);
                token("AWS key", body, body.len() == 16 && !body.iter().any(u8::is_ascii_lowercase))
            }
            Jwt if starts_a_word(&text[..anchor.start]) => {
                let body = word("_-.", 16 * LONGEST_WORD);
                let parts: Vec<_> = body.split(|&byte| byte == b'.').collect();
                // Documentation everywhere shows the token of subject 1234567890.
                let is_real = parts.len() >= 3
                    && parts[1].starts_with(b"eyJ")
                    && parts[2].len() >= 40
                    && !parts[1].starts_with(b"eyJzdWIiOiIxMjM0NTY3ODkw");
                token("signed token", body, is_real)
            }
            Jwt => None,
            PrivateKey => private_key(text, anchor),
            UrlPassword => url_password(text, anchor.end),
            Assignment => assignment(text, anchor),
        }
    }
}

fn run(text: &[u8], limit: usize, belongs: impl Fn(u8) -> bool) -> &[u8] {
    &text[..text.iter().take(limit).take_while(|&&byte| belongs(byte)).count()]
}

fn starts_a_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't'] | [] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

fn private_key(text: &[u8], anchor: Range<usize>) -> Option<Secret> {
    let label = run(&text[anchor.end..], 40, |byte| byte.is_ascii_alphanumeric() || byte == b' ');
    memmem::find(label, b"PRIVATE KEY")?;
    let body_start = anchor.end + label.len() + run(&text[anchor.end + label.len()..], 5, |byte| byte == b'-').len();
    let rest = &text[body_start..text.len().min(body_start + (16 << 10))];
    let next_rule = memmem::find(rest, b"-----");
    let is_encoded = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let long_line_ends = |body: &[u8]| {
        let mut end = 0;
        let lines = body.split(|&byte| !is_encoded(byte)).map(|line| {
            end += line.len() + 1;
            (line.len(), end - 1)
        });
        lines.filter(|(length, _)| *length >= 40).map(|(_, end)| end).collect::<Vec<_>>()
    };
    let ends = long_line_ends(&rest[..next_rule.unwrap_or(rest.len())]);
    // Source code names the header too, with no key after it.
    ends.first().filter(|&&end| {
        end < 4096 && rest[..end].split(|&byte| !is_encoded(byte)).filter(|word| !word.is_empty()).count() < 24
    })?;
    let end = match next_rule.filter(|&at| rest[at..].starts_with(b"-----END ")) {
        Some(at) => {
            at + 5
                + memmem::find(&rest[at + 5..], b"-----").filter(|&length| length < 48).map_or(0, |length| length + 5)
        }
        None => *ends.last()?,
    };
    Some(Secret { span: anchor.start..body_start + end, kind: "private key" })
}

fn url_password(text: &[u8], start: usize) -> Option<Secret> {
    let authority = run(&text[start..], LONGEST_WORD, |byte| byte.is_ascii_graphic() && !b"/\"'<>`\\".contains(&byte));
    let credentials = &authority[..memchr::memrchr(b'@', authority)?];
    let colon = memchr::memchr(b':', credentials)? + 1;
    is_plausible(&credentials[colon..], 6)
        .then_some(Secret { span: start + colon..start + credentials.len(), kind: "password in a URL" })
}

/// `NAME=value`, `NAME="value"`, `NAME: value` or `"NAME": "value"`.
fn assignment(text: &[u8], anchor: Range<usize>) -> Option<Secret> {
    let is_name = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    let name_end = anchor.end + run(&text[anchor.end..], 64, is_name).len();
    let separator = run(&text[name_end..], 8, |byte| b" \"'\\=:".contains(&byte));
    if separator.iter().filter(|byte| b"=:".contains(byte)).count() != 1 {
        return None;
    }
    let name_start =
        anchor.start - text[..anchor.start].iter().rev().take(64).take_while(|&&byte| is_name(byte)).count();
    let name = str::from_utf8(&text[name_start..name_end]).ok()?.to_ascii_uppercase();
    let start = name_end + separator.len();
    let value = run(&text[start..], LONGEST_WORD, |byte| byte.is_ascii_graphic() && !b"\"'\\`".contains(&byte));
    let is_quoted = separator.ends_with(b"\"") || separator.ends_with(b"'");
    // Unquoted and spaced, it is more often code: `KEY: Type`, `KEY = other_name;`.
    let is_code = !is_quoted
        && (value.iter().any(|byte| b"(<[;,".contains(byte))
            || (separator != b"=" && value.iter().any(|byte| b"_.:".contains(byte))));
    (!is_code && names_a_secret(&name) && is_plausible(value, 8))
        .then_some(Secret { span: start..start + value.len(), kind: ASSIGNED })
}

/// For a JSON member or a variable. Lower-case names count only when they leave no doubt.
pub fn is_assigned_secret(name: &str, value: &str) -> bool {
    let is_shouted = !name.bytes().any(|byte| byte.is_ascii_lowercase());
    let names_one = (is_shouted && names_a_secret(name))
        || ["password", "client_secret", "api_key", "access_token", "refresh_token"].contains(&name);
    names_one
        && value.len() <= LONGEST_WORD
        && value.bytes().all(|byte| byte.is_ascii_graphic())
        && is_plausible(value.as_bytes(), 8)
}

pub fn names_a_secret(name: &str) -> bool {
    const ENDINGS: [&str; 17] = [
        "SECRET",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "_PASS",
        "_PWD",
        "TOKEN",
        "API_KEY",
        "APIKEY",
        "ACCESS_KEY",
        "SECRET_KEY",
        "PRIVATE_KEY",
        "ENCRYPTION_KEY",
        "SIGNING_KEY",
        "MASTER_KEY",
        "ROLE_KEY",
        "SECRET_KEY_BASE",
    ];
    ENDINGS.iter().any(|ending| name.ends_with(ending))
        && !["PAGE_TOKEN", "NEXT_TOKEN"].iter().any(|ending| name.ends_with(ending))
}

/// Tells a credential from the stand-ins that documentation and templates use.
fn is_plausible(value: &[u8], least: usize) -> bool {
    const FILLER: [&str; 14] = [
        "password", "passwd", "pass", "secret", "token", "key", "api", "test", "change", "here", "user", "my", "me",
        "value",
    ];
    if value.len() < least
        || b"$%{<*/~".contains(&value[0])
        || value.iter().any(|byte| b"{<>}".contains(byte))
        || is_example(value)
    {
        return false;
    }
    let lower = String::from_utf8_lossy(value).to_ascii_lowercase();
    let letters =
        FILLER.iter().fold(lower, |rest, word| rest.replace(word, "")).bytes().filter(u8::is_ascii_alphabetic).count();
    let has = |test: fn(&u8) -> bool| value.iter().any(test);
    let is_a_name = value.iter().any(|byte| b"_.-".contains(byte)) || !has(u8::is_ascii_lowercase);
    letters >= 3 && (has(u8::is_ascii_digit) || (value.len() >= 16 && !is_a_name))
}

fn looks_random(body: &[u8]) -> bool {
    let distinct = body.iter().fold(0_u128, |seen, byte| seen | 1 << (byte & 0x7f)).count_ones();
    distinct >= 8 && body.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()) && !is_example(body)
}

fn is_example(value: &[u8]) -> bool {
    const MARKS: [&str; 9] = ["example", "xxxxx", "your", "placeholder", "redacted", "dummy", "sample", "...", "***"];
    let lower = value.to_ascii_lowercase();
    // One long random token in a few thousand holds "your" by chance, so a mark must be spelled as people spell it.
    let is_spelled = |mark: &str| {
        memmem::find(&lower, mark.as_bytes()).is_some_and(|at| {
            let tail = &value[at + 1..at + mark.len()];
            let is_one_case = !tail.iter().any(u8::is_ascii_lowercase) || !tail.iter().any(u8::is_ascii_uppercase);
            is_one_case && (mark.len() > 4 || at == 0 || !value[at - 1].is_ascii_alphanumeric())
        })
    };
    MARKS.into_iter().any(is_spelled) || memmem::find(value, PLACEHOLDER_PREFIX.as_bytes()).is_some()
}
