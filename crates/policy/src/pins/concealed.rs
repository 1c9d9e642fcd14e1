//! Text in which each secret is replaced by a few digits of its digest: enough to notice a change, too few to recover it.

use std::ops::Range;

use toolweir_inspect::secrets::splice;
use toolweir_wire::Digest;

pub const OPENING: &str = "<secret ";
const DIGITS: usize = 6;

/// `text` with the `secrets` in it concealed. What is concealed already stays as it is.
pub fn conceal(text: &str, secrets: Vec<Range<usize>>) -> String {
    let marks: Vec<_> = marks(text).collect();
    let mut plain = Vec::new();
    for secret in secrets {
        let mut start = secret.start;
        for mark in marks.iter().filter(|mark| mark.start < secret.end && secret.start < mark.end) {
            plain.push(start..mark.start);
            start = mark.end;
        }
        plain.push(start..secret.end);
    }
    splice(text, plain.into_iter().filter(|span| !span.is_empty()).map(|span| (span.clone(), mark(&text[span])))).into()
}

/// `text` with each mark as one word of the same length, which does not break up the address or header around it.
pub fn for_search(text: &str) -> String {
    splice(text, marks(text).map(|mark| (mark.clone(), "0".repeat(mark.len())))).into()
}

/// Whether concealing any parts of `plain` gives `concealed`. It does not matter what counts as a secret today.
pub fn stands_for(concealed: &str, plain: &str) -> bool {
    let Some(first) = marks(concealed).next() else { return concealed == plain };
    let Some(plain) = plain.strip_prefix(&concealed[..first.start]) else { return false };
    let (wanted, rest) = (&concealed[first.clone()], &concealed[first.end..]);
    let following = &rest[..marks(rest).next().map_or(rest.len(), |next| next.start)];
    // Some locks have the digest of an address's password together with the marks around it.
    let fits = |secret: &str| mark(secret) == wanted || mark(&format!(":{secret}@")) == wanted;
    let mut splits = (1..=plain.len()).filter_map(|end| plain.split_at_checked(end));
    splits.any(|(secret, tail)| {
        tail.starts_with(following) && tail.is_empty() == rest.is_empty() && fits(secret) && stands_for(rest, tail)
    })
}

fn mark(secret: &str) -> String {
    format!("{OPENING}{}>", Digest::of(&[secret.as_bytes()]).short(DIGITS))
}

fn marks(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(OPENING).filter_map(|(start, _)| {
        let span = start..start + OPENING.len() + DIGITS + 1;
        let digits = text.get(span.clone())?.strip_prefix(OPENING)?.strip_suffix('>')?;
        digits.bytes().all(|digit| digit.is_ascii_hexdigit()).then_some(span)
    })
}
