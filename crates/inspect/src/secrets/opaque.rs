//! Whoever writes a text can make part of it look like a secret. These keep a command from hiding that way.

use std::ops::Range;

use super::Secret;

/// A shorter word says too little about a key to be worth hiding.
const SHORTEST: usize = 12;

const INERT: &[u8] = b"+=_-%\\!#^@";

/// The key whole if it is nothing but a key, and otherwise its encoded lines without what stands between them.
pub fn key_parts(text: &[u8], key: Secret) -> Vec<Secret> {
    // Some JSON writers escape `/` and `+`.
    let is_encoded = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\\".contains(&byte);
    let whole = String::from_utf8_lossy(&text[key.span.clone()]).replace("\\r", "\n").replace("\\n", "\n");
    let lines = || whole.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_bare =
        |line: &str| line.bytes().all(|byte| is_encoded(byte) || (line.starts_with("-----") && b" -".contains(&byte)));
    if lines().all(is_bare) && lines().filter(|line| line.len() < SHORTEST).count() <= 1 {
        return vec![key];
    }
    long_words(text, key.span, is_encoded).map(|span| Secret { span, ..key }).collect()
}

/// What a question may leave out of `secret`: all of it, unless it could hold a command, a path or an address.
pub fn parts_to_hide(text: &[u8], secret: Secret) -> Vec<Secret> {
    let (whole, is_inert) =
        (&text[secret.span.clone()], |byte: u8| byte.is_ascii_alphanumeric() || INERT.contains(&byte));
    let is_bare_key = whole.starts_with(b"-----BEGIN ");
    if is_bare_key || (!whole.starts_with(b"/") && whole.iter().all(|&byte| is_inert(byte) || byte == b'/')) {
        return vec![secret];
    }
    long_words(text, secret.span, is_inert).map(|span| Secret { span, ..secret }).collect()
}

fn long_words(text: &[u8], within: Range<usize>, belongs: impl Fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut next = within.start;
    let words = text[within].split(move |&byte| !belongs(byte)).map(move |word| {
        next += word.len() + 1;
        next - word.len() - 1..next - 1
    });
    words.filter(|word| word.len() >= SHORTEST)
}
