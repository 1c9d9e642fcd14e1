//! Finds the client that started this process, through any shells and launchers in between.

use std::path::Path;

use toolweir_store::contexts::Identity;

/// Programs that only pass a command on. Mistaking a client for one makes more processes share a context, which is safe.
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

struct Process {
    parent: u32,
    started: String,
    words: Vec<String>,
}

pub fn identity() -> Identity {
    let variable = |name| std::env::var(name).ok().filter(|value: &String| !value.is_empty());
    if let Some(name) = variable("TOOLWEIR_CONTEXT") {
        return Identity::Named(name);
    }
    let own_parent = std::os::unix::process::parent_id();
    let ancestors = std::iter::successors(read(own_parent).map(|process| (own_parent, process)), |(_, process)| {
        Some((process.parent, read(process.parent)?))
    });
    let (process, program) =
        match ancestors.take(32).find(|(_, process)| !LAUNCHERS.contains(&process.program().as_str())) {
            Some((pid, process)) => (format!("{pid}:{}", process.started), process.program()),
            None => ("unknown".into(), "unknown".into()),
        };
    // Another client may have been started from Claude Code's shell, and must not take that conversation for a sign that it has ids.
    let conversation = variable("CLAUDE_CODE_SESSION_ID")
        .filter(|_| program.starts_with("claude") || variable("CLAUDE_PROJECT_DIR").is_some());
    Identity::Found { process, program, conversation }
}

impl Process {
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

#[cfg(target_os = "linux")]
fn read(pid: u32) -> Option<Process> {
    let text = |file: &str| std::fs::read(file).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let stat = text(&format!("/proc/{pid}/stat"))?;
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let started = format!("{}:{}", fields.get(19)?, text("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim());
    Some(Process {
        parent: fields.get(1)?.parse().ok()?,
        started,
        words: text(&format!("/proc/{pid}/cmdline"))?.split('\0').map(Into::into).collect(),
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
        parent: words.next()?.parse().ok()?,
        started: words.by_ref().take(5).collect(),
        words: words.collect(),
    })
}
