//! Judges what the name of a setting says about its value.

/// What a name promises. The less that is, the more the value itself must look like a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameHint {
    /// People choose these, so even a word counts.
    Password,
    /// `api_key`, `client_secret`: a value with a digit counts.
    Token,
    /// `token`, `auth`, `STRIPE_KEY`: such names have other uses, so only a scrambled value counts.
    Maybe,
    /// The `Key` of a section such as `Jwt`. People often write a sentence there, so any long value counts.
    SigningKey,
    /// A scheme such as `Bearer` comes before the value.
    Authorization,
    Cookies,
}

/// Returns what a name says about its value. It reads `DB_PASSWORD`, `dbPassword`, `db.password` and `db-password` alike.
pub fn hint_of(name: &[u8]) -> Option<NameHint> {
    let mut words = NameWords(name);
    let last = words.by_ref().take(4).find(|word| !is_qualifier(word.as_bytes()))?;
    let (last, before) = (last.as_bytes(), words.next().unwrap_or_default());
    let before = before.as_bytes();
    let ends = |ending: &str| last.ends_with(ending.as_bytes());
    match last {
        _ if talks_about_secret(before) => None,
        b"pass" | b"pwd" | b"pw" if before.is_empty() => Some(NameHint::Token),
        b"pass" | b"pwd" | b"pw" if is_upper_case(name) || has_login(before) => Some(NameHint::Password),
        b"pass" | b"pwd" | b"pw" => Some(NameHint::Token),
        b"requirepass" | b"masterauth" | b"storepass" | b"keypass" | b"sshpass" | b"dbpass" | b"rootpw" | b"bindpw"
        | b"psk" => Some(NameHint::Password),
        b"authorization" => Some(NameHint::Authorization),
        b"cookie" if matches!(before, b"" | b"set" | b"http" | b"session" | b"auth") => Some(NameHint::Cookies),
        b"auth" | b"credential" | b"credentials" | b"pat" => Some(NameHint::Maybe),
        b"salt" if is_upper_case(name) && !before.is_empty() => Some(NameHint::Maybe),
        b"token" if marks_position(before) || (matches!(before, b"update" | b"dkim") && !is_upper_case(name)) => None,
        b"token" if is_upper_case(name) || is_secret_sort(before) => Some(NameHint::Token),
        b"token" => Some(NameHint::Maybe),
        b"key" if is_secret_sort(before) => Some(NameHint::Token),
        b"key" if is_upper_case(name) && !before.is_empty() && !is_lookup_key(before) => Some(NameHint::Maybe),
        _ if ends("password") || ends("passwd") || ends("passphrase") => Some(NameHint::Password),
        _ if ends("secret") => Some(NameHint::Token),
        _ => {
            let sort = last.strip_suffix(b"key").or(last.strip_suffix(b"token"));
            // `DB_PASSWORD_READONLY`, `TOKEN_GITHUB`
            let is_qualified = || {
                is_upper_case(name)
                    && !is_property(last)
                    && NameWords(name).any(|word| matches!(word.as_bytes(), b"password" | b"secret" | b"token"))
            };
            if sort.is_some_and(is_secret_sort) {
                Some(NameHint::Token)
            } else {
                is_qualified().then_some(NameHint::Maybe)
            }
        }
    }
}

/// A quick test before `hint_of`: whether the name has a pair of letters from any word that gives a hint. Each string
/// of a result has a name, and few names pass.
pub fn may_give_hint(name: &[u8]) -> bool {
    /// For each letter, a bit for each that follows it in one of the pairs.
    const FOLLOWERS: [u32; 32] = {
        let (mut followers, mut pairs): (_, &[u8]) = ([0; 32], b"au ec ia ke ok pa ps pw sa ");
        while let [first, second, _, rest @ ..] = pairs {
            followers[*first as usize % 32] |= 1 << (*second % 32);
            pairs = rest;
        }
        followers
    };
    name.array_windows().any(|&[first, second]| FOLLOWERS[usize::from(first % 32)] >> (second % 32) & 1 == 1)
}

/// Returns what `api_keys` or `passwords` promises of each of its values. That is less than the singular does.
pub fn hint_of_plural(name: &[u8]) -> Option<NameHint> {
    match hint_of(name.strip_suffix(b"s").or(name.strip_suffix(b"S"))?)? {
        NameHint::Password => Some(NameHint::Token),
        NameHint::Token | NameHint::Maybe | NameHint::SigningKey => Some(NameHint::Maybe),
        NameHint::Authorization | NameHint::Cookies => None,
    }
}

/// Whether the name ends with `key`, and nothing before that says that it is an index, an identifier or public.
pub fn is_plain_key(name: &[u8]) -> bool {
    let mut words = NameWords(name);
    words.next().is_some_and(|last| last.as_bytes() == b"key")
        && !words.any(|word| is_lookup_key(word.as_bytes()) || talks_about_secret(word.as_bytes()))
}

/// Returns what the name of a section, such as `JwtSettings` or `stripe`, promises of the `key` in it.
pub fn key_in_section(section: &[u8]) -> Option<NameHint> {
    let has_word = |test: fn(&[u8]) -> bool| NameWords(section).any(|word| test(word.as_bytes()));
    if has_word(|word| word == b"ref" || talks_about_secret(word)) {
        None
    } else if has_word(|word| matches!(word, b"jwt" | b"hmac" | b"signing" | b"encryption")) {
        Some(NameHint::SigningKey)
    } else {
        has_word(|word| {
            is_secret_sort(word) || matches!(word, b"token" | b"tokens" | b"authentication" | b"credentials")
        })
        .then_some(NameHint::Maybe)
    }
}

/// Whether an entry of this name describes a secret, as `id` does.
pub fn names_property(name: &[u8]) -> bool {
    NameWords(name).next().is_some_and(|word| word.as_bytes() != b"key" && is_property(word.as_bytes()))
}

/// Whether it has no small letters, as is usual for an environment variable.
pub fn is_upper_case(name: &[u8]) -> bool {
    !name.iter().any(u8::is_ascii_lowercase)
}

/// Whether the word may follow the one that gives the hint, as in `API_KEY_PROD` or `client-key-data`.
#[rustfmt::skip]
fn is_qualifier(word: &[u8]) -> bool {
    matches!(
        word,
        b"" | b"v" | b"b" | b"base" | b"data" | b"value" | b"hex" | b"plain" | b"prod" | b"production" | b"live"
        | b"staging" | b"dev" | b"test" | b"local" | b"old" | b"new" | b"primary" | b"secondary" | b"admin"
    )
}

/// Whether a `pass` after this word is a password, as in `smtp_pass`. That of a compiler or a renderer is not.
#[rustfmt::skip]
fn has_login(word: &[u8]) -> bool {
    matches!(
        word,
        b"db" | b"database" | b"mysql" | b"redis" | b"mongo" | b"smtp" | b"mail" | b"email" | b"ftp" | b"ssh"
        | b"ldap" | b"auth" | b"admin" | b"root" | b"sudo" | b"become" | b"vault"
    )
}

/// Whether a name with this word only talks about a secret, as `has_password` and `invalidToken` do.
#[rustfmt::skip]
fn talks_about_secret(word: &[u8]) -> bool {
    matches!(
        word,
        b"has" | b"is" | b"no" | b"use" | b"show" | b"hide" | b"forgot" | b"enter" | b"invalid" | b"missing"
        | b"wrong" | b"bad" | b"change" | b"require" | b"empty" | b"existing" | b"public" | b"publishable" | b"hashed"
    )
}

/// Whether a token with this word names a page, a step or a document. The model must be able to hand that back.
#[rustfmt::skip]
fn marks_position(word: &[u8]) -> bool {
    matches!(
        word,
        b"page" | b"next" | b"prev" | b"previous" | b"continuation" | b"continue" | b"pagination" | b"paging"
        | b"cursor" | b"sync" | b"delta" | b"skip" | b"resume" | b"start" | b"starting" | b"end" | b"forward"
        | b"backward" | b"progress" | b"idempotency" | b"request" | b"cancel" | b"cancellation"
        | b"confirm" | b"confirmation" | b"upload" | b"file" | b"folder" | b"doc" | b"node" | b"lock" | b"scroll"
        | b"search" | b"query" | b"task" | b"key"
    )
}

/// Whether a key or token with this word is a secret, as in `api_key`.
#[rustfmt::skip]
fn is_secret_sort(word: &[u8]) -> bool {
    matches!(
        word,
        b"api" | b"access" | b"secret" | b"private" | b"encryption" | b"decryption" | b"validation" | b"signing" | b"master" | b"role" | b"license"
        | b"app" | b"application" | b"auth" | b"oauth" | b"account" | b"shared" | b"preshared" | b"client"
        | b"subscription" | b"admin" | b"jwt" | b"hmac" | b"service" | b"deploy" | b"refresh" | b"bearer" | b"bot"
        | b"security" | b"identity" | b"session" | b"registry" | b"vault" | b"sdk" | b"write"
        | b"webhook" | b"ingest" | b"ssh" | b"tls" | b"aws" | b"stripe" | b"openai" | b"anthropic" | b"datadog"
        | b"sendgrid" | b"mailgun" | b"github" | b"gitlab" | b"slack"
    )
}

/// Whether the word names a property of a secret, such as its `path`.
#[rustfmt::skip]
fn is_property(word: &[u8]) -> bool {
    matches!(
        word,
        b"id" | b"file" | b"path" | b"name" | b"url" | b"uri" | b"type" | b"hash" | b"arn" | b"ref" | b"version"
        | b"header" | b"prefix" | b"address" | b"regex" | b"pattern" | b"re" | b"chars" | b"key" | b"algorithm"
    )
}

/// Whether a key with this word is an index, an identifier or public, as in `cache_key`.
#[rustfmt::skip]
fn is_lookup_key(word: &[u8]) -> bool {
    matches!(
        word,
        b"pub" | b"site" | b"cache" | b"sort" | b"partition" | b"primary" | b"foreign" | b"idempotency" | b"storage"
        | b"socket" | b"websocket" | b"gpg" | b"host" | b"object" | b"project" | b"test"
    )
}

/// A name's words from last to first, without the digits at their ends.
struct NameWords<'a>(&'a [u8]);

/// One word in lower case, with its length. Of a very long word, only the end is kept.
#[derive(Default)]
struct NameWord([u8; 16], usize);

impl NameWord {
    fn as_bytes(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

impl Iterator for NameWords<'_> {
    type Item = NameWord;

    fn next(&mut self) -> Option<NameWord> {
        let name = &self.0[..=self.0.iter().rposition(u8::is_ascii_alphabetic)?];
        let small = name.iter().rev().take_while(|byte| byte.is_ascii_lowercase()).count();
        let capitals = name[..name.len() - small].iter().rev().take_while(|byte| byte.is_ascii_uppercase()).count();
        let length = if small == 0 { capitals } else { small + capitals.min(1) };
        self.0 = &name[..name.len() - length];
        let mut word = NameWord([0; 16], length.min(16));
        word.0[..word.1].copy_from_slice(&name[name.len() - word.1..]);
        word.0.make_ascii_lowercase();
        Some(word)
    }
}

/// Whether a variable, header or flag of this name usually holds a credential, whatever its value looks like.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 13] = [
        "SECRET",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "_PASS",
        "_PWD",
        "TOKEN",
        "APIKEY",
        "SECRET_KEY_BASE",
        "_KEY",
        "AUTHORIZATION",
        "COOKIE",
        "_PAT",
    ];
    let name = name.to_ascii_uppercase().replace('-', "_");
    ENDINGS.iter().any(|ending| name.ends_with(ending))
        && !["PAGE_TOKEN", "NEXT_TOKEN"].iter().any(|ending| name.ends_with(ending))
}
