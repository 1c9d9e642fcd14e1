//! Looks into the local files that a call names, for secrets that the model has not read or has read only in part.

mod git;
mod locate;
mod locks;
mod search;

use std::io::Read;
use std::path::Path;

use toolweir_inspect::hidden;
use toolweir_inspect::secrets::{PRIVATE_KEY, Scanner, SecretFile};
use toolweir_policy::servers::catalog::Server;

pub use locate::ServerFiles;
pub use locks::EditLock;
pub use search::FileSearch;
use search::{find_secrets, open_plain_file, read_short_file};

/// Returns the secrets of a file, and the lines of its private keys, that are in `part`. Cut off from the rest of the
/// file, nothing may mark them as secrets.
pub fn secrets_in_part(server: &Server, scanner: &Scanner, path: &Path, part: &str) -> Vec<String> {
    let mut values = Vec::new();
    for file in ServerFiles::of(server).locate(path) {
        let Some(bytes) = read_short_file(&file.local) else { continue };
        let text = String::from_utf8_lossy(&bytes);
        let secrets = find_secrets(scanner, &file.local, &text);
        // A part is usually the start or the end of its file.
        let (first, rest) = secrets.split_at(secrets.len().min(super::MOST_KNOWN_VALUES / 2));
        for secret in first.iter().chain(rest.iter().rev().take(first.len())) {
            let lines = text[secret.span.clone()].lines().map(str::trim);
            let lines = lines.filter(|line| secret.kind != PRIVATE_KEY || !line.contains(' '));
            values.extend(lines.filter(|line| part.contains(line)).map(String::from));
        }
    }
    values
}

/// Recognises a CSV or TSV file of any length that has a secret column.
pub fn table_with_secrets(server: &Server, path: &Path) -> Option<SecretFile> {
    ServerFiles::of(server).locate(path).iter().find_map(|file| {
        let mut start = Vec::new();
        open_plain_file(&file.local).ok()?.take(4096).read_to_end(&mut start).ok()?;
        SecretFile::starting_with(&start)
    })
}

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
