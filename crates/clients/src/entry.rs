//! One server in a client's file, whichever of the many shapes it has.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolweir_policy::config::ServerConfig;

use crate::Client;
use crate::variables::Translator;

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
}

impl Entry {
    /// `None` for an entry with nothing to start, such as a built-in extension or a bare switch.
    pub(crate) fn read(client: &Client, keys: Vec<String>, value: &Value, project: Option<&Path>) -> Option<Self> {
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
        let args = strings(field(&["args"]));
        if let [line] = &words[..]
            && args.is_empty()
            && line.split(' ').next().is_some_and(|first| !first.contains(['/', '\\']))
        {
            words = shlex::split(line).unwrap_or(words);
        }
        let mut translator = Translator { syntax: client.syntax, project, forwarded: BTreeMap::new() };
        let mut words =
            words.iter().chain(&args).map(|word| translator.translate(word)).collect::<Vec<_>>().into_iter();
        let mut table = |names: &[&str]| -> BTreeMap<_, _> {
            let members = field(names).as_object().into_iter().flatten();
            members.filter_map(|(name, value)| Some((name.clone(), translator.translate(&text(value)?)))).collect()
        };
        let (mut env, mut headers) = (table(&["env", "envs", "environment"]), table(&["headers", "http_headers"]));
        let mut inherited = strings(field(&["env_vars", "env_keys"]));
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
        let settings = match words.next() {
            Some(command) => ServerConfig {
                command: Some(command),
                args: words.collect(),
                env,
                cwd: within(project, single(&["cwd"])),
                ..ServerConfig::default()
            },
            None => ServerConfig {
                url: Some(single(&["httpUrl", "serverUrl", "url", "uri"])?),
                headers,
                ..ServerConfig::default()
            },
        };
        let is_off = value["enabled"] == false || value["disabled"] == true;
        Some(Self { keys, project: project.map(Path::to_owned), is_off, settings, forwarded: translator.forwarded })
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
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn strings(value: &Value) -> Vec<String> {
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
