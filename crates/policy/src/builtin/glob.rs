//! Whether a search for names can match inside a folder. Clients differ, so wildcards match hidden names and case is ignored.

use std::path::{Path, PathBuf};

use toolweir_wire::Json;
use wildmatch::WildMatch;

use super::Builtin;
use super::own_files::{named_paths, search_too_wide};
use super::search::{fixed_start, globs, joined};
use crate::{Paths, Refusal};

/// A pattern whose braces take more steps to expand counts as matching everything under its fixed start.
const EXPANSIONS: usize = 256;

const EVERYTHING: &str = "**";

/// Whether the search could match a name inside `place`. That is a real path, and `real` resolves a path from the folder where the client works.
pub(super) fn reaches(input: Json<'_>, place: &Path, real: impl Fn(&str) -> Option<PathBuf>) -> bool {
    let (folders, place) = (folders(input), names(place));
    globs(Builtin::Glob, input).flat_map(|glob| alternatives(glob.trim())).any(|glob| {
        let start = fixed_start(&glob);
        // If the pattern could lead out of its start, that is the root folder.
        let rest = glob.strip_prefix(&start).filter(|rest| !rest.contains("..") || start != "/").unwrap_or(EVERYTHING);
        folders.iter().any(|folder| {
            real(&joined(folder, &start)).map(|root| names(&root)).is_none_or(|root| {
                root.starts_with(&place)
                    || place.strip_prefix(&root[..]).is_some_and(|below| matches_inside(rest, below))
            })
        })
    })
}

/// Claude Code's `Glob` looks for a pattern without a folder at every depth, so that `*.db` finds `a/b/c.db`. It takes
/// the folder of an absolute pattern as the place to start. `held` are the names of the files in the state, and are
/// read only for such a search from above it.
pub fn check_at_any_depth(
    input: Json<'_>,
    folder: &Path,
    paths: &Paths,
    state: &Path,
    mut held: impl Iterator<Item = String>,
) -> Result<(), Refusal> {
    let Some(state) = paths.real(&state.to_string_lossy()) else { return Ok(()) };
    let (folders, mut wanted) = (folders(input), Vec::new());
    let is_above = |path: &str| paths.real_from(folder, path.trim()).is_some_and(|path| state.starts_with(path));
    for glob in globs(Builtin::Glob, input).flat_map(|glob| alternatives(glob.trim())) {
        match glob.rsplit_once('/') {
            None if folders.iter().any(|folder| is_above(folder)) => wanted.push(matcher(&glob)),
            Some((start, name)) if glob.starts_with(['/', '~']) && is_above(&format!("{start}/")) => {
                wanted.push(matcher(name))
            }
            _ => {}
        }
    }
    let is_found = !wanted.is_empty() && held.any(|name| wanted.iter().any(|glob| glob.matches(&name.to_lowercase())));
    if is_found { Err(search_too_wide()) } else { Ok(()) }
}

fn folders(input: Json<'_>) -> Vec<String> {
    let named: Vec<_> = named_paths(input).collect();
    if named.is_empty() { vec![".".into()] } else { named }
}

fn names(path: &Path) -> Vec<String> {
    path.iter().map(|name| name.to_string_lossy().to_lowercase()).collect()
}

/// The patterns that `glob` stands for, with each `{a,b}` expanded.
fn alternatives(glob: &str) -> Vec<String> {
    // To ripgrep, which some clients use, these select every name or every other one.
    if glob.is_empty() || glob.starts_with('!') {
        return vec![EVERYTHING.into()];
    }
    let (mut open, mut expanded) = (vec![glob.to_owned()], Vec::new());
    for _ in 0..EXPANSIONS {
        let Some(glob) = open.pop() else { return expanded };
        let innermost = glob.split_once('}').and_then(|(before, after)| Some((before.rsplit_once('{')?, after)));
        match innermost {
            // A range such as `{a..z}`.
            Some(((before, choices), after))
                if choices.contains("..") && !choices.contains([',', '/']) && choices != ".." =>
            {
                open.push(format!("{before}*{after}"));
            }
            Some(((before, choices), after)) if choices.split(',').count() <= EXPANSIONS => {
                open.extend(choices.split(',').map(|choice| format!("{before}{choice}{after}")));
            }
            Some(_) => break,
            None => expanded.push(glob),
        }
    }
    vec![fixed_start(glob) + EVERYTHING]
}

/// Whether `glob` can match the folders `below`, one after the other, and something in the last.
fn matches_inside(glob: &str, below: &[String]) -> bool {
    let mut parts = glob.split('/').filter(|part| !["", "."].contains(part));
    for name in below {
        match parts.next() {
            // A group that is still open goes on past the slash.
            Some(part) if part.contains(EVERYTHING) || part.matches('(').count() > part.matches(')').count() => {
                return true;
            }
            Some(part) if matcher(part).matches(name) => {}
            _ => return false,
        }
    }
    parts.next().is_some()
}

/// For names in lower case. From a class, a group such as `@(a|b)` or an escape on, the part counts as `*`.
fn matcher(part: &str) -> WildMatch {
    let plain = match part.split_once(['[', '(', '\\']) {
        Some((start, _)) => format!("{}*", start.trim_end_matches(['@', '!', '+', '?'])),
        None => part.into(),
    };
    WildMatch::new(&plain.to_lowercase())
}
