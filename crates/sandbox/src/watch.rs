//! Notices changes to the places that run code outside the sandbox and could not be masked.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use toolweir_wire::Digest;

#[derive(Debug, Default)]
pub struct Watch(Vec<(PathBuf, Option<Digest>)>);

impl Watch {
    pub(crate) fn new(paths: &[PathBuf]) -> Self {
        Self(paths.iter().map(|path| (path.clone(), state(path))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The places that have appeared or changed since the last call. One that has gone can run nothing.
    pub fn changes(&mut self) -> Vec<PathBuf> {
        let changed = |(path, known): &mut (PathBuf, Option<Digest>)| {
            let now = state(path);
            (std::mem::replace(known, now) != now && now.is_some()).then(|| path.clone())
        };
        self.0.iter_mut().filter_map(changed).collect()
    }
}

fn state(path: &Path) -> Option<Digest> {
    fs::symlink_metadata(path).ok()?;
    if let Some(config) = path.ends_with(".git/config").then(|| read_foreign(path, 1 << 20)).flatten() {
        // git rewrites it for every new branch, and those lines run nothing.
        let text = String::from_utf8_lossy(&config);
        let is_routine = |line: &&str| {
            (line.starts_with("[branch \"") && line.matches(']').count() == 1 && line.ends_with(']'))
                || ["remote = origin", "merge = refs/", "vscode-merge-base ="]
                    .iter()
                    .any(|start| line.starts_with(start))
        };
        return Some(Digest::of(
            &text.lines().map(str::trim).filter(|line| !is_routine(line)).map(str::as_bytes).collect::<Vec<_>>(),
        ));
    }
    let files = walkdir::WalkDir::new(path).follow_root_links(false).max_depth(1).into_iter().flatten().take(256);
    let marks: BTreeSet<_> = files
        .filter_map(|entry| {
            entry
                .metadata()
                .ok()
                .filter(|file| !file.is_dir())
                .map(|file| (entry.into_path(), file.ino(), file.ctime(), file.ctime_nsec()))
        })
        .collect();
    (!marks.is_empty()).then(|| Digest::of(&[format!("{marks:?}").as_bytes()]))
}

/// A file that a server can write. In its place there may be a pipe that never opens, or a file without end.
pub(crate) fn read_foreign(path: &Path, most_bytes: u64) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let (file, mut bytes) = (fs::File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?), Vec::new());
    file.metadata().ok().filter(|file| file.is_file() && file.len() <= most_bytes)?;
    file.take(most_bytes).read_to_end(&mut bytes).ok().map(|_| bytes)
}
