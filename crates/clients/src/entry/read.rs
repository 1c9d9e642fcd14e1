//! Reads an entry in any client's shape. People copy entries between clients, so every spelling of a key counts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolweir_policy::config::ServerConfig;

use super::{Obstacle, ServerEntry, keys, mcp_remote, oauth};
use crate::apps::variables::Translator;
use crate::document::values::{strings, text};
use crate::{AppId, ClientApp};

impl ServerEntry {
    /// Reads `value`, which lies under `keys` in `file`. Returns `None` for an entry with nothing to start, such as a
    /// built-in extension or a bare switch.
    pub(crate) fn read(
        client: &ClientApp,
        file: &Value,
        keys: Vec<String>,
        value: &Value,
        project: Option<&Path>,
    ) -> Option<Self> {
        let translator =
            Translator { syntax: client.syntax, project, forwarded: BTreeMap::new(), spellings: BTreeMap::new() };
        let mut reader = EntryReader { value, translator };
        let mut words = reader.read_command_line().into_iter();
        let (env, headers) = (reader.read_env(), reader.read_headers());
        let url = reader.read_text(&["httpUrl", "serverUrl", "url", "uri"]).filter(|url| !url.is_empty());
        let (settings, obstacle) = match words.next() {
            Some(command) => {
                let cwd = working_directory(project, reader.read_text(&["cwd"]));
                let args = words.collect();
                let settings = ServerConfig { command: Some(command), args, env, cwd, ..ServerConfig::default() };
                (settings, url.map(|_| Obstacle::CommandAndAddress))
            }
            None => {
                let url = url?;
                let oauth = oauth::read(client, file, value, &mut reader.translator);
                let obstacle = if !url.starts_with("${") && !url.to_ascii_lowercase().starts_with("http") {
                    Some(Obstacle::NotWebAddress)
                } else if client.id == AppId::Goose && !env.is_empty() {
                    Some(Obstacle::GooseHeaderVariables)
                } else {
                    oauth.as_ref().err().cloned()
                };
                let oauth = oauth.unwrap_or_default();
                (ServerConfig { url: Some(url), headers, oauth, ..ServerConfig::default() }, obstacle)
            }
        };
        let (settings, relay, obstacle) = match mcp_remote::remote_behind(&settings) {
            Some(Ok(remote)) => (remote, Some(settings), obstacle),
            other => (settings, None, obstacle.or(other.and_then(Result::err))),
        };
        let obstacle = keys::find_obstacle(value).or(obstacle);
        let is_off = value["enabled"] == false || value["disabled"] == true;
        let Translator { forwarded, spellings, .. } = reader.translator;
        Some(Self {
            keys,
            project: project.map(Path::to_owned),
            is_off,
            settings,
            relay,
            forwarded,
            obstacle,
            spellings,
        })
    }
}

/// Reads the parts of one entry into Toolweir's notation.
struct EntryReader<'a> {
    value: &'a Value,
    translator: Translator<'a>,
}

impl<'a> EntryReader<'a> {
    /// Finds the first of `names` that is set. Cline nests the settings under `transport`, and Zed under `command`.
    fn field(&self, names: &[&str]) -> &'a Value {
        let parts = [&self.value["transport"], &self.value["command"], self.value];
        let mut fields = parts.into_iter().flat_map(|part| names.iter().map(move |name| &part[*name]));
        fields.find(|field| !field.is_null()).unwrap_or(&Value::Null)
    }

    fn read_text(&mut self, names: &[&str]) -> Option<String> {
        text(self.field(names)).map(|text| self.translator.translate(&text))
    }

    fn read_table(&mut self, names: &[&str]) -> BTreeMap<String, String> {
        let members = self.field(names).as_object().into_iter().flatten();
        members.filter_map(|(name, value)| Some((name.clone(), self.translator.translate(&text(value)?)))).collect()
    }

    /// Reads the program and its arguments. The list is empty for a remote server.
    fn read_command_line(&mut self) -> Vec<String> {
        // Only Zed's nested shape has a `path` that is the program.
        let mut words = strings(self.value["command"].get("path").unwrap_or_else(|| self.field(&["command", "cmd"])));
        // Without a command, the first argument would be taken for one.
        let args = if words.is_empty() { Vec::new() } else { strings(self.field(&["args"])) };
        // A whole command line may stand in `command`. A path is never split, since it may have a space in it.
        if let [line] = &words[..]
            && args.is_empty()
            && line.split(' ').next().is_some_and(|first| !first.contains(['/', '\\']))
        {
            words = shlex::split(line).unwrap_or(words);
        }
        words.iter().chain(&args).map(|word| self.translator.translate(word)).collect()
    }

    /// Reads the variables that the entry sets, and those that it has the client pass on.
    fn read_env(&mut self) -> BTreeMap<String, String> {
        let mut env = self.read_table(&["env", "envs", "environment"]);
        let project = self.translator.project.unwrap_or(Path::new(""));
        let env_file = self.read_text(&["envFile"]).map(|path| project.join(path)).filter(|path| path.is_file());
        let env_file = env_file.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
        for name in strings(self.field(&["env_keys"])).into_iter().chain(names_in_env_file(&env_file)) {
            env.entry(name.clone()).or_insert(format!("${{{name}}}"));
        }
        // Codex starts a server whether or not these are set.
        let optional = self.field(&["env_vars"]).as_array().into_iter().flatten();
        for name in optional.filter_map(|variable| text(variable).or_else(|| text(&variable["name"]))) {
            env.entry(name.clone()).or_insert(format!("${{{name}:-}}"));
        }
        env
    }

    /// Reads the headers that the entry spells out, and those that Codex takes from variables.
    fn read_headers(&mut self) -> BTreeMap<String, String> {
        let mut headers = self.read_table(&["headers", "http_headers"]);
        let bearer = text(self.field(&["bearer_token_env_var"])).map(|name| ("Authorization".into(), name, "Bearer "));
        let named = self.field(&["env_http_headers"]).as_object().into_iter().flatten();
        let named = named.filter_map(|(header, name)| Some((header.clone(), text(name)?, "")));
        for (header, name, prefix) in named.chain(bearer) {
            headers.insert(header, format!("{prefix}${{{name}}}"));
            self.translator.forwarded.insert(name, String::new());
        }
        headers
    }
}

/// Resolves `cwd` against the project, so that the server runs there wherever it is reviewed from.
fn working_directory(project: Option<&Path>, cwd: Option<String>) -> Option<String> {
    match project.filter(|project| project.is_absolute()) {
        Some(project) if !cwd.as_ref().is_some_and(|cwd| cwd.starts_with(['$', '~'])) => {
            Some(project.join(cwd.unwrap_or_default()).components().collect::<PathBuf>().display().to_string())
        }
        _ => cwd,
    }
}

/// Lists the variables that a `.env` file sets. The client goes on loading the file, now for the gateway.
fn names_in_env_file(text: &str) -> impl Iterator<Item = String> {
    let names = text
        .lines()
        .filter_map(|line| line.trim_start_matches(['\u{feff}', ' ']).trim_start_matches("export ").split_once('='));
    names
        .map(|(name, _)| name.trim().to_owned())
        .filter(|name| !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'))
}
