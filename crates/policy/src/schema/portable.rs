//! Tells which patterns JavaScript takes with its `u` flag. The TypeScript SDK compiles the patterns of every output
//! schema that way when it lists tools, and one failure costs it the whole list.

use toolweir_wire::Json;

/// Whether it keeps to the common part of that syntax. A `false` may be too careful.
pub fn is_portable_pattern(pattern: Json<'_>) -> bool {
    let Some(pattern) = pattern.as_str() else { return false };
    let (mut letters, mut depth) = (pattern.chars(), 0_usize);
    // Whether a quantifier may follow.
    let mut has_atom = false;
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        let after = match letter {
            '\\' => after_escape(rest),
            '[' => after_class(rest.strip_prefix('^').unwrap_or(rest)),
            '(' => {
                depth += 1;
                ["?:", "?=", "?!", "?<=", "?<!", ""].iter().find_map(|opening| rest.strip_prefix(opening))
            }
            ')' => depth.checked_sub(1).map(|outer| depth = outer).map(|()| rest),
            '*' | '+' | '?' | '{' if has_atom => {
                let rest = if letter == '{' { after_counts(rest) } else { Some(rest) };
                rest.map(|rest| rest.strip_prefix('?').unwrap_or(rest))
            }
            '*' | '+' | '?' | '{' | '}' | ']' => None,
            _ => Some(rest),
        };
        let Some(after) = after else { return false };
        (letters, has_atom) = (after.chars(), !"(|^$*+?{".contains(letter));
    }
    depth == 0
}

/// Each of these functions gets the text behind an opening character, and returns what follows the construct.
fn after_escape(text: &str) -> Option<&str> {
    text.strip_prefix(|letter| r"dDwWsSbfnrtv^$\.*+?()[]{}|/".contains(letter))
}

fn after_counts(text: &str) -> Option<&str> {
    let (counts, rest) = text.split_once('}')?;
    let (least, most) = counts.split_once(',').filter(|(_, most)| !most.is_empty()).unzip();
    let least: u32 = least.unwrap_or(counts.strip_suffix(',').unwrap_or(counts)).parse().ok()?;
    (least <= most.map_or(Ok(least), str::parse).ok()?).then_some(rest)
}

fn after_class(mut text: &str) -> Option<&str> {
    loop {
        if let Some(rest) = text.strip_prefix(']') {
            return Some(rest);
        }
        let (low, rest) = class_member(text)?;
        text = match rest.strip_prefix('-').filter(|end| !end.starts_with(']')) {
            Some(end) => class_member(end).filter(|(high, _)| low.is_some() && low <= *high)?.1,
            None => rest,
        };
    }
}

/// One member of a class and what follows it. An escape has no letter here, so it can end no range.
fn class_member(text: &str) -> Option<(Option<char>, &str)> {
    let mut letters = text.chars();
    match (letters.next()?, letters.as_str()) {
        ('\\', rest) => Some((None, rest.strip_prefix('-').or(after_escape(rest))?)),
        (letter, rest) => Some((Some(letter), rest)),
    }
}
