//! Tries a call's edits on the file, since an edit can expose a secret without naming it.

use std::collections::HashSet;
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
        let mut trial = Self::default();
        for &before in texts {
            let lines: HashSet<_> = before.secret_lines().map(|(line, _)| line).collect();
            let mut checked = String::new();
            // Some servers replace the first match, and others all. Usually that comes to the same.
            for matches in [1, usize::MAX] {
                match trial.apply(before, &edits, matches) {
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
    ) -> Result<TextWithSecrets, EditObstacle> {
        let (mut current, mut bytes) = (before.clone(), 0_usize);
        for (position, [old, new]) in edits.iter().enumerate() {
            let starts: Vec<_> = current.text.match_indices(&old.text).take(matches).map(|(at, _)| at).collect();
            bytes =
                bytes.saturating_add(starts.len().saturating_mul(new.text.len())).saturating_add(current.text.len());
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
                next.append(new, 0..new.text.len());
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

/// Whether each line of `sought` is somewhere in `text`, apart from its indentation.
fn has_lines_of(text: &str, sought: &str) -> bool {
    let lines: HashSet<_> = text.lines().map(str::trim).chain([""]).collect();
    sought.lines().all(|line| lines.contains(line.trim()))
}
