//! Servers launched through Docker or Podman, which their container isolates.

use crate::config::{Grants, ServerConfig};
use crate::prose::is_among;

/// What a `docker run` or `podman run` command line gives its container.
pub struct Container {
    /// It is empty if a file of the engine's names it.
    pub image: String,
    pub has_network: bool,
    pub has_mounts: bool,
    /// The paths and volumes of this machine that it is given.
    pub mounts: Vec<Mount>,
    /// Flags and variables that undo the isolation, each with what it gives away.
    pub weaknesses: Vec<String>,
}

pub struct Mount {
    pub source: String,
    /// Where it is inside the container.
    pub target: String,
    pub is_read_only: bool,
}

/// The options of `run` that take no value. Any other is followed by one, and the first word that is neither is the image.
const SWITCHES: [&str; 11] = [
    "--rm",
    "--interactive",
    "--tty",
    "--detach",
    "--init",
    "--privileged",
    "--read-only",
    "--publish-all",
    "--quiet",
    "--no-healthcheck",
    "--use-api-socket",
];

/// The options before the verb that only choose an engine or its output: those without a value, and those with one.
const ENGINE_SWITCHES: &str = "-D --debug --tls --tlsverify -r --remote";
const ENGINE_OPTIONS: &str = "-c --context -H --host -l --log-level --tlscacert --tlscert --tlskey --connection --url";

impl Container {
    /// Reads the command line. It is `None` for a server that is not launched this way.
    pub fn read(settings: &ServerConfig) -> Option<Self> {
        let command = settings.command.as_deref()?;
        let program = ["/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/"]
            .iter()
            .find_map(|folder| command.strip_prefix(folder))
            .unwrap_or(command);
        if !["docker", "podman"].contains(&program) {
            return None;
        }
        let words: Vec<_> = settings.args.iter().map(String::as_str).collect();
        let mut container = Self {
            image: String::new(),
            has_network: true,
            has_mounts: false,
            mounts: Vec::new(),
            weaknesses: Vec::new(),
        };
        let command = without_engine_options(&words);
        // With grants, these forms run in the sandbox like any other program.
        if !matches!(words[..], ["run", ..] | ["container", "run", ..]) && settings.sandbox != Grants::default() {
            return None;
        }
        match command {
            ["run", rest @ ..] | ["container", "run", rest @ ..] => container.read_run(rest),
            ["compose", rest @ ..] if rest.contains(&"run") => container.note_unseen("A Compose file"),
            ["mcp", "gateway", "run", ..] => container.note_unseen("Docker's own gateway"),
            _ => return None,
        }
        // The engine that an option chooses may be on another machine.
        container.has_network |= command.len() < words.len();
        // The engine's own program runs with all the user's privileges.
        let steering = settings.env.iter().filter(|(name, value)| chooses_code(name, value));
        container
            .weaknesses
            .extend(steering.map(|(name, _)| format!("`env.{name}` chooses code that runs outside the container.")));
        Some(container)
    }

    fn note_unseen(&mut self, decider: &str) {
        self.has_mounts = true;
        self.weaknesses.push(format!(
            "{decider} decides what runs and what it is given. Toolweir cannot check that, or notice a change to it."
        ));
    }

    /// Reads what follows `run`.
    fn read_run(&mut self, words: &[&str]) {
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                self.image = word.into();
                break;
            }
            let (flag, joined) = match word.strip_prefix("--") {
                Some(_) => word.split_once('=').map_or((word.to_owned(), ""), |(flag, value)| (flag.into(), value)),
                None => {
                    let rest = word[1..].trim_start_matches(['i', 't', 'd', 'P', 'q']);
                    let (letter, value) = rest.split_at_checked(1).unwrap_or_default();
                    (
                        if letter.is_empty() { "--tty".into() } else { format!("-{letter}") },
                        value.trim_start_matches('='),
                    )
                }
            };
            let value = if joined.is_empty() && !SWITCHES.contains(&flag.as_str()) {
                words.next().unwrap_or_default()
            } else {
                joined
            };
            self.read_option(&flag, value);
        }
    }

    fn read_option(&mut self, flag: &str, value: &str) {
        let gives = match (flag, value) {
            ("--network" | "--net", "none") => {
                self.has_network = false;
                return;
            }
            ("--privileged", "false") => return,
            ("--privileged", _) => "full control of this machine",
            ("--use-api-socket", _) => "the container engine, and so this machine",
            ("--network" | "--net", "host") => "every service on this machine's loopback",
            ("--pid" | "--ipc" | "--uts" | "--userns" | "--cgroupns", "host") => "a namespace of this machine",
            ("--cap-add" | "--device" | "--volumes-from", _) => "privileges beyond a container's",
            ("--security-opt", _) if value.contains("unconfined") || value.contains("disable") => {
                "freedom from the container's own filters"
            }
            ("-v" | "--volume" | "--mount", _) => {
                self.has_mounts = true;
                let source = value
                    .split(',')
                    .find_map(|part| part.strip_prefix("source=").or(part.strip_prefix("src=")))
                    .or(value.split(':').next());
                let target = value
                    .split(',')
                    .find_map(|part| ["target=", "dst=", "destination="].iter().find_map(|key| part.strip_prefix(key)))
                    .or(value.split(':').nth(1));
                let is_read_only = value
                    .split([',', ':'])
                    .skip(1)
                    .any(|option| ["ro", "readonly", "ro=true", "readonly=true"].contains(&option));
                self.mounts.push(Mount {
                    source: source.unwrap_or_default().into(),
                    target: target.unwrap_or_default().into(),
                    is_read_only,
                });
                let source = source.unwrap_or_default().trim_end_matches('/');
                let is_home = ["~", "${HOME}", "/root"].contains(&source)
                    || ((source.starts_with("/home") || source.starts_with("/Users"))
                        && source.matches('/').count() <= 2);
                let names_one =
                    |places: &[&str]| places.iter().any(|place| format!("{source}/").contains(&format!("/{place}/")));
                match source {
                    _ if source.ends_with(".sock") || ["/run", "/var/run"].contains(&source) => {
                        "a daemon's socket, and with it this machine"
                    }
                    "" | "/etc" | "/proc" | "/sys" | "/dev" | "/var" => "the system's files",
                    _ if is_home || names_one(crate::protected::CREDENTIALS) || names_one(crate::protected::NEVER) => {
                        "your credentials"
                    }
                    _ => return,
                }
            }
            _ => return,
        };
        self.weaknesses.push(format!("`{}` gives the container {gives}.", [flag, value].join(" ").trim_end()));
    }
}

fn without_engine_options<'a>(words: &'a [&'a str]) -> &'a [&'a str] {
    match words {
        [flag, _, rest @ ..] if is_among(ENGINE_OPTIONS, flag) => without_engine_options(rest),
        [word, rest @ ..] if is_among(ENGINE_SWITCHES, word) => without_engine_options(rest),
        [word, rest @ ..] if word.split_once('=').is_some_and(|(flag, _)| is_among(ENGINE_OPTIONS, flag)) => {
            without_engine_options(rest)
        }
        _ => words,
    }
}

fn chooses_code(variable: &str, value: &str) -> bool {
    const USUAL: [&str; 9] = [
        "${PATH}",
        "/bin",
        "/sbin",
        "/usr/bin",
        "/usr/sbin",
        "/usr/local/bin",
        "/usr/local/sbin",
        "/opt/homebrew/bin",
        "/opt/homebrew/sbin",
    ];
    match variable {
        "PATH" => !value.split(':').all(|folder| USUAL.contains(&folder)),
        // Their files name helper programs.
        "HOME" | "XDG_CONFIG_HOME" | "DOCKER_CONFIG" => true,
        _ => ["LD_", "DYLD_", "CONTAINERS_"].iter().any(|start| variable.starts_with(start)),
    }
}
