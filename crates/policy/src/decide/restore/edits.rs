//! Tries a call's edits on the file, since an edit can expose a secret without naming it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use toolweir_inspect::secrets::SecretFile;

use super::intent::Edit;
use super::risk::{Harm, Risk};
use super::text::TextWithSecrets;
use super::withheld::{EditObstacle, WithheldSecret};

/// How much text one call's edits may have searched and copied. Beyond that, they count as not tried.
const MOST_BYTES: usize = 64 << 20;

/// What edits would do to the secrets of a file.
#[derive(Default)]
pub struct Trial {
    pub risks: Vec<Risk>,
    /// A text is not in the file as it was written. A server may still find its lines, whatever their indentation.
    pub is_inexact: bool,
}

impl Trial {
    /// Tries `edits` on each of `texts`. `own_secret` gives the secret that a placeholder stood for in this file.
    pub fn run(
        texts: &[&TextWithSecrets],
        file: Option<&SecretFile>,
        edits: &[Edit<'_>],
        own_secret: impl Fn(&str) -> Option<Arc<WithheldSecret>>,
    ) -> Self {
        let restore = |text| TextWithSecrets::restore(text, &own_secret);
        let edits: Vec<_> = edits.iter().map(|edit| edit.map(restore)).collect();
        let has_pattern = edits.iter().any(|[_, new]| ["$&", "$`", "$'"].iter().any(|sign| new.text.contains(sign)));
        let ways = [(1, false), (usize::MAX, false), (1, true), (usize::MAX, true)];
        let mut trial = Self::default();
        for &before in texts {
            let lines: HashSet<_> = before.secret_lines().map(|(line, _)| line).collect();
            let mut checked = String::new();
            // Some servers replace the first match and others all, and some expand patterns. Usually that comes to the same.
            for (matches, expands) in ways.into_iter().filter(|(_, expands)| has_pattern || !expands) {
                match trial.apply(before, &edits, matches, expands) {
                    Ok(after) if after.text == checked => {}
                    Ok(after) => {
                        let changed = after.secret_lines().filter(|(line, _)| !lines.contains(line));
                        let changed: Vec<_> = changed.map(|(_, secret)| secret.clone()).collect();
                        if changed.is_empty() {
                            trial.add(after.exposed_since(before, file), Harm::LosesMark);
                        }
                        trial.add(changed, Harm::ChangesLine);
                        checked = after.text;
                    }
                    Err(obstacle) => {
                        trial.add(before.secrets.iter().map(|(_, secret)| secret.clone()), Harm::Untried(obstacle));
                    }
                }
            }
        }
        trial
    }

    /// Returns the text after the edits, and notes each secret that one of them would cut.
    fn apply(
        &mut self,
        before: &TextWithSecrets,
        edits: &[[TextWithSecrets; 2]],
        matches: usize,
        expands: bool,
    ) -> Result<TextWithSecrets, EditObstacle> {
        let (mut current, mut bytes) = (before.clone(), 0_usize);
        for (position, [old, new]) in edits.iter().enumerate() {
            let starts: Vec<_> = current.text.match_indices(&old.text).take(matches).map(|(at, _)| at).collect();
            let patterns = if expands { new.text.matches('$').count() } else { 0 };
            let inserted = patterns.saturating_mul(current.text.len()).saturating_add(new.text.len());
            bytes = bytes.saturating_add(starts.len().saturating_mul(inserted)).saturating_add(current.text.len());
            if bytes > MOST_BYTES {
                return Err(EditObstacle::LongFile);
            }
            // When all matches are replaced, an earlier edit may have taken this one's.
            if starts.is_empty() && matches == 1 {
                self.is_inexact = true;
                if position + 1 < edits.len() {
                    return Err(EditObstacle::LooseMatch);
                }
                // A loose match replaces whole lines, so it cuts no secret. But it may remove what marks one.
                if has_lines_of(&current.text, &old.text) {
                    self.add(current.secrets_known_by_other_lines().cloned(), Harm::Untried(EditObstacle::LooseMatch));
                }
                return Ok(current);
            }
            let (mut next, mut copied) = (TextWithSecrets::default(), 0);
            for start in starts {
                let end = start + old.text.len();
                self.add([start, end].into_iter().filter_map(|at| current.secret_across(at)), Harm::ChangesLine);
                next.append(&current, copied..start);
                if expands {
                    append_expanded(&mut next, new, &current, start..end);
                } else {
                    next.append(new, 0..new.text.len());
                }
                copied = end;
            }
            next.append(&current, copied..current.text.len());
            current = next;
        }
        Ok(current)
    }

    fn add(&mut self, secrets: impl IntoIterator<Item = Arc<WithheldSecret>>, harm: Harm) {
        self.risks.extend(Risk::to_each(secrets, harm));
    }
}

/// Adds `new` to `next` as JavaScript's `replace` does, even for a plain text. It reads `$&` as the `matched` part of
/// `file`, and `` $` `` and `$'` as all before and after that. So an edit can copy a secret that it does not name.
fn append_expanded(next: &mut TextWithSecrets, new: &TextWithSecrets, file: &TextWithSecrets, matched: Range<usize>) {
    let mut copied = 0;
    for (at, _) in new.text.match_indices('$') {
        let (source, part) = match new.text.as_bytes().get(at + 1) {
            _ if at < copied || new.secret_across(at + 1).is_some() => continue,
            Some(b'$') => (new, at..at + 1),
            Some(b'&') => (file, matched.clone()),
            Some(b'`') => (file, 0..matched.start),
            Some(b'\'') => (file, matched.end..file.text.len()),
            _ => continue,
        };
        next.append(new, copied..at);
        next.append(source, part);
        copied = at + 2;
    }
    next.append(new, copied..new.text.len());
}

/// Whether each line of `sought` is somewhere in `text`, apart from its indentation.
fn has_lines_of(text: &str, sought: &str) -> bool {
    let lines: HashSet<_> = text.lines().map(str::trim).chain([""]).collect();
    sought.lines().all(|line| lines.contains(line.trim()))
}
