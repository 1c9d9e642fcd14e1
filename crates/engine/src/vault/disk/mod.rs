//! Looks into the local files that a call names, for secrets that the model has not read or has read only in part.

mod excerpt;
mod git;
mod locate;
mod locks;
mod search;

use std::path::Path;

use toolweir_inspect::hidden;
use toolweir_policy::servers::catalog::Server;

pub use excerpt::Excerpt;
pub use locate::ServerFiles;
pub use locks::EditLock;
pub use search::FileSearch;
use search::read_short_file;

/// Returns the runs of invisible characters that a read would remove from a file, or `None` if it cannot be read here.
pub fn hidden_text_in(server: &Server, path: &Path) -> Option<Vec<String>> {
    let files = ServerFiles::of(server).locate(path);
    let mut runs = Vec::new();
    for file in &files {
        // A binary file reaches the model in base64, from which nothing is removed.
        let text = String::from_utf8(read_short_file(&file.local)?).unwrap_or_default();
        runs.extend(hidden::smuggled(&text).into_iter().map(|run| text[run].to_owned()));
    }
    (!files.is_empty()).then_some(runs)
}

pub fn is_folder(server: &Server, path: &Path) -> bool {
    ServerFiles::of(server).locate(path).iter().any(|file| file.local.is_dir())
}
