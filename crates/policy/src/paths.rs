//! Which strings are paths, and where each one leads.

use std::borrow::Cow;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use toolweir_inspect::definition::name_words;
use toolweir_wire::Json;

const PATH_WORDS: [&str; 14] = [
    "path",
    "paths",
    "file",
    "files",
    "filename",
    "filepath",
    "dir",
    "directory",
    "folder",
    "source",
    "destination",
    "dest",
    "target",
    "output",
];

/// Twice what the kernel takes.
const LONGEST: usize = 8192;

/// How the file system is asked where a path leads, since this crate asks nothing itself.
#[derive(Debug, Clone)]
pub struct Paths {
    /// What a leading `~` stands for.
    pub home: Arc<Path>,
    /// Follows every symbolic link, also where the path's end does not exist yet.
    pub resolve: fn(&Path) -> io::Result<PathBuf>,
}

impl Paths {
    /// Where `path` leads, if every server would agree on that. Each has its own base for a relative path.
    pub fn real(&self, path: &str) -> Option<PathBuf> {
        let [first, second] = self.readings(path);
        first.filter(|first| second.as_ref() == Some(first))
    }

    /// Like `real`, for a program that works in `folder`.
    pub fn real_from(&self, folder: &Path, path: &str) -> Option<PathBuf> {
        if path == "~" || path.starts_with("~/") {
            self.real(path)
        } else {
            self.real(&folder.join(path).to_string_lossy())
        }
    }

    /// The kernel takes `..` after following a link; Node and Python's libraries take it before.
    pub(crate) fn readings(&self, path: &str) -> [Option<PathBuf>; 2] {
        let path = match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => self.home.join(rest.trim_start_matches('/')),
            _ if path.starts_with('/') && !path.contains('\0') => path.into(),
            _ => return [None, None],
        };
        let tidied = tidied(&path);
        let before = (self.resolve)(&tidied).ok();
        [if tidied == path { before.clone() } else { (self.resolve)(&path).ok() }, before]
    }
}

/// Without `.` and `..`, by the text alone.
pub fn tidied(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            tidied.pop();
        } else {
            tidied.push(component);
        }
    }
    tidied
}

/// The strings in `arguments` that a server would take for paths: by their keys, and if `by_shape` also by how they start.
pub fn path_arguments(arguments: Json<'_>, by_shape: bool) -> Vec<String> {
    paths_as_written(arguments, by_shape).iter().map(|text| without_scheme(text).into()).collect()
}

/// Like `path_arguments`, with a `file://` address left as it is. Some servers take that for a relative path.
pub fn paths_as_written(arguments: Json<'_>, by_shape: bool) -> Vec<String> {
    fn collect(json: Json<'_>, is_path_key: bool, by_shape: bool, found: &mut Vec<String>) {
        for item in json.items() {
            collect(item, is_path_key, by_shape, found);
        }
        for (key, value) in json.members() {
            collect(value, is_path_name(&key.as_str().unwrap_or_default()), by_shape, found);
        }
        let Some(written) = json.as_str() else { return };
        let text = without_scheme(&written);
        let has_shape = by_shape && (text.starts_with('/') || text.starts_with("~/"));
        if (is_path_key || has_shape) && !is_content(&text, is_path_key) {
            found.push(written.into());
        }
    }
    let mut found = Vec::new();
    collect(arguments, false, by_shape, &mut found);
    found
}

fn without_scheme(text: &str) -> Cow<'_, str> {
    text.strip_prefix("file://")
        .map_or(text.into(), |path| percent_encoding::percent_decode_str(path).decode_utf8_lossy())
}

/// Whether an argument's name says that it holds a path.
pub(crate) fn is_path_name(name: &str) -> bool {
    name_words(name).last().is_some_and(|word| PATH_WORDS.contains(&word.as_str()))
}

/// A long text or one of several lines is no path, unless `..` takes that part away again. Where a key says that it
/// is one, the file's own name may have a line break.
fn is_content(text: &str, is_path_key: bool) -> bool {
    let path = tidied(Path::new(text));
    let one_line = path.parent().filter(|_| is_path_key).unwrap_or(&path);
    path.as_os_str().len() > LONGEST || one_line.as_os_str().as_encoded_bytes().contains(&b'\n')
}
