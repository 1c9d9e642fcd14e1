//! One server in a client's file, whichever of the many shapes it has.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolweir_policy::config::ServerConfig;

use crate::patch::member;
use crate::variables::Translator;
use crate::{Client, keys, sign_in};

#[derive(Debug)]
pub struct Entry {
    /// The way to it in the file. The last key is its name.
    pub keys: Vec<String>,
    pub project: Option<PathBuf>,
    pub is_off: bool,
    /// What it starts, in Toolweir's terms, with no grants.
    pub settings: ServerConfig,
    /// What only the client can fill in: each variable's name, and the client's own words for it.
    pub forwarded: BTreeMap<String, String>,
    /// Why it would not work as it does now if it were guarded.
    pub obstacle: Option<String>,
    /// The client's own words for each text in `settings`.
    pub(crate) spellings: BTreeMap<String, String>,
}

/// The one server that a guarded entry has the gateway run.
#[derive(Debug, PartialEq)]
pub struct Target<'a> {
    pub server: &'a str,
    pub config: Option<&'a str>,
}

impl Entry {
    /// `None` for an entry with nothing to start, such as a built-in extension or a bare switch.
    pub(crate) fn read(
        client: &Client,
        file: &Value,
        keys: Vec<String>,
        value: &Value,
        project: Option<&Path>,
    ) -> Option<Self> {
        let parts = [&value["transport"], &value["command"], value];
        let field = |names: &[&str]| {
            parts
                .iter()
                .flat_map(|part| names.iter().map(move |name| &part[*name]))
                .find(|found| !found.is_null())
                .unwrap_or(&Value::Null)
        };
        // Only Zed's nested shape has a `path` that is the program.
        let mut words = strings(value["command"].get("path").unwrap_or_else(|| field(&["command", "cmd"])));
        // Without a command, the first argument would be taken for one.
        let args = if words.is_empty() { Vec::new() } else { strings(field(&["args"])) };
        if let [line] = &words[..]
            && args.is_empty()
            && line.split(' ').next().is_some_and(|first| !first.contains(['/', '\\']))
        {
            words = shlex::split(line).unwrap_or(words);
        }
        let mut translator =
            Translator { syntax: client.syntax, project, forwarded: BTreeMap::new(), spellings: BTreeMap::new() };
        let mut words =
            words.iter().chain(&args).map(|word| translator.translate(word)).collect::<Vec<_>>().into_iter();
        let mut table = |names: &[&str]| -> BTreeMap<_, _> {
            let members = field(names).as_object().into_iter().flatten();
            members.filter_map(|(name, value)| Some((name.clone(), translator.translate(&text(value)?)))).collect()
        };
        let (mut env, mut headers) = (table(&["env", "envs", "environment"]), table(&["headers", "http_headers"]));
        let mut inherited = strings(field(&["env_keys"]));
        let env_file =
            text(field(&["envFile"])).map(|path| project.unwrap_or(Path::new("")).join(translator.translate(&path)));
        inherited.extend(
            env_file
                .filter(|path| path.is_file())
                .and_then(|path| std::fs::read_to_string(path).ok())
                .iter()
                .flat_map(|text| names_in(text)),
        );
        inherited.into_iter().for_each(|name| _ = env.entry(name.clone()).or_insert(format!("${{{name}}}")));
        // Codex starts a server whether or not these are set.
        let optional = field(&["env_vars"]).as_array().into_iter().flatten();
        for name in optional.filter_map(|variable| text(variable).or_else(|| text(&variable["name"]))) {
            env.entry(name.clone()).or_insert(format!("${{{name}:-}}"));
        }
        let bearer = text(field(&["bearer_token_env_var"])).map(|name| ("Authorization".into(), name, "Bearer "));
        let from_variables = field(&["env_http_headers"])
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(header, name)| Some((header.clone(), text(name)?, "")));
        for (header, name, prefix) in from_variables.chain(bearer) {
            headers.insert(header, format!("{prefix}${{{name}}}"));
            translator.forwarded.insert(name, String::new());
        }
        let mut single = |names: &[&str]| text(field(names)).map(|text| translator.translate(&text));
        let url = single(&["httpUrl", "serverUrl", "url", "uri"]).filter(|url| !url.is_empty());
        let mut obstacle = keys::obstacle(value);
        let settings = match words.next() {
            Some(command) => {
                obstacle = obstacle.or(url.map(|_| "it has both a command and an address".into()));
                let cwd = within(project, single(&["cwd"]));
                ServerConfig { command: Some(command), args: words.collect(), env, cwd, ..ServerConfig::default() }
            }
            None => {
                let url = url?;
                let is_web = url.starts_with("${") || url.to_ascii_lowercase().starts_with("http");
                let oauth = sign_in::read(client, file, value, &mut translator);
                let obstacles = [
                    (!is_web).then(|| "its address does not start with https:// or http://".into()),
                    (client.name == "goose" && !env.is_empty())
                        .then(|| "only Goose can put its variables into its headers".into()),
                    oauth.as_ref().err().cloned(),
                ];
                obstacle = obstacle.or(obstacles.into_iter().flatten().next());
                ServerConfig { url: Some(url), headers, oauth: oauth.unwrap_or_default(), ..ServerConfig::default() }
            }
        };
        let is_off = value["enabled"] == false || value["disabled"] == true;
        let Translator { forwarded, spellings, .. } = translator;
        Some(Self { keys, project: project.map(Path::to_owned), is_off, settings, forwarded, obstacle, spellings })
    }

    pub fn name(&self) -> &str {
        self.keys.last().map_or("", String::as_str)
    }

    /// Whether it starts Toolweir.
    pub fn is_guarded(&self) -> bool {
        self.settings
            .command
            .as_deref()
            .is_some_and(|command| Path::new(command).file_stem().is_some_and(|name| name == "toolweir"))
    }

    /// `None` unless it starts Toolweir the way that `init` writes it.
    pub fn target(&self) -> Option<Target<'_>> {
        let args: Vec<_> = self.settings.args.iter().map(String::as_str).collect();
        match args[..] {
            _ if !self.is_guarded() => None,
            ["run", server] => Some(Target { server, config: None }),
            ["run", server, "--config", config] => Some(Target { server, config: Some(config) }),
            _ => None,
        }
    }

    /// Whether `settings` start the same program with the same variables, or name the same address and headers.
    pub fn starts(&self, settings: &ServerConfig) -> bool {
        let own = &self.settings;
        let is_same = |own: &BTreeMap<String, String>, other: &BTreeMap<String, String>| {
            own.keys().eq(other.keys())
                && own.values().zip(other.values()).all(|(own, other)| is_same_value(own, other))
        };
        (&own.command, &own.args, &own.url) == (&settings.command, &settings.args, &settings.url)
            && is_same(&own.env, &settings.env)
            && is_same(&own.headers, &settings.headers)
    }

    /// Whether its file is for every member of a project, wherever they keep it.
    pub(crate) fn is_shared(&self) -> bool {
        self.project.as_ref().is_some_and(|project| project.is_relative())
    }

    pub fn value_in<'a>(&self, content: &'a mut Value) -> &'a mut Value {
        self.keys.iter().fold(content, |value, key| member(value, key))
    }

    /// The object that holds its command or address.
    pub(crate) fn launch_in<'a>(&self, content: &'a mut Value) -> &'a mut Value {
        let value = self.value_in(content);
        if value["transport"].is_object() { &mut value["transport"] } else { value }
    }
}

/// A variable that is passed on is the same one whether or not it may be unset.
pub(crate) fn is_same_value(one: &str, other: &str) -> bool {
    one.replace(":-}", "}") == other.replace(":-}", "}")
}

pub(crate) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(crate) fn strings(value: &Value) -> Vec<String> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(text).collect()
}

/// A project's server runs in that project, wherever it is reviewed from.
fn within(project: Option<&Path>, cwd: Option<String>) -> Option<String> {
    match project.filter(|project| project.is_absolute()) {
        Some(project) if !cwd.as_ref().is_some_and(|cwd| cwd.starts_with(['$', '~'])) => {
            Some(project.join(cwd.unwrap_or_default()).components().collect::<PathBuf>().display().to_string())
        }
        _ => cwd,
    }
}

/// The variables that a `.env` file sets. The client goes on loading it, now for the gateway.
fn names_in(text: &str) -> impl Iterator<Item = String> {
    let names = text
        .lines()
        .filter_map(|line| line.trim_start_matches(['\u{feff}', ' ']).trim_start_matches("export ").split_once('='));
    names
        .map(|(name, _)| name.trim().to_owned())
        .filter(|name| !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'))
}
