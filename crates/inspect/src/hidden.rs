//! Finds characters that a person cannot see and a model can read, and spells them out for display.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

/// Makes `text` safe for a terminal or a dialog: on one line, with each invisible character spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    spell_out(text, &[])
}

/// Like `visible`, but line feeds and tabs stay.
pub fn visible_lines(text: &str) -> Cow<'_, str> {
    spell_out(text, &['\n', '\t'])
}

/// Returns JSON text with each invisible character as an escape, so that it shows in a diff and means the same.
pub fn visible_json(json: &str) -> Cow<'_, str> {
    if json.is_ascii() && !json.contains('\u{7f}') {
        return json.into();
    }
    let mut out = String::with_capacity(json.len());
    for character in json.chars() {
        if character >= '\u{7f}' && is_invisible(character) {
            let mut units = [0; 2];
            for unit in character.encode_utf16(&mut units) {
                let _ = write!(out, "\\u{unit:04x}");
            }
        } else {
            out.push(character);
        }
    }
    out.into()
}

fn spell_out<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    if text.chars().all(|character| !is_invisible(character) || kept.contains(&character)) {
        return text.into();
    }
    let (mut out, mut previous) = (String::with_capacity(text.len() + 16), ' ');
    for character in text.chars() {
        let styles_an_emoji = character == '\u{fe0f}' && !previous.is_ascii() && !is_invisible(previous);
        match character {
            _ if kept.contains(&character) || styles_an_emoji || !is_invisible(character) => out.push(character),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            _ => _ = write!(out, "<U+{:04X}>", u32::from(character)),
        }
        previous = character;
    }
    out.into()
}

/// Whether it is one of the control characters, line separators and Unicode's default-ignorable code points.
pub fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(u32::from(character),
            0xAD | 0x34F | 0x61C | 0x115F | 0x1160 | 0x17B4 | 0x17B5 | 0x180B..=0x180F | 0x200B..=0x200F
            | 0x2028..=0x202E | 0x2060..=0x206F | 0x3164 | 0xFE00..=0xFE0F | 0xFEFF | 0xFFA0 | 0xFFF0..=0xFFFB
            | 0x1BCA0..=0x1BCA3 | 0x1D173..=0x1D17A | 0xE0000..=0xE0FFF)
}

/// Returns the runs of invisible characters that can carry text. Emoji, flags, right-to-left marks, spacers and a regular
/// expression's class cannot.
pub fn smuggled(text: &str) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    // Each carrier's encoding starts with one of these bytes.
    for start in memchr::memchr3_iter(0xE2, 0xEF, 0xF3, text.as_bytes()) {
        if runs.last().is_some_and(|run| start < run.end) {
            continue;
        }
        let rest = &text[start..];
        let length = rest.find(|character| !is_carrier(character)).unwrap_or(rest.len());
        if length > 0 {
            runs.push(start..start + length);
        }
    }
    runs.retain(|run| carries_text(&text[..run.start], &text[run.clone()], &text[run.end..]));
    runs
}

/// Returns `text` without the runs that `smuggled` finds.
pub fn without_smuggled(text: &str) -> Cow<'_, str> {
    crate::secrets::splice(text, smuggled(text).into_iter().map(|run| (run, "")))
}

/// Finds where an invisible character splits a Latin word, which no script needs.
pub fn inside_a_word(text: &str) -> Option<usize> {
    let splits = |(at, run): &(usize, &str)| {
        text[..*at].ends_with(|before: char| before.is_ascii_alphabetic())
            && text[at + run.len()..]
                .trim_start_matches(is_carrier)
                .starts_with(|after: char| after.is_ascii_alphabetic())
    };
    text.match_indices(is_carrier).find(splits).map(|(at, _)| at)
}

/// Whether it is an invisible character that text can be hidden in.
fn is_carrier(character: char) -> bool {
    character > '\u{2000}' && is_invisible(character) && !matches!(character, '\u{2028}' | '\u{2029}')
}

fn carries_text(before: &str, run: &str, after: &str) -> bool {
    let mut run = run;
    if before.ends_with('\u{1f3f4}')
        && let Some((region, rest)) = run.split_once('\u{e007f}')
        && is_region(&untagged(region))
    {
        run = rest;
    }
    // In a class such as `[a-z]`, only the first and last of a block stand beside the dash.
    let is_range = before.ends_with('-') || after.starts_with('-');
    let is_letter = |character: &char| match character {
        '\u{e0030}' | '\u{e0039}' | '\u{e0061}' | '\u{e007a}' | '\u{e007e}' | '\u{e0100}' | '\u{e01ef}' => !is_range,
        _ => matches!(character, '\u{e0021}'..='\u{e007e}' | '\u{e0100}'..='\u{e01ef}'),
    };
    let is_ideograph =
        before.chars().next_back().is_some_and(|character| character >= '\u{3400}' && character.is_alphabetic());
    // One selector chooses an ideograph's variant.
    let variants = usize::from(is_ideograph && !run.contains(is_tag));
    run.chars().filter(is_letter).count() > variants || is_code(run)
}

/// Whether a run spells a message in a code of its own.
///
/// A message in a few invisible characters is long, repeats them, and has no pattern. A list names each once, and a
/// spacer repeats a few in turn.
fn is_code(run: &str) -> bool {
    let count = run.chars().count();
    let has_period = |period: usize| run.chars().zip(run.chars().skip(period)).all(|(first, second)| first == second);
    count >= 8 && !(1..=4).any(has_period) && run.chars().collect::<BTreeSet<_>>().len() * 4 < count * 3
}

/// Whether a flag's tags name a part of a country, as `gbsct` and `ustx` do. Other letters could spell a message.
fn is_region(tags: &str) -> bool {
    const COUNTRIES: &str = "adaeafagaialamaoaqarasatauawaxazbabbbdbebfbgbhbibjblbmbnbobqbrbsbtbvbwbybzcacccdcfcg\
        chcickclcmcncocrcucvcwcxcyczdedjdkdmdodzeceeegeheresetfifjfkfmfofrgagbgdgegfggghgiglgmgngpgqgrgsgtgugwgyhkhm\
        hnhrhthuidieiliminioiqirisitjejmjojpkekgkhkikmknkpkrkwkykzlalblclilklrlsltlulvlymamcmdmemfmgmhmkmlmmmnmompmq\
        mrmsmtmumvmwmxmymznancnenfngninlnonpnrnunzompapepfpgphpkplpmpnprpsptpwpyqarerorsrurwsasbscsdsesgshsisjskslsm\
        snsosrssstsvsxsysztctdtftgthtjtktltmtntotrtttvtwtzuaugumusuyuzvavcvevgvivnvuwfwsyeytzazmzw";
    (3..=5).contains(&tags.len())
        && tags.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        && COUNTRIES.as_bytes().as_chunks::<2>().0.iter().any(|country| tags.as_bytes().starts_with(country))
}

fn is_tag(character: char) -> bool {
    matches!(character, '\u{e0000}'..='\u{e007f}')
}

/// Returns `text` with each tag character as the ASCII character that it mirrors.
pub fn untagged(text: &str) -> String {
    text.chars()
        .map(|character| if is_tag(character) { char::from(character as u8 & 0x7f) } else { character })
        .collect()
}
