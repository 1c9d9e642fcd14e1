//! Searches the files that a call would change, move or stage. It blocks, so it runs off the engine's thread.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolweir_inspect::secrets::{Quoting, SIGNED_LINK, Scanner, Secret, SecretFile};
use toolweir_paths::{GrantedPaths, find_trusted_git};
use toolweir_policy::decide::restore::{
    EditObstacle, FileSecrets, SearchGap, SearchScope, Staging, TextWithSecrets, WithheldSecret,
};
use toolweir_policy::tidied;

use super::git::Git;
use super::locate::{LocatedFile, ServerFiles};

/// An edit is tried on a file of up to this size. A longer one is searched in pieces of this size.
const SHORT_FILE_BYTES: usize = 1 << 20;

/// Each piece repeats this much of the one before, so that no secret is lost between them.
const OVERLAP_BYTES: usize = 32 << 10;

/// A search gives up after this much, which takes about a second. The user is then told that it did.
const MOST_BYTES: usize = 256 << 20;
const MOST_FILES: usize = 20_000;
const MOST_SECRETS: usize = 4096;

/// Installed packages are public, and their tests are full of sample keys. Git's objects are compressed.
const UNSEARCHED_FOLDERS: [&str; 3] = ["node_modules", "site-packages", ".git/objects"];

/// One search, and what it has found so far.
pub struct FileSearch<'a> {
    server: &'a str,
    scanner: &'a Scanner,
    grants: GrantedPaths,
    found: FileSecrets,
    bytes_read: usize,
    files_read: usize,
}

impl<'a> FileSearch<'a> {
    /// Returns `None` if the scope's path leads to nothing on this machine that may be searched.
    pub fn run(server: &'a str, files: &ServerFiles, scanner: &'a Scanner, scope: &SearchScope) -> Option<FileSecrets> {
        let (grants, mut located) = (files.grants(), files.locate(scope.path()));
        // A verdict on an edit tells the model whether its text is part of a secret. So trying one on a file that the
        // sandbox hides would let the model spell that file out. A move's verdict depends on no guess.
        located.retain(|file| matches!(scope, SearchScope::Moved(_)) || grants.contains_target_of(&file.local));
        let mut search = Self { server, scanner, grants, found: FileSecrets::default(), bytes_read: 0, files_read: 0 };
        for file in &located {
            match scope {
                SearchScope::Changed(_) => search.add_changed(file),
                SearchScope::Moved(_) => search.add_tree(file),
                SearchScope::Staged(staging) => search.add_staged(file, staging, &files.folders()),
            }
        }
        (!located.is_empty()).then_some(search.found)
    }

    fn add_changed(&mut self, file: &LocatedFile) {
        let Some(bytes) = read_short_file(&file.local) else {
            self.found.obstacle =
                Some(if file.local.is_dir() { EditObstacle::NotPlain } else { EditObstacle::LongFile });
            return self.add_tree(file);
        };
        let text = self.mark_secrets(file, String::from_utf8_lossy(&bytes).replace("\r\n", "\n"));
        self.found.secrets.extend(text.secrets.iter().map(|(_, secret)| secret.clone()));
        self.found.texts.push(text);
    }

    /// Adds a file, or the files of a folder.
    fn add_tree(&mut self, top: &LocatedFile) {
        let is_searched = |entry: &walkdir::DirEntry| {
            !entry.file_type().is_dir() || !UNSEARCHED_FOLDERS.iter().any(|name| entry.path().ends_with(name))
        };
        for entry in walkdir::WalkDir::new(&top.local).into_iter().filter_entry(is_searched) {
            match entry {
                _ if self.found.gap == Some(SearchGap::TooLarge) => break,
                Ok(entry) if entry.file_type().is_file() => {
                    let inner = entry.path().strip_prefix(&top.local).unwrap_or(entry.path());
                    self.add_file(&LocatedFile { named: tidied(&top.named.join(inner)), local: entry.into_path() });
                }
                Ok(_) => {}
                Err(error) => self.note_failure(&error.into()),
            }
        }
    }

    fn add_staged(&mut self, repository: &LocatedFile, staging: &Staging, server_folders: &[PathBuf]) {
        // A tool may take one file and no repository.
        if !repository.local.is_dir() {
            return self.add_tree(repository);
        }
        let git = find_trusted_git(server_folders).map(|program| Git::new(program, &repository.local));
        let Some((unstaged, git)) = git.and_then(|git| Some((git.unstaged_files(staging)?, git))) else {
            // Outside a repository the call fails by itself, with git's own explanation.
            let is_repository = repository.local.ancestors().any(|folder| folder.join(".git").exists());
            self.found.gap = self.found.gap.or(is_repository.then_some(SearchGap::GitFailed));
            return;
        };
        let inside = |path: &Path| LocatedFile {
            local: repository.local.join(path),
            named: tidied(&repository.named.join(path)),
        };
        // Git stages a link as a link, and does not look into another repository.
        let is_file = |file: &LocatedFile| file.local.symlink_metadata().is_ok_and(|facts| facts.is_file());
        for entry in unstaged {
            let (file, known) = (inside(&entry.path), self.found.secrets.len());
            // A repository's config or index can name any file on this machine.
            if is_file(&file) && self.grants.contains_target_of(&file.local) {
                self.add_file(&file);
            }
            if self.found.secrets.len() > known
                && let Some(staged) = entry.staged_id.and_then(|id| git.staged_content(&id))
            {
                let staged = self.mark_secrets(&file, String::from_utf8_lossy(&staged).replace("\r\n", "\n"));
                let old: HashSet<_> = staged.secrets.iter().map(|(_, secret)| &secret.spelling).collect();
                let mut new = self.found.secrets.split_off(known);
                new.retain(|secret| !old.contains(&secret.spelling));
                self.found.secrets.extend(new);
            }
        }
        // Some git libraries stage an ignored file when a call names it.
        let named = staging.pathspecs.iter().filter(|path| is_file(&inside(path.as_ref())));
        let pathspecs: Vec<_> = named.cloned().collect();
        if !staging.includes_ignored && !pathspecs.is_empty() {
            self.add_staged(
                repository,
                &Staging { pathspecs, includes_ignored: true, ..staging.clone() },
                server_folders,
            );
        }
    }

    fn add_file(&mut self, file: &LocatedFile) {
        self.files_read += 1;
        if let Err(error) = self.read_in_pieces(file) {
            self.note_failure(&error);
        }
    }

    fn read_in_pieces(&mut self, file: &LocatedFile) -> io::Result<()> {
        let (mut source, mut piece) = (open_plain_file(&file.local)?, Vec::new());
        loop {
            if self.bytes_read > MOST_BYTES || self.files_read > MOST_FILES || self.found.secrets.len() > MOST_SECRETS {
                self.found.gap = Some(SearchGap::TooLarge);
                return Ok(());
            }
            let length = source.by_ref().take(SHORT_FILE_BYTES as u64).read_to_end(&mut piece)?;
            self.bytes_read += length;
            let text = self.mark_secrets(file, String::from_utf8_lossy(&piece).replace("\r\n", "\n"));
            self.found.secrets.extend(text.secrets.into_iter().map(|(_, secret)| secret));
            // Searching all of a video, an archive or a program would only use up the limit.
            if length < SHORT_FILE_BYTES || !is_mostly_text(&piece) {
                return Ok(());
            }
            piece.drain(..piece.len() - OVERLAP_BYTES);
        }
    }

    /// A file that has gone meanwhile holds nothing.
    fn note_failure(&mut self, error: &io::Error) {
        if error.kind() != io::ErrorKind::NotFound {
            self.found.gap = self.found.gap.or(Some(SearchGap::Unreadable));
        }
    }

    fn mark_secrets(&self, file: &LocatedFile, text: String) -> TextWithSecrets {
        let secrets = find_secrets(self.scanner, &file.local, &text).into_iter().map(|found| {
            let secret = WithheldSecret {
                label: found.label(&text, ""),
                spelling: text[found.span.clone()].into(),
                quoting: Quoting::None,
                server: self.server.into(),
                file: Some(file.named.clone()),
                is_injected: false,
            };
            (found.span, Arc::new(secret))
        });
        TextWithSecrets { secrets: secrets.collect(), text }
    }
}

/// Whether it is text, or text and padding as in a database or a tar file.
fn is_mostly_text(bytes: &[u8]) -> bool {
    let is_plain = |byte: &&u8| matches!(byte, 0 | b'\t' | b'\n' | b'\r' | b' '..=b'~');
    !bytes.contains(&0) || bytes.iter().filter(is_plain).count() >= bytes.len() / 4 * 3
}

/// Returns what a read of `file` would withhold from its `text`.
pub fn find_secrets(scanner: &Scanner, file: &Path, text: &str) -> Vec<Secret> {
    let mut secrets = scanner.find_in_file(file.to_str().and_then(SecretFile::named).as_ref(), "", text);
    secrets.retain(|secret| secret.kind != SIGNED_LINK);
    secrets
}

/// Returns `None` for a file that is long, cannot be read, or is no plain file.
pub fn read_short_file(path: &Path) -> Option<Vec<u8>> {
    let (file, mut bytes) = (open_plain_file(path).ok()?, Vec::new());
    file.metadata().ok().filter(|facts| facts.len() <= SHORT_FILE_BYTES as u64)?;
    file.take(SHORT_FILE_BYTES as u64).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub fn open_plain_file(path: &Path) -> io::Result<File> {
    // Merely opening a device can have effects.
    if !path.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // A server could have put a pipe there meanwhile.
    File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed()).open(path)
}
