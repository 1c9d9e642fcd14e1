//! Tries a call's edits on the file, since an edit can change a secret's line, or cut the secret, without naming it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use toolweir_inspect::definition::name_words;
use toolweir_inspect::secrets::placeholders;
use toolweir_wire::Json;

use super::place::is_sought;
use super::{Held, Line};

/// How much text one call's edits may have searched and copied. Beyond that, they count as changing every secret.
const MOST_BYTES: usize = 64 << 20;

/// A text with the places of its secrets, in order. Its lines end with `\n` alone, as editing tools read them.
#[derive(Clone, Default)]
pub struct Marked {
    pub text: String,
    pub secrets: Vec<(Range<usize>, Arc<Held>)>,
}

/// The text that an edit looks for, and what it puts there.
pub type Edit<'a> = [Json<'a>; 2];

#[derive(Default)]
pub struct Outcome {
    /// The secrets that would be cut, or would end up in a line that the file does not have.
    pub changed: Vec<Arc<Held>>,
    /// A text is not in the file as it was written. A server may still find its whole lines, whatever their indentation.
    pub is_inexact: bool,
}

/// The edits among a call's arguments, in order.
pub fn of(arguments: Json<'_>) -> Vec<Edit<'_>> {
    let is_replacement = |name: &str| {
        name_words(name).first().is_some_and(|word| ["new", "replace", "replacement"].contains(&word.as_str()))
    };
    let mut edits = Vec::new();
    // One pass, since most calls have none.
    if arguments.strings().any(is_sought) {
        let mut pending = vec![arguments];
        while let Some(json) = pending.pop() {
            let texts = || json.members().filter(|(_, value)| value.escaped().is_some());
            let old = texts().map(|(_, value)| value).find(|value| is_sought(*value));
            let new = texts().find(|(name, _)| name.as_str().is_some_and(|name| is_replacement(&name)));
            edits.extend(old.zip(new).map(|(old, (_, new))| [old, new]));
            pending.extend(json.items().chain(json.members().map(|(_, value)| value)));
        }
    }
    edits.sort_by_key(|[old, _]| old.raw().as_ptr());
    edits
}

/// What `edits` would do to the secrets of `files`. `own` gives the secret that a placeholder stood for there.
pub fn try_on(files: &[Marked], edits: &[Edit<'_>], own: impl Fn(&str) -> Option<Arc<Held>>) -> Outcome {
    let edits: Vec<_> = edits.iter().map(|edit| edit.map(|text| Marked::restored(text, &own))).collect();
    let mut outcome = Outcome::default();
    for file in files {
        let lines: HashSet<_> = file.lines().map(|(line, _)| line).collect();
        // Some servers replace the first match, and others all.
        for matches in [1, usize::MAX] {
            match file.edited(&edits, matches, &mut outcome) {
                Some(edited) => {
                    let changed = edited.lines().filter(|(line, _)| !lines.contains(line));
                    outcome.changed.extend(changed.map(|(_, held)| held.clone()));
                }
                None => outcome.changed.extend(file.secrets.iter().map(|(_, held)| held.clone())),
            }
        }
    }
    outcome
}

impl Marked {
    fn restored(written: Json<'_>, own: impl Fn(&str) -> Option<Arc<Held>>) -> Self {
        let (text, mut marked, mut copied) = (written.as_str().unwrap_or_default(), Self::default(), 0);
        for span in placeholders(&text) {
            let Some(held) = own(&text[span.clone()]) else { continue };
            marked.text += &text[copied..span.start].replace("\r\n", "\n");
            let start = marked.text.len();
            marked.text += &held.spelling.replace("\r\n", "\n");
            marked.secrets.push((start..marked.text.len(), held));
            copied = span.end;
        }
        marked.text += &text[copied..].replace("\r\n", "\n");
        marked
    }

    /// `None` if there is no telling what the server would make of the edits.
    fn edited(&self, edits: &[[Self; 2]], matches: usize, outcome: &mut Outcome) -> Option<Self> {
        let (mut current, mut budget) = (self.clone(), MOST_BYTES);
        for (position, [old, new]) in edits.iter().enumerate() {
            let starts: Vec<_> = current.text.match_indices(&old.text).take(matches).map(|(at, _)| at).collect();
            budget = budget.checked_sub(current.text.len() + starts.len().checked_mul(new.text.len())?)?;
            // When all matches are replaced, an earlier edit may have taken this one's.
            if starts.is_empty() && matches == 1 {
                outcome.is_inexact = true;
                return (position + 1 == edits.len()).then_some(current);
            }
            let (mut next, mut copied) = (Self::default(), 0);
            for start in starts {
                outcome.changed.extend([start, start + old.text.len()].into_iter().filter_map(|at| current.cut_at(at)));
                next.append(&current, copied..start);
                next.append(new, 0..new.text.len());
                copied = start + old.text.len();
            }
            next.append(&current, copied..current.text.len());
            current = next;
        }
        Some(current)
    }

    fn cut_at(&self, at: usize) -> Option<Arc<Held>> {
        let (span, held) = self.secrets.get(self.secrets.partition_point(|(span, _)| span.end <= at))?;
        (span.start < at).then(|| held.clone())
    }

    /// Adds `part` of `other`, with the secrets that lie wholly in it.
    fn append(&mut self, other: &Self, part: Range<usize>) {
        let shift = |at: usize| at - part.start + self.text.len();
        let later = &other.secrets[other.secrets.partition_point(|(span, _)| span.start < part.start)..];
        let inside = later.iter().take_while(|(span, _)| span.end <= part.end);
        self.secrets.extend(inside.map(|(span, held)| (shift(span.start)..shift(span.end), held.clone())));
        self.text += &other.text[part];
    }

    /// Each secret with the line around it.
    fn lines(&self) -> impl Iterator<Item = (Line, &Arc<Held>)> {
        let (mut line, mut end) = (Line::ANY, 0);
        self.secrets.iter().map(move |(span, held)| {
            if span.end > end {
                let start = self.text[..span.start].rfind('\n').map_or(0, |at| at + 1);
                end = self.text[span.end..].find('\n').map_or(self.text.len(), |at| span.end + at);
                line = Line::new(&self.text[start..end]);
            }
            (line, held)
        })
    }
}
