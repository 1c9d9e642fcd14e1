//! Whoever writes a text can make part of it look like a secret. These keep a command from hiding that way.

use super::{CONFIGURED, Secret};

/// A shorter word says too little about a secret to be worth hiding.
const SHORTEST_WORD: usize = 12;
pub const SHORTEST_KEY_LINE: usize = 40;

const INERT: &[u8] = b"+=_-%\\!^@";

/// The encoded lines of `key`, if anything but a key stands in it.
pub fn key_lines(text: &[u8], key: &Secret) -> Option<Vec<Secret>> {
    // Some JSON writers escape `/` and `+`.
    let is_encoded = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\\".contains(&byte);
    let whole = String::from_utf8_lossy(&text[key.span.clone()]).replace("\\r", "\n").replace("\\n", "\n");
    let lines = || whole.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_rule = |line: &str| line.starts_with("-----");
    let is_bare = |line: &str| {
        !line.ends_with('\\') && line.bytes().all(|byte| is_encoded(byte) || (is_rule(line) && b" -".contains(&byte)))
    };
    let short = lines().filter(|line| line.len() < SHORTEST_KEY_LINE && !is_rule(line)).count();
    (!lines().all(is_bare) || short > 1).then(|| long_words(text, key, SHORTEST_KEY_LINE, is_encoded))
}

/// What a question may leave out of `secret`: all of it, unless it could hold a command, a path or an address.
pub fn parts_to_hide(text: &[u8], secret: Secret) -> Vec<Secret> {
    let (whole, is_inert) =
        (&text[secret.span.clone()], |byte: u8| byte.is_ascii_alphanumeric() || INERT.contains(&byte));
    if secret.kind == CONFIGURED
        || (!whole.starts_with(b"/") && whole.iter().all(|&byte| is_inert(byte) || byte == b'/'))
    {
        return vec![secret];
    }
    long_words(text, &secret, SHORTEST_WORD, is_inert)
}

fn long_words(text: &[u8], within: &Secret, shortest: usize, belongs: impl Fn(u8) -> bool) -> Vec<Secret> {
    let mut next = within.span.start;
    let words = text[within.span.clone()].split(|&byte| !belongs(byte)).map(|word| {
        next += word.len() + 1;
        next - word.len() - 1..next - 1
    });
    words.filter(|word| word.len() >= shortest).map(|span| Secret { span, kind: within.kind }).collect()
}
