//! Differences between two definitions, field by field and word by word.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};
use toolweir_inspect::hidden::{visible, visible_lines};
use toolweir_wire::{Json, Kind};

use super::leaves::leaves;

/// Unchanged characters shown on each side of a change.
const CONTEXT: usize = 60;

pub struct FieldDiff {
    pub path: String,
    /// Safe to show: invisible characters are spelled out.
    pub pieces: Vec<(ChangeTag, String)>,
}

/// Whether the order of the list at `path` means nothing, as in a schema's `required`.
fn is_set(path: &str) -> bool {
    path.ends_with(".required")
}

/// Finds each leaf that differs. If `old` is absent, that is every leaf.
pub fn fields(old: Json<'_>, new: Json<'_>) -> Vec<FieldDiff> {
    let (old, new) = (leaves(old, is_set), leaves(new, is_set));
    let paths = new.keys().chain(old.keys().filter(|path| !new.contains_key(*path)));
    let differing = paths.filter(|path| old.get(*path) != new.get(*path)).map(|path| {
        let text = |leaf: Option<&(Kind, String)>| leaf.map_or(String::new(), |(_, text)| text.clone());
        let pieces = match (old.get(path), new.get(path)) {
            (Some((kind @ (Kind::String | Kind::Array), old)), Some((same, new))) if kind == same => words(old, new),
            (old, new) => [(ChangeTag::Delete, old), (ChangeTag::Insert, new)]
                .into_iter()
                .filter(|(_, leaf)| leaf.is_some())
                .map(|(tag, leaf)| (tag, text(leaf)))
                .collect(),
        };
        FieldDiff {
            path: visible_lines(path).replace('\n', "\\n"),
            pieces: pieces.into_iter().map(|(tag, text)| (tag, shown(tag, &text))).collect(),
        }
    });
    differing.collect()
}

/// Makes a piece safe to show. A change of nothing but white space is spelled out, since it would not show otherwise.
fn shown(tag: ChangeTag, text: &str) -> String {
    let is_blank_change = tag != ChangeTag::Equal && text.trim().is_empty();
    without_padding(&if is_blank_change { format!("\"{}\"", visible(text)).into() } else { visible_lines(text) })
}

/// Compares two texts word by word, and shortens long stretches that are the same in both.
fn words(old: &str, new: &str) -> Vec<(ChangeTag, String)> {
    let mut pieces: Vec<(ChangeTag, String)> = Vec::new();
    let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_words(old, new);
    let (changes, mut run) = (diff.iter_all_changes().collect::<Vec<_>>(), [String::new(), String::new()]);
    let mut push = |tag, text: &str| match pieces.last_mut() {
        _ if text.is_empty() => {}
        Some((last, known)) if *last == tag => known.push_str(text),
        _ => pieces.push((tag, text.into())),
    };
    let is_changed = |at: usize| changes.get(at).is_some_and(|change| change.tag() != ChangeTag::Equal);
    for (at, change) in changes.iter().enumerate() {
        // A space that two rewritten passages share would interleave their words.
        let is_between = change.value().trim().is_empty() && at > 0 && is_changed(at - 1) && is_changed(at + 1);
        match change.tag() {
            ChangeTag::Delete => run[0].push_str(change.value()),
            ChangeTag::Insert => run[1].push_str(change.value()),
            ChangeTag::Equal if is_between => {
                for side in &mut run {
                    side.push_str(change.value());
                }
            }
            ChangeTag::Equal => push(ChangeTag::Equal, change.value()),
        }
        let run_goes_on = is_changed(at + 1) || (is_changed(at + 2) && changes[at + 1].value().trim().is_empty());
        if !run_goes_on {
            let [removed, added] = std::mem::take(&mut run);
            push(ChangeTag::Delete, &removed);
            push(ChangeTag::Insert, &added);
        }
    }
    for (_, text) in pieces.iter_mut().filter(|(tag, text)| *tag == ChangeTag::Equal && text.len() > 3 * CONTEXT) {
        *text = format!(
            "{} … {}",
            &text[..text.floor_char_boundary(CONTEXT)],
            &text[text.ceil_char_boundary(text.len() - CONTEXT)..]
        );
    }
    pieces
}

/// Replaces each long run of blanks by its length, since it would push what follows it off the screen.
fn without_padding(text: &str) -> String {
    let (mut out, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(char::is_whitespace) {
        let run = &rest[start
            ..rest[start..].find(|character: char| !character.is_whitespace()).map_or(rest.len(), |end| start + end)];
        let is_padding = run.chars().count() > 24 || run.matches('\n').count() > 3;
        out.extend([
            &rest[..start],
            &if is_padding { format!(" <{} blanks> ", run.chars().count()) } else { run.into() },
        ]);
        rest = &rest[start + run.len()..];
    }
    out + rest
}
