//! Finds web addresses in running text.

use std::sync::LazyLock;

use memchr::memmem::Finder;

const LONGEST: usize = 2048;

static SIGNS: LazyLock<[Finder<'_>; 2]> = LazyLock::new(|| ["://", "www."].map(Finder::new));

/// Returns each address without its scheme, and again without the punctuation that may only end its sentence.
pub fn find(text: &str) -> impl Iterator<Item = &str> {
    let after_scheme = SIGNS[0]
        .find_iter(text.as_bytes())
        .filter(|&at| text[..at].ends_with("http") || text[..at].ends_with("https"))
        .map(|at| at + 3);
    let bare = SIGNS[1]
        .find_iter(text.as_bytes())
        .filter(|&at| !text[..at].ends_with(|before: char| before.is_alphanumeric() || "/.=".contains(before)));
    after_scheme.chain(bare).flat_map(|start| {
        let rest = &text[start..text.floor_char_boundary(start + LONGEST)];
        let whole = rest
            .split(|character: char| character.is_whitespace() || "\"'<>`\\|".contains(character))
            .next()
            .unwrap_or_default();
        let before_bracket = whole.split([')', ']']).next().unwrap_or_default();
        let trimmed = before_bracket.trim_end_matches(['.', ',', ';', ':', '!', '?', '*']);
        std::iter::once(whole).chain((trimmed != whole).then_some(trimmed)).map(plain)
    })
}

/// Returns the spelling under which an address is remembered: without its scheme or a final slash.
pub fn plain(address: &str) -> &str {
    let address = address.strip_prefix("https://").or(address.strip_prefix("http://")).unwrap_or(address);
    address.strip_suffix('/').unwrap_or(address)
}
