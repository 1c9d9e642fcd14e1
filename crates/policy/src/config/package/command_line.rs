//! Takes a launcher's command line apart.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use super::options::{Meaning, meaning_of, separator_of};
use super::registry::without_logins;
use super::{Ecosystem, Launcher, LauncherError, PackageRequest, Repository, StartOptions, python_name};
use crate::config::ServerConfig;

pub struct CommandLine<'a> {
    settings: &'a ServerConfig,
    words: VecDeque<String>,
    request: PackageRequest,
    /// What `--with` adds.
    extras: Vec<String>,
    /// Whether it names little more than packages in a registry. Outside a sandbox, only such a line is pinned.
    is_plain: bool,
}

impl<'a> CommandLine<'a> {
    /// It is `None` if the server's command is no launcher.
    pub fn of(settings: &'a ServerConfig) -> Option<Self> {
        let command = Path::new(settings.command.as_ref()?).file_name()?.to_str()?;
        let (launcher, verbs): (_, &[&[&str]]) = match command {
            "npx" => (Launcher::Npx, &[&[]]),
            "npm" => (Launcher::NpmExec, &[&["exec"], &["x"]]),
            "bunx" => (Launcher::Bunx, &[&[]]),
            "bun" => (Launcher::Bunx, &[&["x"]]),
            "pnpx" => (Launcher::Pnpm, &[&[]]),
            "pnpm" => (Launcher::Pnpm, &[&["dlx"]]),
            "yarn" => (Launcher::Yarn, &[&["dlx"]]),
            "uvx" => (Launcher::Uvx, &[&[]]),
            "uv" => (Launcher::Uvx, &[&["tool", "run"]]),
            "pipx" => (Launcher::Pipx, &[&["run"]]),
            _ => return None,
        };
        let words: Vec<_> = settings.args.iter().map(String::as_str).collect();
        // Options may stand before the verb, as in `pnpm --silent dlx`.
        let mut start = 0;
        let verb = loop {
            if let Some(verb) = verbs.iter().find(|verb| words.get(start..).is_some_and(|rest| rest.starts_with(verb)))
            {
                break verb;
            }
            let (flag, joined) = flag_and_value(launcher, words.get(start).filter(|word| word.starts_with('-'))?);
            start += 1 + usize::from(meaning_of(launcher, flag)?.1 && joined.is_none());
        };
        let request = PackageRequest {
            launcher,
            ecosystem: launcher.ecosystem(),
            specs: Vec::new(),
            program: None,
            python: None,
            args: Vec::new(),
            options: BTreeMap::new(),
            installer_args: Vec::new(),
            start: StartOptions::default(),
            repositories: Vec::new(),
            prefers_installed: !matches!(launcher, Launcher::Pnpm | Launcher::Yarn | Launcher::Pipx),
            needs_installed: false,
            wants_latest: false,
        };
        let words = words[..start].iter().chain(&words[start + verb.len()..]).map(|word| (*word).into()).collect();
        Some(Self { settings, words, request, extras: Vec::new(), is_plain: start == 0 && command != "bun" })
    }

    pub fn read(mut self) -> Result<PackageRequest, LauncherError> {
        let target = loop {
            let word = self.words.pop_front().ok_or(LauncherError::NoPackage)?;
            if !word.starts_with('-') {
                break word;
            }
            self.read_option(&word)?;
        };
        self.read_target(target)?;
        self.read_specs()?;
        self.read_env_files();
        let is_npm = self.request.launcher == Launcher::NpmExec;
        self.request.args = self.words.into_iter().skip_while(|word| is_npm && word == "--").collect();
        if self.settings.sandbox.danger_unconfined && !self.is_plain {
            return Err(LauncherError::OptionsOutsideSandbox);
        }
        Ok(self.request)
    }

    fn read_option(&mut self, word: &str) -> Result<(), LauncherError> {
        let request = &mut self.request;
        let (flag, joined) = flag_and_value(request.launcher, word);
        let (meaning, takes_value) =
            meaning_of(request.launcher, flag).ok_or_else(|| LauncherError::UnknownOption(flag.into()))?;
        let given = match joined {
            None if takes_value => {
                Some(self.words.pop_front().ok_or_else(|| LauncherError::MissingValue(flag.into()))?)
            }
            joined => joined.map(String::from),
        };
        let value = given.clone().unwrap_or("true".into());
        self.is_plain &= matches!(
            meaning,
            Meaning::Harmless | Meaning::Isolated | Meaning::Package | Meaning::With | Meaning::Python
        );
        match meaning {
            Meaning::Harmless | Meaning::Idle => {}
            Meaning::Package => request.specs.push(value),
            Meaning::With => self.extras.extend(requirements_in(&value)),
            Meaning::Python => request.python = Some(value),
            Meaning::InstalledOnly => request.needs_installed = true,
            Meaning::Isolated => request.prefers_installed = false,
            Meaning::Variable(name) => {
                let earlier = request.options.remove(&name).zip(separator_of(&name));
                let earlier = earlier.map(|(earlier, separator)| earlier + separator).unwrap_or_default();
                request.options.insert(name, earlier + &value);
            }
            Meaning::Translated(name, text) => _ = request.options.insert(name.into(), text.replace("{}", &value)),
            Meaning::Argument(flag) => {
                request.installer_args.push(flag + &given.map(|value| format!("={value}")).unwrap_or_default());
            }
            Meaning::PipArguments => {
                let inner = shlex::split(&value).ok_or_else(|| LauncherError::MissingValue(flag.into()))?;
                let rest = std::mem::replace(&mut self.words, inner.into());
                while let Some(word) = self.words.pop_front() {
                    self.read_option(&word)?;
                }
                self.words = rest;
            }
            Meaning::EnvFile => request.start.env_files.push(value),
            Meaning::NoEnvFile => _ = request.options.insert("UV_NO_ENV_FILE".into(), value),
            Meaning::Directory => request.start.directory = Some(value),
            Meaning::NodeOptions => request.start.node_options = Some(value),
            Meaning::RunWithBun => request.start.uses_bun = true,
        }
        Ok(())
    }

    /// `target` is the first word that is no option. It names a package, or a program if an option named the package.
    fn read_target(&mut self, target: String) -> Result<(), LauncherError> {
        let request = &mut self.request;
        let is_git = Repository::read(request.ecosystem, &target).is_some();
        if !request.specs.is_empty() || (request.ecosystem == Ecosystem::Pypi && !is_git) {
            request.program = Some(python_name(&target).into());
        }
        if request.specs.is_empty() && request.launcher == Launcher::Uvx && python_name(&target) == "python" {
            // As in `uvx --with app python@3.12 -m app`.
            request.python = target.strip_prefix("python@").map(String::from).or(request.python.take());
            (request.prefers_installed, self.is_plain) = (false, false);
        } else if request.specs.is_empty() {
            request.specs.push(target);
        }
        request.specs.append(&mut self.extras);
        if request.specs.is_empty() { Err(LauncherError::NoPackage) } else { Ok(()) }
    }

    fn read_specs(&mut self) -> Result<(), LauncherError> {
        let request = &mut self.request;
        request.wants_latest = request.ecosystem == Ecosystem::Pypi
            && request.specs[0].ends_with("@latest")
            && is_registry_spec(&request.specs[0]);
        for spec in &mut request.specs {
            if let Some(repository) = Repository::read(request.ecosystem, spec) {
                request.repositories.push(repository);
                // The lock records the specs.
                *spec = without_logins(spec);
            } else if !is_registry_spec(spec) {
                return Err(LauncherError::NotInRegistry(without_logins(spec)));
            } else if request.ecosystem == Ecosystem::Pypi {
                *spec = spec.trim_end_matches("@latest").replacen('@', "==", 1);
            }
        }
        self.is_plain &= request.repositories.is_empty();
        request.prefers_installed &= !request.wants_latest
            && request.repositories.is_empty()
            && request.installer_args.is_empty()
            && !request.options.contains_key("UV_WITH_REQUIREMENTS");
        Ok(())
    }

    /// uv also takes the names of these files from its variables.
    fn read_env_files(&mut self) {
        let (request, env) = (&mut self.request, &self.settings.env);
        let variable = |name| request.options.get(name).or(env.get(name)).filter(|_| request.launcher == Launcher::Uvx);
        if variable("UV_NO_ENV_FILE").is_some_and(|flag| !["", "0", "false"].contains(&flag.as_str())) {
            request.start.env_files.clear();
        } else if let Some(files) = variable("UV_ENV_FILE").filter(|_| request.start.env_files.is_empty()) {
            request.start.env_files = files.split_whitespace().map(Into::into).collect();
        }
    }
}

/// Splits `--flag=value`, and uv's `-p3.12`.
fn flag_and_value(launcher: Launcher, word: &str) -> (&str, Option<&str>) {
    let short = word.split_at_checked(2).filter(|(flag, value)| {
        launcher == Launcher::Uvx && !value.is_empty() && meaning_of(launcher, flag).is_some_and(|(_, takes)| takes)
    });
    let short = short.map(|(flag, value)| (flag, value.trim_start_matches('=')));
    short.or(word.split_once('=')).map_or((word, None), |(flag, value)| (flag, Some(value)))
}

/// `--with a,b` names two packages, but `a>1,<2` and `a[b,c]` name one.
fn requirements_in(list: &str) -> Vec<String> {
    let mut requirements: Vec<String> = Vec::new();
    for part in list.split(',') {
        let starts_name = part.trim_start().starts_with(|first: char| first.is_ascii_alphanumeric());
        match requirements.last_mut() {
            Some(last) if !starts_name || last.contains('[') != last.contains(']') => *last += &format!(",{part}"),
            _ => requirements.push(part.trim().into()),
        }
    }
    requirements
}

fn is_registry_spec(spec: &str) -> bool {
    let unscoped = spec.strip_prefix('@').and_then(|scoped| scoped.split_once('/')).map_or(spec, |(_, name)| name);
    let is_archive = [".tgz", ".tar.gz", ".whl", ".zip"].iter().any(|ending| spec.ends_with(ending));
    unscoped.starts_with(|first: char| first.is_ascii_alphanumeric())
        && !spec.contains([':', '#', '$', '\n', '\r', '\\'])
        && !unscoped.contains('/')
        && !is_archive
}
