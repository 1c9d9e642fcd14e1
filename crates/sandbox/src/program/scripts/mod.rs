//! Finds the user's own scripts behind a wrapper, such as `env`, `sh -c`, `npx tsx`, `uv run`, `python -m` or `npm
//! start`.
//!
//! No list of wrappers could be whole, so every word of the command line that names a script counts as one. The known
//! wrappers only add the files that a line does not spell out.

mod manifests;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

use toolweir_paths::{GrantedPaths, absolute, command_directory, expand, is_installed};
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::container::Container;
use toolweir_policy::config::package::PackageRequest;
use toolweir_wire::Digest;

use crate::error::LaunchError;
use crate::program::invocation::{Invocation, digest_of_file, find_program};
use crate::program::managers;
use crate::program::runtime::{
    Runtime, SHELLS, interpreter_line, is_interpreter, is_shell_script, is_source, is_system, name_of,
};
use crate::untrusted::read_untrusted;

/// The scripts' key in the lock's `program` table. With a binary among the files, the platform follows it.
const KEY: &str = "scripts";

/// Programs that run the rest of their line, and are no part of a server.
const WRAPPERS: [&str; 22] = [
    "env",
    "exec",
    "nice",
    "nohup",
    "stdbuf",
    "time",
    "timeout",
    "setsid",
    "uv",
    "uvx",
    "poetry",
    "pdm",
    "pipenv",
    "npx",
    "npm",
    "pnpm",
    "yarn",
    "bunx",
    "tsx",
    "ts-node",
    "dotenv",
    "cross-env",
];
/// The options with which a wrapper changes its folder.
const FOLDER_OPTIONS: [&str; 7] = ["cd", "-C", "--chdir", "--directory", "--prefix", "--cwd", "--dir"];
/// The endings of scripts that are compiled first, or whose interpreter is seldom named.
const COMPILED_ENDINGS: [&str; 8] = ["tsx", "jsx", "cts", "go", "php", "pl", "dll", "java"];
const DEEPEST: usize = 6;
const LONGEST_WRAPPER: u64 = 64 << 10;

/// The code that a server's command line leads to, beyond the program that it starts with.
#[derive(Debug, Default)]
pub struct Scripts {
    is_unpinned: bool,
    pub files: Vec<PathBuf>,
    /// The commands that manifests gave, since a change to one changes what runs.
    commands: Vec<String>,
    /// The wrappers and interpreters on the way to the files.
    runners: Vec<PathBuf>,
    /// The folders in which Python looks for a module.
    searched: Vec<PathBuf>,
    /// The version managers that are named on the way.
    managers: BTreeSet<String>,
    /// Whether a shell line has `~` or `$HOME`.
    names_home: bool,
    /// Each time that a file, a runner or a folder was named, with the scripts and manifests that led there.
    mentions: Vec<(PathBuf, Vec<PathBuf>)>,
}

impl Scripts {
    pub fn of(settings: &ServerConfig) -> Self {
        let is_package = PackageRequest::read(settings).is_some_and(|request| request.is_ok());
        let (Some(command), Ok(cwd)) = (&settings.command, command_directory(settings)) else { return Self::default() };
        if Container::read(settings).is_some() || (is_package && settings.has_built_in_profile()) {
            return Self::default();
        }
        let own = settings.env.iter().filter_map(|(name, value)| Some((name.clone(), expand(value).ok()?)));
        let env = env::var("PATH").map(|path| ("PATH".into(), path)).into_iter().chain(own).collect();
        let filled =
            |word: &String| crate::program::invocation::expand_without_secrets(word, settings).unwrap_or_default();
        let words: Vec<_> = [command].into_iter().chain(&settings.args).map(filled).collect();
        let mut search = ScriptSearch {
            scripts: Self::default(),
            line: LineState { cwd, env, project: None, python: None },
            beside: None,
            reading: Vec::new(),
            is_package,
        };
        search.read_command(&words, 0);
        search.scripts
    }

    /// The lock's key and digest for them. They name no path, so that a checkout may lie anywhere.
    pub fn pin(&self) -> Result<Option<(String, Digest)>, LaunchError> {
        if self.files.is_empty() {
            return Ok(None);
        }
        let digests = self.files.iter().map(|file| digest_of_file(file)).collect::<Result<Vec<_>, _>>()?;
        let parts = digests.iter().map(|digest| &digest.0[..]).chain(self.commands.iter().map(String::as_bytes));
        let has_binary = self.files.iter().any(|file| file.extension().is_none() && interpreter_line(file).is_none());
        let key = if has_binary { format!("{KEY}-{}-{}", env::consts::OS, env::consts::ARCH) } else { KEY.into() };
        Ok(Some((key, Digest::of(&parts.collect::<Vec<_>>()))))
    }

    /// Lets the server read them and what runs them, as it could without a wrapper. What it is granted stays as it is.
    pub(crate) fn add_to(&self, invocation: &mut Invocation, grants: &GrantedPaths, home: &Path) {
        let search_path = invocation.env.get("PATH").map_or("", String::as_str);
        let is_granted = |path: &Path| grants.contains_target_of(path);
        let own = &mut invocation.runtime;
        // A server whose code is no script has no pinned scripts, and may still stand behind a version manager.
        let line = invocation.args.iter().flat_map(|arg| arg.split([' ', '/', ';', '"', '\'']));
        let words = line.chain(name_of(&invocation.program)).filter(|word| managers::is_manager(word));
        for manager in words.chain(self.managers.iter().map(String::as_str)).collect::<BTreeSet<_>>() {
            managers::add_to(own, manager, home);
            own.paths.extend(find_program(manager, search_path, Path::new("/")).ok().filter(|own| is_installed(own)));
        }
        let wrapped = self.runners.iter().chain(&self.files).filter(|file| !self.is_chosen_by_server(file, grants));
        for program in wrapped.chain([&invocation.program]).filter(|file| !grants.may_have_changed(file)) {
            own.add_libraries_of(program, home);
        }
        for file in self.runners.iter().chain(&self.files) {
            let mut runtime = Runtime::default();
            runtime.add_wrapped(file, search_path, home);
            if grants.may_have_changed(file) || self.is_chosen_by_server(file, grants) {
                runtime.keep_only_tools();
            }
            own.paths.extend(runtime.paths.into_iter().filter(|path| !is_granted(path)));
            own.listed.extend(runtime.listed);
            // With the whole folder as a link, the server can put no module of its own beside the script.
            let folder = file.parent().filter(|folder| *folder != home).unwrap_or(file);
            own.linked.extend((self.names_home && !is_granted(file)).then(|| folder.into()));
            // A shell's folder, first on the `PATH`, would put the system's Node in the place of the user's.
            if own.bin.as_deref().is_none_or(is_system) && runtime.bin.as_deref().is_some_and(|bin| !is_system(bin)) {
                own.bin = runtime.bin;
            }
        }
        let is_needed =
            |folder: &&PathBuf| !grants.may_have_changed(folder) && !self.is_chosen_by_server(folder, grants);
        own.listed.extend(self.searched.iter().filter(is_needed).cloned());
        own.add_users_packages(home);
        own.paths.sort();
        own.paths.dedup();
    }

    /// Whether only unpinned scripts or manifests in a grant name `path`. A server could make those name any file.
    fn is_chosen_by_server(&self, path: &Path, grants: &GrantedPaths) -> bool {
        let mut mentions = self.mentions.iter().filter(|(named, _)| named == path);
        self.is_unpinned && mentions.all(|(_, sources)| sources.iter().any(|source| grants.may_have_changed(source)))
    }

    /// Whether `program` only starts other code, so that a pin of it says nothing about the server.
    pub fn is_wrapper(program: &Path) -> bool {
        program.file_name().is_some_and(|name| WRAPPERS.iter().any(|known| name == *known)) || is_interpreter(program)
    }

    pub fn is_key(key: &str) -> bool {
        key.starts_with(KEY)
    }
}

/// The scripts that the user has approved. Fails if the lock pins a server's scripts, and these are not those.
pub(crate) fn approved(settings: &ServerConfig, pins: &BTreeMap<String, Digest>) -> Result<Scripts, LaunchError> {
    let is_unpinned = settings.danger_unpinned;
    if !is_unpinned && !pins.keys().any(|key| Scripts::is_key(key)) {
        return Ok(Scripts::default());
    }
    let scripts = Scripts::of(settings);
    if is_unpinned || scripts.pin()?.is_some_and(|(key, digest)| pins.get(&key) == Some(&digest)) {
        return Ok(Scripts { is_unpinned, ..scripts });
    }
    let newest = scripts.files.into_iter().max_by_key(|file| file.metadata().and_then(|file| file.modified()).ok());
    Err(LaunchError::ProgramChanged(newest.unwrap_or_else(|| settings.command.clone().unwrap_or_default().into())))
}

/// What the words so far have settled for the rest of a line.
#[derive(Clone)]
struct LineState {
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    /// The Python project that an option names.
    project: Option<PathBuf>,
    /// The Python interpreter that the line names.
    python: Option<PathBuf>,
}

struct ScriptSearch {
    scripts: Scripts,
    line: LineState,
    /// The folder of the shell script that is being read.
    beside: Option<PathBuf>,
    /// The scripts and manifests that are being read, the outermost first.
    reading: Vec<PathBuf>,
    /// Whether the line starts a package, whose program is not the one on the `PATH`.
    is_package: bool,
}

impl ScriptSearch {
    /// Follows shell text, which may hold several commands.
    fn read_shell_text(&mut self, text: &str, depth: usize) {
        let before = self.line.clone();
        let text = text.replace("\\\n", " ").replace("${HOME}", "~").replace("$HOME", "~");
        self.scripts.names_home |= text.contains("~/");
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        for command in lines.flat_map(|line| line.split([';', '&', '|'])) {
            // A substitution's own quotes and spaces would split the word that it is part of.
            let command = command
                .split_once("$(")
                .zip(command.rsplit_once(')'))
                .map_or_else(|| command.to_owned(), |((start, _), (_, end))| format!("{start}$_{end}"));
            let words = shlex::split(&command).unwrap_or_else(|| command.split_whitespace().map(Into::into).collect());
            self.read_command(&words, depth + 1);
        }
        self.line = before;
    }

    fn read_command(&mut self, words: &[String], depth: usize) {
        // The last program that was named, and whether the next word may name another.
        let (mut runner, mut expects_program, mut previous) = (String::new(), depth > 0 || !self.is_package, "");
        for (position, word) in words.iter().enumerate().filter(|(_, word)| depth <= DEEPEST && !word.is_empty()) {
            let is_shell_text = word.contains([' ', ';', '&']) && !word.starts_with('-');
            let joined = word.split_once('=').filter(|(name, _)| !is_shell_text && !name.contains([' ', '/']));
            let (option, value) = joined.unwrap_or((previous, word));
            previous = if joined.is_some() { "" } else { word };
            let name = value.rsplit('/').next().unwrap_or(value).to_owned();
            self.scripts.managers.extend(managers::is_manager(&name).then(|| name.clone()));
            if FOLDER_OPTIONS.contains(&option) && self.path(value).is_dir() {
                self.line.cwd = self.path(value);
            } else if option == "--project" {
                self.line.project = Some(self.path(value));
            } else if joined.is_some() && !option.starts_with('-') {
                self.line.env.insert(option.into(), value.into());
            } else if value.starts_with('-') {
            } else if ["-m", "--module"].contains(&option) && self.add_module(value) {
                return;
            } else if option != "-c" && self.is_script(value) {
                self.add_script(&self.path(value), depth, depth == 0 && position == 0);
                // The words after a script are its own arguments, unless the script is an option's value.
                let is_shell = is_shell_script(&self.path(value));
                if !(option.starts_with('-') || is_shell || WRAPPERS.contains(&&*name) || is_interpreter(name.as_ref()))
                {
                    return;
                }
            } else if value.contains([' ', '\n'])
                || (SHELLS.contains(&&*runner) && option.starts_with('-') && option.ends_with('c'))
            {
                self.read_shell_text(value, depth);
            } else if self.add_from_manifest(&runner, value, depth) {
                return;
            } else if WRAPPERS.contains(&&*name) || SHELLS.contains(&&*name) || is_interpreter(name.as_ref()) {
                expects_program = WRAPPERS.contains(&&*name) && (depth > 0 || !self.is_package);
                let program = self.program(value);
                let is_wrapped = depth > 0 || (position > 0 && !self.is_package);
                if let Some(program) = program.as_ref().filter(|_| is_wrapped) {
                    self.note_mention(program);
                    self.scripts.runners.push(program.clone());
                }
                self.line.python = program.filter(|_| name.starts_with("python"));
                runner = name;
            } else if let Some(program) = self.program(value).filter(|_| expects_program && !is_launcher(&runner)) {
                let is_first = depth == 0 && position == 0;
                if !is_system(&program) {
                    self.add_script(&program, depth, is_first);
                }
                // A program that is not known may be a wrapper too, so the rest of its line still counts.
                expects_program = is_system(&program);
            }
        }
    }

    /// The path that a word names. In a shell script, one that starts with a variable most often starts at its own
    /// folder.
    fn path(&self, word: &str) -> PathBuf {
        match self.beside.as_ref().filter(|_| word.starts_with('$')) {
            Some(folder) => folder.join(word.split_once('/').map_or("", |(_, rest)| rest)),
            None => absolute(word, &self.line.cwd),
        }
    }

    fn program(&self, word: &str) -> Option<PathBuf> {
        let word = if word.contains('/') { self.path(word).display().to_string() } else { word.into() };
        find_program(&word, self.line.env.get("PATH").map_or("", String::as_str), &self.line.cwd).ok()
    }

    fn is_script(&self, word: &str) -> bool {
        let path = self.path(word);
        let is_tool = Scripts::is_wrapper(&path);
        let is_compiled = path.extension().is_some_and(|ending| COMPILED_ENDINGS.iter().any(|known| ending == *known));
        path.is_file()
            && !is_tool
            && !is_system(&path)
            && (is_source(&path) || is_compiled || interpreter_line(&path).is_some())
    }

    /// Adds a script and those that it starts. The command's own program has a pin of its own, and is left out.
    fn add_script(&mut self, file: &Path, depth: usize, is_own_program: bool) {
        if !is_own_program && !self.add_file(file) {
            return;
        }
        if is_shell_script(file)
            && let Some(text) = file.canonicalize().ok().and_then(|real| read_untrusted(&real, LONGEST_WRAPPER))
        {
            let outer = std::mem::replace(&mut self.beside, file.parent().map(Into::into));
            self.following(file, |search| search.read_shell_text(&String::from_utf8_lossy(&text), depth));
            self.beside = outer;
        }
    }

    /// Does `work` on what the script or manifest `source` says.
    fn following<T>(&mut self, source: &Path, work: impl FnOnce(&mut Self) -> T) -> T {
        self.reading.push(source.into());
        let outcome = work(self);
        self.reading.pop();
        outcome
    }

    fn note_mention(&mut self, path: &Path) {
        self.scripts.mentions.push((path.into(), self.reading.clone()));
    }

    /// Returns whether the file is new.
    fn add_file(&mut self, file: &Path) -> bool {
        self.note_mention(file);
        let is_new = !self.scripts.files.iter().any(|known| known == file);
        if is_new {
            self.scripts.files.push(file.into());
        }
        is_new
    }

    /// Returns whether the Python module was found.
    fn add_module(&mut self, module: &str) -> bool {
        let files = manifests::python_module(module, &self.line);
        for file in &files {
            self.add_file(file);
        }
        let top = module.split('.').next().unwrap_or(module);
        let package = files.first().and_then(|file| file.ancestors().find(|above| above.ends_with(top)));
        if let Some(folder) = package.and_then(Path::parent) {
            self.note_mention(folder);
            self.scripts.searched.push(folder.into());
        }
        !files.is_empty()
    }

    /// Follows a word that a project's manifest turns into a command, a module or a file. Returns whether it is one.
    fn add_from_manifest(&mut self, runner: &str, word: &str, depth: usize) -> bool {
        match runner {
            "uv" | "poetry" | "pdm" | "pipenv" => {
                let project = self.line.project.get_or_insert_with(|| self.line.cwd.clone()).clone();
                let Some((manifest, entry_point)) = manifests::python_entry_point(&project, word) else { return false };
                self.scripts.commands.push(entry_point.clone());
                let module = entry_point.split(':').next().unwrap_or_default().trim();
                self.following(&manifest, |search| search.add_module(module))
            }
            "npm" | "pnpm" | "yarn" | "bun" | "deno"
                if let Some((manifest, commands)) = manifests::task(&self.line.cwd, word) =>
            {
                self.line.cwd = manifest.parent().unwrap_or(&manifest).into();
                for command in &commands {
                    self.following(&manifest, |search| search.read_shell_text(command, depth));
                }
                self.scripts.commands.extend(commands);
                true
            }
            "node" | "nodejs" | "bun" | "tsx" | "ts-node" => {
                let module = self.path(word);
                let Some(file) = manifests::node_module(&module) else { return false };
                self.following(&module.join("package.json"), |search| search.add_file(&file));
                true
            }
            _ => false,
        }
    }
}

/// Whether the word after this program names a package, and not a program on the `PATH`.
fn is_launcher(name: &str) -> bool {
    ["npx", "npm", "pnpm", "yarn", "bunx", "uvx"].contains(&name)
}
