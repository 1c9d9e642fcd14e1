//! Finds the user's own programs that hooks and filters call, such as a scanner in `~/.local/bin`.
//!
//! A hook often does nothing when its program is missing. Only the programs that are named are shown, since the user's
//! other scripts may hold secrets.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use toolweir_paths::{GrantedPaths, is_installed, is_program};

use crate::program::invocation::find_program;
use crate::program::runtime::{Runtime, interpreter_line, is_system};
use crate::untrusted::read_untrusted;

const LONGEST_SCRIPT: u64 = 64 << 10;
/// Bounds the work that a repository's hooks can cause.
const MOST_WORDS: usize = 4096;
const MOST_HOOKS: usize = 64;

/// Who wrote a setting or a hook, which decides what it may open the sandbox for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    User,
    /// A server may have written it.
    Repository,
}

pub struct HookPrograms<'a> {
    home: &'a Path,
    search_path: &'a str,
    grants: &'a GrantedPaths,
    seen: BTreeSet<String>,
    pub paths: Vec<PathBuf>,
    /// The scripts that were read.
    pub scripts: Vec<PathBuf>,
}

impl<'a> HookPrograms<'a> {
    pub fn new(home: &'a Path, search_path: &'a str, grants: &'a GrantedPaths) -> Self {
        Self { home, search_path, grants, seen: BTreeSet::new(), paths: Vec::new(), scripts: Vec::new() }
    }

    /// Returns false if a hook is a link to a program that the server may not see, which git would pass over.
    pub fn add_hooks(&mut self, folder: &Path, author: Author) -> bool {
        let mut has_all = true;
        let files = walkdir::WalkDir::new(folder).max_depth(2).into_iter().flatten().map(walkdir::DirEntry::into_path);
        let hooks = files.filter(|path| path.extension().is_none_or(|ending| ending != "sample") && path.is_file());
        // Git runs only what is executable, so a link to anything else must not show that.
        let hooks = hooks.filter(|hook| !hook.is_symlink() || is_program(hook));
        for hook in hooks.take(MOST_HOOKS) {
            // A hook is often a link to a script that is kept elsewhere.
            match fs::canonicalize(&hook) {
                Ok(real) if hook.is_symlink() && (author == Author::User || is_installed(&real)) => {
                    self.add_program(&real, author)
                }
                Ok(real) => {
                    let is_needed = hook.is_symlink() && !self.grants.contains(&real);
                    if is_needed && interpreter_line(&real).is_some() {
                        self.paths.push(hook);
                    } else if is_needed {
                        has_all = false;
                    }
                    self.add_script(&real, author);
                }
                Err(_) => {}
            }
        }
        has_all
    }

    /// Whether it has looked up so many words that it passes over any further program.
    pub fn has_reached_limit(&self) -> bool {
        self.seen.len() >= MOST_WORDS
    }

    /// `text` is a command line or a script.
    pub fn add_named_in(&mut self, text: &str, author: Author) {
        let text = text.replace("${HOME}", "~").replace("$HOME", "~").replace("\"/", "/").replace("git ", "git-");
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let is_separator = |character: char| !character.is_alphanumeric() && !"-_./~+@".contains(character);
        for word in lines.flat_map(|line| line.split(is_separator)) {
            let is_candidate = word.starts_with(['/', '~']) || !(word.is_empty() || word.contains('/'));
            if !is_candidate || self.has_reached_limit() || !self.seen.insert(word.into()) {
                continue;
            }
            if let Ok(program) = find_program(word, self.search_path, Path::new("/"))
                && !is_system(&program)
                && (author == Author::User || is_installed(&program))
            {
                self.add_program(&program, author);
            }
        }
    }

    fn add_program(&mut self, program: &Path, author: Author) {
        let mut runtime = Runtime::default();
        if let Ok(real) = runtime.add_program(program, self.search_path, self.home) {
            if self.grants.may_have_changed(program) {
                runtime.keep_only_tools();
            }
            self.paths.append(&mut runtime.paths);
            if let Ok(real) = fs::canonicalize(real) {
                self.add_script(&real, author);
            }
        }
    }

    fn add_script(&mut self, script: &Path, author: Author) {
        if self.scripts.iter().any(|known| known == script) {
            return;
        }
        self.scripts.push(script.into());
        if let Some(text) = read_untrusted(script, LONGEST_SCRIPT).and_then(|bytes| String::from_utf8(bytes).ok()) {
            self.add_named_in(text.strip_prefix("#!").unwrap_or(&text), author);
        }
    }
}
