//! Finds signed links: addresses that grant access to one thing, and stop working if any part is changed.

use std::ops::Range;

use super::bytes::{prefix_while, suffix_while};
use super::values::{has, is_random};

const LONGEST: usize = 8192;

const SIGNATURES: [&str; 10] = [
    "x-amz-signature",
    "x-goog-signature",
    "x-oss-signature",
    "signature",
    "sig",
    "token",
    "jwt",
    "tempauth",
    "hmac",
    "__token__",
];

pub struct WebLink {
    /// The part after the host, which leaves out any password.
    pub span: Range<usize>,
    /// Empty if the link is not signed.
    pub signatures: Vec<Range<usize>>,
}

/// Reads the web address whose `://` is at `anchor`.
pub fn at(text: &[u8], anchor: Range<usize>) -> Option<WebLink> {
    if !matches!(
        suffix_while(&text[..anchor.start], 5, |byte| byte.is_ascii_lowercase()),
        [.., b'h', b't', b't', b'p'] | b"https"
    ) {
        return None;
    }
    let is_in_link = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\'' | b'<' | b'>' | b'`');
    let mut link = prefix_while(&text[anchor.end..], LONGEST, is_in_link);
    // In a JSON string, a backslash may start an escaped `&` or `/`, or the next line.
    if let Some(end) = memchr::memchr_iter(b'\\', link).find(|&at| !matches!(link.get(at + 1), Some(b'u' | b'/'))) {
        link = &link[..end];
    }
    let path = link.iter().position(|byte| matches!(byte, b'/' | b'?' | b'#')).unwrap_or(link.len());
    let (span, mut signatures) = (anchor.end + path..anchor.end + link.len(), Vec::new());
    for sign in memchr::memchr_iter(b'=', &text[span.clone()]).map(|at| span.start + at) {
        let name =
            suffix_while(&text[span.start..sign], 24, |byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let name = name.strip_prefix(b"u0026").unwrap_or(name);
        let value = prefix_while(&text[sign + 1..span.end], LONGEST, |byte| {
            byte.is_ascii_alphanumeric() || b"%-_.+/~".contains(&byte)
        });
        let is_named = SIGNATURES.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
        if is_named && is_random(value) || is_jwt(value) {
            signatures.push(sign + 1..sign + 1 + value.len());
        }
    }
    let (mut start, could_hold_jwt) = (span.start, span.len() > 80);
    for segment in text[span.clone()].split(|byte| matches!(byte, b'/' | b'?' | b'#')).take_while(|_| could_hold_jwt) {
        signatures.extend(is_jwt(segment).then(|| start..start + segment.len()));
        start += segment.len() + 1;
    }
    Some(WebLink { span, signatures })
}

fn is_jwt(value: &[u8]) -> bool {
    value.starts_with(b"eyJ") && has(value, ".eyJ")
}

/// Whether `text` is one web address and nothing else, with no other address inside it.
pub fn is_one_address(text: &str) -> bool {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"));
    rest.is_some_and(|rest| {
        !rest.contains(char::is_whitespace) && !rest.contains("://") && !rest.to_ascii_lowercase().contains("%3a%2f%2f")
    })
}
