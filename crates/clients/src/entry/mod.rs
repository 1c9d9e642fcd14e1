//! One server in a client's file, whichever of the many shapes it has.

pub(crate) mod keys;
pub(crate) mod mcp_remote;
pub(crate) mod oauth;
mod obstacle;
mod read;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolweir_policy::config::ServerConfig;

pub use self::obstacle::Obstacle;
use crate::document::values::member;

/// One server in a client's file.
#[derive(Debug)]
pub struct ServerEntry {
    /// The keys that lead to it in the file. The last one is its name.
    pub keys: Vec<String>,
    /// The project that it belongs to, or `None` if it is for all of the user's projects.
    pub project: Option<PathBuf>,
    pub is_off: bool,
    /// What it starts, in Toolweir's terms, with no grants.
    pub settings: ServerConfig,
    /// The command that it really starts, if that only relays to the remote server in `settings`.
    pub relay: Option<ServerConfig>,
    /// The variables that the client must hand to the gateway: each one's name, and how the client writes it.
    pub forwarded: BTreeMap<String, String>,
    /// Why it would not work as it does now if it were guarded.
    pub obstacle: Option<Obstacle>,
    /// How the client wrote each text in `settings`.
    pub(crate) spellings: BTreeMap<String, String>,
}

/// The one server that a guarded entry has the gateway run.
#[derive(Debug, PartialEq)]
pub struct GuardedTarget<'a> {
    pub server: &'a str,
    pub config: Option<&'a str>,
}

impl ServerEntry {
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

    /// Reads which server it has Toolweir run. Returns `None` unless its command line is one that `init` writes.
    pub fn target(&self) -> Option<GuardedTarget<'_>> {
        let args: Vec<_> = self.settings.args.iter().map(String::as_str).collect();
        match args[..] {
            _ if !self.is_guarded() => None,
            ["run", server] => Some(GuardedTarget { server, config: None }),
            ["run", server, "--config", config] => Some(GuardedTarget { server, config: Some(config) }),
            _ => None,
        }
    }

    /// Whether `settings` start the same program with the same variables, or name the same address and headers.
    pub fn starts(&self, settings: &ServerConfig) -> bool {
        let own = self.relay.as_ref().filter(|_| settings.command.is_some()).unwrap_or(&self.settings);
        let is_same = |own: &BTreeMap<String, String>, other: &BTreeMap<String, String>| {
            own.keys().eq(other.keys())
                && own.values().zip(other.values()).all(|(own, other)| is_same_value(own, other))
        };
        (&own.command, &own.args, &own.url) == (&settings.command, &settings.args, &settings.url)
            && is_same(&own.env, &settings.env)
            && is_same(&own.headers, &settings.headers)
    }

    /// Whether git tracks its file. Such an entry's project is a relative path, since each checkout is somewhere else.
    pub(crate) fn is_shared(&self) -> bool {
        self.project.as_ref().is_some_and(|project| project.is_relative())
    }

    /// Finds this entry in the `content` of its file.
    pub fn value_in<'a>(&self, content: &'a mut Value) -> &'a mut Value {
        self.keys.iter().fold(content, |value, key| member(value, key))
    }

    /// Finds the object that holds its command or address.
    pub(crate) fn launch_in<'a>(&self, content: &'a mut Value) -> &'a mut Value {
        let value = self.value_in(content);
        if value["transport"].is_object() { &mut value["transport"] } else { value }
    }
}

/// Compares two values, and counts `${NAME}` and `${NAME:-}` as the same.
pub(crate) fn is_same_value(one: &str, other: &str) -> bool {
    one.replace(":-}", "}") == other.replace(":-}", "}")
}
