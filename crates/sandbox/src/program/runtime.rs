//! Finds what a program needs in order to run: its interpreter, the interpreter's libraries and its own modules.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use toolweir_paths::{is_installed, is_program};

use crate::error::LaunchError;
use crate::program::invocation::find_program;
use crate::program::managers::resolve_shim;
use crate::untrusted::read_untrusted;

const INTERPRETERS: [&str; 12] =
    ["node", "nodejs", "python", "pypy", "deno", "bun", "ruby", "perl", "php", "sh", "bash", "dash"];
pub const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
const LONGEST_SHELL_SCRIPT: u64 = 1 << 20;
const SOURCE_ENDINGS: [&str; 9] = ["js", "mjs", "cjs", "ts", "mts", "py", "rb", "sh", "jar"];

#[derive(Debug, Default)]
pub struct Runtime {
    pub paths: Vec<PathBuf>,
    /// Folders whose names it must be able to list.
    pub listed: Vec<PathBuf>,
    /// What a shell line names from `~`, which is another folder for the server.
    pub linked: Vec<PathBuf>,
    /// The variables by which it finds those paths. The server's own come first.
    pub variables: BTreeMap<String, String>,
    /// Settings that it gets as a copy: the variable that is to name the file, the file's name, and its text.
    pub copies: Vec<(&'static str, &'static str, String)>,
    /// Goes first on `PATH`, so that no shim is needed.
    pub bin: Option<PathBuf>,
    /// The file that is the server itself, and whether it is a binary.
    pub entry: Option<(PathBuf, bool)>,
    /// Whether it runs on Node or Python. These look names up through the C library, so they need no proxy on Linux.
    pub is_interpreted: bool,
}

impl Runtime {
    /// Returns the program to execute, which is not `program` if that is a version manager's shim.
    pub fn add_program(&mut self, program: &Path, search_path: &str, home: &Path) -> Result<PathBuf, LaunchError> {
        let program = resolve_shim(program)?;
        self.add_file(&program, home);
        match interpreter_line(&program) {
            Some(words) => {
                let named = words
                    .iter()
                    .skip(usize::from(words[0].ends_with("/env")))
                    .find(|word| !word.starts_with('-') && !word.contains('='));
                let interpreter = find_program(named.unwrap_or(&words[0]), search_path, Path::new("/"))?;
                self.add_interpreter(&resolve_shim(&interpreter)?, home);
                self.add_script(&program, home);
            }
            None if is_interpreter(&program) => self.add_interpreter(&program, home),
            // The system's own programs are its package manager's to vouch for, and change with each update.
            None if is_system(&program) => {}
            None => self.entry = Some((program.clone(), true)),
        }
        Ok(program)
    }

    /// Adds the script that an interpreter is given, if one of the arguments is one.
    pub fn add_script_among(&mut self, args: &[String], cwd: &Path, home: &Path) {
        let mut files = args
            .iter()
            .filter(|arg| !arg.starts_with('-'))
            .take(2)
            .map(|arg| cwd.join(arg))
            .filter(|path| path.is_file());
        if let Some(script) =
            files.find(|path| is_source(path) || interpreter_line(path).is_some()).filter(|_| self.entry.is_none())
        {
            self.add_file(&script, home);
            self.add_script(&script, home);
        }
    }

    /// Drops all but the user's installed tools. If a server has written a program, its first line could name any file.
    pub fn keep_only_tools(&mut self) {
        let is_tool = |real: PathBuf| is_installed(&real) && (real.is_dir() || is_program(&real));
        self.paths.retain(|path| path.canonicalize().is_ok_and(is_tool));
        self.listed.clear();
    }

    /// Adds a script, its modules, and the interpreter that its first line names.
    pub fn add_wrapped(&mut self, script: &Path, search_path: &str, home: &Path) {
        // If that interpreter is missing, the wrapper may name another.
        let _ = self.add_program(script, search_path, home);
        if interpreter_line(script).is_none() && script.extension().is_some() {
            self.add_script(script, home);
        }
    }

    pub fn add_interpreter(&mut self, interpreter: &Path, home: &Path) {
        self.add_file(interpreter, home);
        self.is_interpreted |=
            name_of(interpreter).is_some_and(|name| name.starts_with("node") || name.starts_with("python"));
        self.bin = self.bin.take().or(interpreter.parent().map(Into::into));
        let Ok(real) = fs::canonicalize(interpreter) else { return };
        let Some(prefix) = real.parent().filter(|bin| bin.ends_with("bin")).and_then(Path::parent) else { return };
        if !home.starts_with(prefix) && prefix != home.join(".local") {
            self.paths.push(prefix.into());
        } else if let Some(name) = real.file_name() {
            self.paths.push(prefix.join("lib").join(name));
        }
    }

    /// Adds the file, and the virtual environment or `node_modules` that it is part of.
    fn add_file(&mut self, file: &Path, home: &Path) {
        self.paths.push(file.into());
        for path in [Some(file.into()), fs::canonicalize(file).ok()].into_iter().flatten() {
            let path: PathBuf = path;
            self.paths.extend(path.ancestors().filter(|above| above.ends_with("node_modules")).last().map(Into::into));
            if let Some(venv) =
                path.ancestors().nth(2).filter(|venv| venv.join("pyvenv.cfg").is_file() && !home.starts_with(venv))
                && !self.paths.iter().any(|known| known == venv)
            {
                self.paths.push(venv.into());
                self.add_interpreter(&venv.join("bin/python"), home);
            }
        }
    }

    /// Adds a script's own modules, without the rest of its project: no `.env`, no data, no history.
    fn add_script(&mut self, script: &Path, home: &Path) {
        let Ok(script) = fs::canonicalize(script) else { return };
        self.entry = self.entry.take().or((!is_system(&script)).then(|| (script.clone(), false)));
        let Some(folder) = script
            .parent()
            .filter(|folder| !self.paths.iter().any(|known| folder.starts_with(known)) && !is_system(&script))
        else {
            return;
        };
        let above = || folder.ancestors().take_while(|above| !home.starts_with(above));
        self.paths.extend(
            above()
                .flat_map(|above| [above.join("node_modules"), above.join("package.json")])
                // The server may have made it, as a link to whatever it wants to read.
                .filter(|path| fs::canonicalize(path).is_ok_and(|real| real.file_name() == path.file_name())),
        );
        if above().next().is_none() || folder.ends_with("bin") {
            return;
        }
        if ["dist", "build", "lib", "out", "src"].iter().any(|name| folder.ends_with(name))
            && folder.with_file_name("package.json").is_file()
        {
            return self.paths.push(folder.into());
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(1024);
        let neighbours = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        let (same_kind, others): (Vec<_>, Vec<_>) = neighbours
            .map(|entry| entry.path())
            .partition(|path| path.extension().is_some() && path.extension() == script.extension() && path.is_file());
        let modules = if is_shell_script(&script) { named_by_shell_script(&script, same_kind) } else { same_kind };
        let packages = others.into_iter().filter(|path| path.join("__init__.py").is_file());
        self.paths.extend(modules.into_iter().chain(packages).take(64));
        self.listed.push(folder.into());
    }
}

/// Those of the `neighbours` that a shell script names, itself or through one of them. It loads no others, and those
/// may hold tokens.
fn named_by_shell_script(script: &Path, mut neighbours: Vec<PathBuf>) -> Vec<PathBuf> {
    let (mut named, mut unread) = (Vec::new(), vec![script.to_owned()]);
    while let Some(script) = unread.pop() {
        let bytes = read_untrusted(&script, LONGEST_SHELL_SCRIPT).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let code = text.lines().map(|line| line.split(" #").next().unwrap_or(line));
        let words: Vec<_> = code
            .filter(|line| !line.trim_start().starts_with('#'))
            .flat_map(|line| line.split(|next: char| !next.is_alphanumeric() && !"-_.+@".contains(next)))
            .collect();
        unread.extend(neighbours.extract_if(.., |path| name_of(path).is_some_and(|name| words.contains(&name))));
        named.push(script);
    }
    named
}

pub fn interpreter_line(script: &Path) -> Option<Vec<String>> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let words: Vec<_> = String::from_utf8_lossy(start.strip_prefix(b"#!")?)
        .lines()
        .next()?
        .split_whitespace()
        .map(String::from)
        .collect();
    (!words.is_empty()).then_some(words)
}

pub fn is_shell_script(file: &Path) -> bool {
    let is_shell = |word: &String| SHELLS.contains(&word.rsplit('/').next().unwrap_or(word));
    file.extension().is_some_and(|ending| ending == "sh")
        || interpreter_line(file).is_some_and(|words| words.iter().any(is_shell))
}

pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|ending| SOURCE_ENDINGS.iter().any(|known| ending == *known))
}

pub fn is_interpreter(program: &Path) -> bool {
    name_of(program).is_some_and(|name| {
        INTERPRETERS.contains(&name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.'))
            || name == "java"
    })
}

pub fn is_system(program: &Path) -> bool {
    fs::canonicalize(program)
        .is_ok_and(|real| ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|folder| real.starts_with(folder)))
}

pub fn name_of(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}
