//! Tests that read the repository's own files. Each rule is also tried on a small sample that breaks it.

mod citations;
mod imports;
mod layers;
mod layout;
mod refusals;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::WalkDir;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).expect("this crate lies three levels down")
}

/// Lists the files under `folder` that are the project's own, and not built or installed.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    let is_own = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !["target", "node_modules", ".git"].iter().any(|name| entry.file_name() == *name)
    };
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_own).map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Makes a folder with these files, each a path and a text.
fn sample(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}
