//! Looks into the local files that a call names, for what the model has not read or has read only in part.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolweir_inspect::hidden;
use toolweir_inspect::secrets::{PRIVATE_KEY, Quoting, SIGNED_LINK, Scanner};
use toolweir_policy::decide::restore::{Held, Marked};
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::tidied;
use toolweir_sandbox::granted_paths;

/// Files with secrets are small, and a call must not wait long.
const LONGEST_FILE: u64 = 1 << 20;
const FOLDER_BYTES: usize = 16 << 20;
const FOLDER_ENTRIES: usize = 2000;

/// The secrets in a file, or in the first files of a folder.
pub fn secrets_under(server: &Server, scanner: &Scanner, path: &Path) -> Vec<Arc<Held>> {
    let is_own = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !["node_modules", ".git"].iter().any(|name| entry.file_name() == *name)
    };
    let entries =
        locate(server, path).into_iter().flat_map(|path| walkdir::WalkDir::new(path).into_iter().filter_entry(is_own));
    let (mut secrets, mut bytes) = (Vec::new(), 0);
    for entry in entries.take(FOLDER_ENTRIES).flatten().filter(|entry| entry.file_type().is_file()) {
        let file = marked(server, scanner, entry.path(), text_of(entry.path()).unwrap_or_default());
        secrets.extend(file.secrets.into_iter().map(|(_, held)| held));
        bytes += file.text.len();
        if bytes > FOLDER_BYTES {
            break;
        }
    }
    secrets
}

/// Each file that a server could mean by `path`, if it holds a secret.
pub fn files_with_secrets(server: &Server, scanner: &Scanner, path: &Path) -> Vec<Marked> {
    let read = |file: PathBuf| Some(marked(server, scanner, &file, text_of(&file)?.replace("\r\n", "\n")));
    locate(server, path).into_iter().filter_map(read).filter(|file| !file.secrets.is_empty()).collect()
}

fn marked(server: &Server, scanner: &Scanner, path: &Path, text: String) -> Marked {
    let secrets = scanner.find(&text).into_iter().filter(|secret| secret.kind != SIGNED_LINK).map(|secret| {
        let held = Held {
            label: secret.label(&text, ""),
            spelling: text[secret.span.clone()].into(),
            quoting: Quoting::None,
            server: server.name.clone(),
            file: Some(path.into()),
            is_injected: false,
        };
        (secret.span, Arc::new(held))
    });
    Marked { secrets: secrets.collect(), text }
}

/// The secrets of a file, and the lines of its private keys, that are in `part`. Cut off from the rest of the file,
/// nothing may mark them as secrets.
pub fn secrets_in_part(server: &Server, scanner: &Scanner, path: &Path, part: &str) -> Vec<String> {
    let mut values = Vec::new();
    for text in locate(server, path).iter().filter_map(|path| text_of(path)) {
        for secret in scanner.find(&text).into_iter().filter(|secret| secret.kind != SIGNED_LINK).take(super::SEARCHED)
        {
            let lines = text[secret.span]
                .lines()
                .map(str::trim)
                .filter(|line| secret.kind != PRIVATE_KEY || !line.contains(' '));
            values.extend(lines.filter(|line| part.contains(line)).map(String::from));
        }
    }
    values
}

/// Whether the file can be read, and has no characters that would be removed from it.
pub fn is_clean(server: &Server, path: &Path) -> bool {
    let files = locate(server, path);
    !files.is_empty() && files.iter().all(|file| text_of(file).is_some_and(|text| hidden::smuggled(&text).is_empty()))
}

pub fn is_folder(server: &Server, path: &Path) -> bool {
    locate(server, path).iter().any(|path| path.is_dir())
}

/// What a server could mean by `path`. The working directory stands for the client's folders.
fn locate(server: &Server, path: &Path) -> Vec<PathBuf> {
    let path = path.to_str().and_then(|text| text.strip_prefix("file://")).map_or(path, Path::new);
    let mut places = match std::env::current_dir() {
        _ if server.settings.url.is_some() => Vec::new(),
        Ok(folder) if path.is_relative() => {
            let grants = granted_paths(&server.settings, std::slice::from_ref(&folder)).unwrap_or_default();
            grants.iter().map(|base| base.join(path)).collect()
        }
        _ => vec![path.into()],
    };
    // Many servers drop `x/..` and a final slash before they look at the disk.
    places = places.into_iter().flat_map(|place| [tidied(&place), place]).filter(|place| place.exists()).collect();
    places.dedup();
    places
}

fn text_of(path: &Path) -> Option<String> {
    let is_small_file = |facts: std::fs::Metadata| facts.is_file() && facts.len() <= LONGEST_FILE;
    path.metadata().is_ok_and(is_small_file).then_some(())?;
    // A server could have put a pipe there meanwhile.
    let file =
        File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed()).open(path).ok()?;
    let mut bytes = Vec::new();
    file.take(LONGEST_FILE).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}
