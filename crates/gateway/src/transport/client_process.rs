//! Finds the client that started this process, through any wrappers in between.
//!
//! A wrapper is known by what it does: it hands on its own input, has our command in its arguments, or relays what its
//! parent writes. Mistaking a client for a wrapper makes more processes share a context, which is safe.

use std::path::{Path, PathBuf};

use toolweir_store::contexts::ClientIdentity;

/// Shells and launchers are never a client, whatever they do with their input.
const LAUNCHERS: [&str; 30] = [
    "sh",
    "bash",
    "dash",
    "zsh",
    "fish",
    "ksh",
    "busybox",
    "env",
    "nice",
    "nohup",
    "timeout",
    "stdbuf",
    "setsid",
    "sudo",
    "time",
    "cargo",
    "npx",
    "npm",
    "npx-cli",
    "npm-cli",
    "pnpm",
    "yarn",
    "bunx",
    "uv",
    "uvx",
    "pipx",
    "mise",
    "direnv",
    "disclaimer",
    "toolweir",
];
const INTERPRETERS: [&str; 5] = ["node", "bun", "deno", "python", "ruby"];

/// Clients that name their conversations. An editor or a script may drive one through pipes, and it is still the client.
const AGENTS: [&str; 3] = ["claude", "codex", "gemini"];

const MOST_ANCESTORS: usize = 32;

struct Process {
    pid: u32,
    parent: u32,
    started: String,
    words: Vec<String>,
    /// Its standard input, if that is a pipe or a socket and the system tells.
    input: Option<PathBuf>,
}

pub fn identity() -> ClientIdentity {
    let variable = |name| std::env::var(name).ok().filter(|value: &String| !value.is_empty());
    if let Some(name) = variable("TOOLWEIR_CONTEXT") {
        return ClientIdentity::Named(name);
    }
    let (client, relays) = find_client();
    let (process, program) =
        client.map_or(("unknown".into(), "unknown".into()), |client| (client.id(), client.program()));
    // Another client may have been started from Claude Code's shell, and must not take that conversation for a sign that it has ids.
    let conversation = variable("CLAUDE_CODE_SESSION_ID")
        .filter(|_| program.starts_with("claude") || variable("CLAUDE_PROJECT_DIR").is_some());
    ClientIdentity::Found { process, relays, program, conversation }
}

/// The client, and the ids of the relays on the way. A relay cannot be told for sure from a client that is itself driven
/// through a pipe, so both it and the process above it lead to the context.
fn find_client() -> (Option<Process>, Vec<String>) {
    let command: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let (mut input, mut relays) = (input_of(std::process::id()), Vec::new());
    for process in ancestors(std::os::unix::process::parent_id()) {
        let has_handed_on_input = process.input.is_some() && process.input == input;
        let program = process.program();
        if !has_handed_on_input && !process.was_given(&command) && !LAUNCHERS.contains(&program.as_str()) {
            if AGENTS.iter().any(|agent| program.starts_with(agent)) || !process.may_relay() {
                return (Some(process), relays);
            }
            relays.push(process.id());
        }
        input = process.input;
    }
    (None, relays)
}

fn ancestors(first: u32) -> impl Iterator<Item = Process> {
    // Not `successors`, which would read one process more than is asked for.
    let mut next = first;
    std::iter::from_fn(move || read(next).inspect(|process| next = process.parent)).take(MOST_ANCESTORS)
}

impl Process {
    /// Tells it from every other process that there has been.
    fn id(&self) -> String {
        format!("{}:{}", self.pid, self.started)
    }

    /// Whether its command line ends in ours, as in `op run -- toolweir run github`.
    fn was_given(&self, command: &[String]) -> bool {
        let Some((program, arguments)) = command.split_first() else { return false };
        let named = self.words.strip_suffix(arguments).and_then(<[String]>::last);
        named.is_some_and(|named| Path::new(named).file_stem() == Path::new(program).file_stem())
    }

    /// Whether the ancestor that set up its input still writes to it, as a client does to what it takes for a server.
    /// The system may not tell, as for the setgid `op` in `op run -- ./start.sh`. Then a `--` marks a wrapper.
    fn may_relay(&self) -> bool {
        let Some(input) = &self.input else { return self.words.iter().any(|word| word == "--") };
        let Some(feeder) = ancestors(self.parent).find(|above| above.input != self.input) else { return false };
        // A client that guards its memory hides its open files too.
        let Ok(open) = std::fs::read_dir(format!("/proc/{}/fd", feeder.pid)) else { return true };
        // The two ends of a socket have different names, so there is no telling who has the other.
        input.to_string_lossy().starts_with("socket:")
            || open.flatten().any(|entry| std::fs::read_link(entry.path()).is_ok_and(|file| file == *input))
    }

    /// The program's name, or for an interpreter its script's.
    fn program(&self) -> String {
        let stem = |word: &str| {
            Path::new(word.split(' ').next().filter(|_| !word.starts_with('/')).unwrap_or(word))
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .trim_start_matches('-')
                .to_owned()
        };
        let own = self.words.first().map(|word| stem(word)).unwrap_or_default();
        let is_interpreter = INTERPRETERS.contains(&own.trim_end_matches(|character: char| character.is_ascii_digit()));
        let script = self
            .words
            .iter()
            .skip(1)
            .find(|word| !word.starts_with('-'))
            .filter(|word| is_interpreter && !word.contains(['\n', '(', ';']));
        script
            .map_or(own, |script| stem(script))
            .chars()
            .filter(|character| character.is_alphanumeric() || "-_".contains(*character))
            .take(40)
            .collect()
    }
}

/// Always `None` on a system without `/proc`.
fn input_of(pid: u32) -> Option<PathBuf> {
    let is_stream = |name: &PathBuf| ["pipe:", "socket:"].iter().any(|kind| name.to_string_lossy().starts_with(kind));
    std::fs::read_link(format!("/proc/{pid}/fd/0")).ok().filter(is_stream)
}

#[cfg(target_os = "linux")]
fn read(pid: u32) -> Option<Process> {
    let text = |file: &str| std::fs::read(file).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let stat = text(&format!("/proc/{pid}/stat"))?;
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let started = format!("{}:{}", fields.get(19)?, text("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim());
    Some(Process {
        pid,
        input: input_of(pid),
        parent: fields.get(1)?.parse().ok()?,
        started,
        words: text(&format!("/proc/{pid}/cmdline"))?.split_terminator('\0').map(Into::into).collect(),
    })
}

#[cfg(not(target_os = "linux"))]
fn read(pid: u32) -> Option<Process> {
    let answer = std::process::Command::new("/bin/ps")
        .args(["-o", "ppid=,lstart=,args=", "-p", &pid.to_string()])
        .env("LC_ALL", "C")
        .output()
        .ok()?;
    let text = String::from_utf8_lossy(&answer.stdout).into_owned();
    let mut words = text.split_whitespace().map(String::from);
    Some(Process {
        pid,
        input: input_of(pid),
        parent: words.next()?.parse().ok()?,
        started: words.by_ref().take(5).collect(),
        words: words.collect(),
    })
}
