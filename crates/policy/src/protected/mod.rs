//! Places that a broad grant does not cover: credentials, and files that run code outside the sandbox.
//!
//! A place is known by its name, so it is protected at any depth and whenever it appears. A grant of a place's own name
//! opens it, unless it is [`Protection::Closed`].

pub mod git_config;

mod arguments;
mod lists;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub(crate) use arguments::named_in;
pub use lists::*;

/// A file, or a folder with all that is in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProtectedPlace {
    pub path: PathBuf,
    pub kind: Protection,
}

/// How a place is guarded, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protection {
    /// It runs outside the sandbox. A server may read it, and a change needs the user's yes.
    Code,
    /// The same, and a server may not read it while it holds a secret.
    Settings,
    /// A server may not read or change it.
    Credential,
    /// The same, whatever is granted.
    Closed,
}

/// The places that are protected in any folder.
pub const IN_ANY_FOLDER: [(&[&str], Protection); 3] = [
    (PROJECT_CODE, Protection::Code),
    (PROJECT_SETTINGS, Protection::Settings),
    (PROJECT_CREDENTIALS, Protection::Credential),
];

/// Folders of installed packages. Their authors often leave editor settings in them, which nothing runs.
const PACKAGE_FOLDERS: [&str; 2] = ["node_modules", "site-packages"];

/// Endings that mark a file as one to read, not as a draft or a backup of the real one.
const SAMPLE_ENDINGS: [&str; 6] = [".example", ".sample", ".template", ".dist", ".md", ".txt"];

impl ProtectedPlace {
    /// The places in `home`, on the system, and wherever a variable has moved them.
    pub fn fixed(home: &Path, variable: impl Fn(&str) -> Option<OsString>) -> Vec<Self> {
        let in_home =
            [(HOME_CODE, Protection::Code), (CREDENTIALS, Protection::Credential), (NEVER, Protection::Closed)];
        let in_home = || in_home.iter().flat_map(|(names, kind)| names.iter().map(|name| (*name, *kind)));
        let mut places: Vec<_> = in_home().map(|(name, kind)| Self { path: home.join(name), kind }).collect();
        places.extend(SYSTEM_CREDENTIALS.iter().map(|path| Self { path: path.into(), kind: Protection::Credential }));
        for (name, stands_for, start) in MOVED_BY {
            let Some(value) = variable(name) else { continue };
            for moved in std::env::split_paths(&value).filter(|moved| moved.is_absolute()) {
                let moved_places = in_home().filter(|(name, _)| name.starts_with(start)).filter_map(|(name, kind)| {
                    let path = moved.components().chain(Path::new(name).strip_prefix(stands_for).ok()?.components());
                    Some(Self { path: path.collect(), kind })
                });
                // Programs are told to read no such file by naming the null device.
                places
                    .extend(moved_places.filter(|place| !home.starts_with(&place.path) && place.path != *"/dev/null"));
            }
        }
        places
    }

    /// The places that `path` lies in, by its names alone.
    pub fn around(path: &Path) -> Vec<Self> {
        let mut places = Vec::new();
        // This runs for each file that a server opens, and most paths have no name that starts like a protected one.
        let names = || path.as_os_str().as_encoded_bytes().split(|byte| *byte == b'/');
        if !names().any(could_begin_place) {
            return places;
        }
        for entry in path.ancestors() {
            let Some((folder, name)) = entry.parent().zip(entry.file_name()) else { continue };
            if let Some(place) = has_git_folder_name(folder).then(|| Self::in_git_folder(folder, name, path)).flatten()
            {
                places.push(place);
                continue;
            } else if !entry.iter().rev().take(3).any(|name| could_begin_place(name.as_encoded_bytes())) {
                continue;
            }
            for (names, kind) in IN_ANY_FOLDER {
                let found = names.iter().filter_map(|known| {
                    let (above, last) = known.rsplit_once('/').unwrap_or(("", known));
                    let is_it = is_named(name.as_encoded_bytes(), last.as_bytes(), entry == path);
                    (is_it && ends_with(folder, above)).then(|| Self { path: folder.join(last), kind })
                });
                // Of `hooks` and `hooks.json`, the longer is the file's own name.
                places
                    .extend(found.max_by_key(|place| place.path.as_os_str().len()).filter(|_| !is_in_packages(folder)));
            }
        }
        places
    }

    /// The place that the entry `name` on the way to `path` is, if `folder` is a repository's own folder.
    pub fn in_git_folder(folder: &Path, name: &OsStr, path: &Path) -> Option<Self> {
        Self::in_stand_in(".git", folder, name, path)
    }

    /// The place that the entry `name` on the way to `path` is, if `folder` stands in for one called `usual`.
    pub fn in_stand_in(usual: &str, folder: &Path, name: &OsStr, path: &Path) -> Option<Self> {
        let is_last = path.parent() == Some(folder);
        let (known, kind) = names_in(usual)
            .filter(|(known, _)| is_named(name.as_encoded_bytes(), known.as_bytes(), is_last))
            .max_by_key(|(known, _)| known.len())?;
        Some(Self { path: folder.join(known), kind })
    }

    /// Whether `path` lies in this place, or is a draft or a backup of it.
    pub fn holds(&self, path: &Path) -> bool {
        let (place, path) = (self.path.as_os_str().as_encoded_bytes(), path.as_os_str().as_encoded_bytes());
        let (folder, name) = place.split_at(place.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1));
        let Some((start, rest)) = path.split_at_checked(folder.len()) else { return false };
        let entry = rest.split(|byte| *byte == b'/').next().unwrap_or_default();
        start.eq_ignore_ascii_case(folder) && is_named(entry, name, entry.len() == rest.len())
    }
}

/// The protected entries of a folder that is called `folder`, such as `tasks.json` for `.vscode`.
pub fn names_in(folder: &str) -> impl Iterator<Item = (&'static str, Protection)> {
    all_names().filter_map(move |(name, kind)| Some((name.strip_prefix(folder)?.strip_prefix('/')?, kind)))
}

/// The paths below `folder` that are protected because of what `folder` is called.
pub fn names_below(folder: &Path) -> Vec<&'static str> {
    let is_git_folder = has_repository_name(folder);
    let splits =
        all_names().flat_map(|(name, _)| name.match_indices('/').map(move |(at, _)| (&name[..at], &name[at + 1..])));
    splits
        .filter(|(above, _)| if *above == ".git" { is_git_folder } else { ends_with(folder, above) })
        .map(|(_, below)| below)
        .collect()
}

pub fn all_names() -> impl Iterator<Item = (&'static str, Protection)> {
    IN_ANY_FOLDER.into_iter().flat_map(|(names, kind)| names.iter().map(move |name| (*name, kind)))
}

/// A repository's own folder by its name, or the folder of a submodule or a worktree inside one.
pub fn has_git_folder_name(folder: &Path) -> bool {
    // A branch may be called anything.
    let mut above = folder.ancestors().take_while(|above| !ends_with(above, "refs") && !ends_with(above, "logs"));
    let holds_git_folders = |above: &Path| ends_with(above, "modules") || ends_with(above, "worktrees");
    has_repository_name(folder)
        || above
            .any(|above| above != folder && holds_git_folders(above) && above.parent().is_some_and(has_repository_name))
}

/// `.git`, or a bare repository such as `shop.git`.
pub fn has_repository_name(folder: &Path) -> bool {
    let name = folder.as_os_str().as_encoded_bytes();
    name[name.len().saturating_sub(4)..].eq_ignore_ascii_case(b".git")
}

pub fn is_in_packages(path: &Path) -> bool {
    path.iter().any(|name| PACKAGE_FOLDERS.iter().any(|folder| name == *folder))
}

/// File systems that ignore case are common, and macOS has one by default.
pub fn ends_with(path: &Path, names: &str) -> bool {
    let mut own = path.iter().rev();
    names.rsplit_terminator('/').all(|name| own.next().is_some_and(|own| own.eq_ignore_ascii_case(name)))
}

/// Whether `name` is `known`, or what programs call its draft or backup: `config.lock`, `.tasks.json.swp`, `.aws.old`.
///
/// Whoever can write a draft can write the file, once its owner has renamed the draft. A folder counts only if it is a
/// hidden one, since `codex.dev` may well be a project beside `codex`.
fn is_named(name: &[u8], known: &[u8], is_last: bool) -> bool {
    if name.eq_ignore_ascii_case(known) {
        return true;
    }
    let dots = known.len() - bare(known).len();
    let Some((stem, ending)) = bare(name).split_at_checked(known.len() - dots) else { return false };
    let is_sample = || SAMPLE_ENDINGS.iter().any(|sample| ending.ends_with(sample.as_bytes()));
    stem.eq_ignore_ascii_case(bare(known))
        && name.len() - bare(name).len() >= dots
        && (is_last || dots > 0)
        && matches!(ending.first(), Some(b'.' | b'~' | b'#'))
        && !is_sample()
}

fn could_begin_place(name: &[u8]) -> bool {
    static UNHIDDEN: LazyLock<Vec<&str>> =
        LazyLock::new(|| all_names().map(|(name, _)| name).filter(|name| !name.starts_with('.')).collect());
    let starts_with =
        |known: &&str| name.get(..known.len()).is_some_and(|start| start.eq_ignore_ascii_case(known.as_bytes()));
    bare(name).len() < name.len()
        || name[name.len().saturating_sub(4)..].eq_ignore_ascii_case(b".git")
        || UNHIDDEN.iter().any(starts_with)
}

/// Without the dots that hide it, or the `#` of an editor's draft.
fn bare(name: &[u8]) -> &[u8] {
    &name[name.iter().take_while(|byte| b".#".contains(byte)).count()..]
}
