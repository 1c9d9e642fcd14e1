//! Whoever writes a text can make part of it look like a secret. This keeps a command from hiding that way.

use super::{CONFIGURED, Secret};

/// A shorter word says too little about a secret to be worth hiding.
const SHORTEST_WORD: usize = 12;

const INERT: &[u8] = b"+=_-%\\!^@";

/// What a question may leave out of `secret`: all of it, unless it could hold a command, a path or an address.
pub fn parts_to_hide(text: &[u8], secret: Secret) -> Vec<Secret> {
    let (whole, is_inert) =
        (&text[secret.span.clone()], |byte: u8| byte.is_ascii_alphanumeric() || INERT.contains(&byte));
    if secret.kind == CONFIGURED
        || (!whole.starts_with(b"/") && whole.iter().all(|&byte| is_inert(byte) || byte == b'/'))
    {
        return vec![secret];
    }
    let mut next = secret.span.start;
    let words = whole.split(|&byte| !is_inert(byte)).map(|word| {
        next += word.len() + 1;
        next - word.len() - 1..next - 1
    });
    words.filter(|word| word.len() >= SHORTEST_WORD).map(|span| Secret { span, kind: secret.kind }).collect()
}
