//! Built-in knowledge of popular servers: the grants that they need, and what their tools really do.
//! The data is in `profiles/`. The user's config outranks it.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::config::package::{Ecosystem, PackageRequest};
use crate::config::{Glob, Grants, OnChange, SecretConfig, ServerConfig, ToolConfig};
use crate::hosts;

macro_rules! known {
    ($($name:literal $ecosystem:ident $package:literal $program:literal,)*) => {
        &[$(ProfileSource { name: $name, ecosystem: Ecosystem::$ecosystem, package: $package, program: $program, text: include_str!(concat!("../../profiles/", $name, ".toml")) }),*]
    };
}

const KNOWN: &[ProfileSource] = known![
    "atlassian" Pypi "mcp-atlassian" "mcp-atlassian",
    "brave-search" Npm "@brave/brave-search-mcp-server" "brave-search-mcp-server",
    "context7" Npm "@upstash/context7-mcp" "context7-mcp",
    "desktop-commander" Npm "@wonderwhy-er/desktop-commander" "desktop-commander",
    "everything" Npm "@modelcontextprotocol/server-everything" "mcp-server-everything",
    "fetch" Pypi "mcp-server-fetch" "mcp-server-fetch",
    "filesystem" Npm "@modelcontextprotocol/server-filesystem" "mcp-server-filesystem",
    "git" Pypi "mcp-server-git" "mcp-server-git",
    "github" Npm "@modelcontextprotocol/server-github" "mcp-server-github",
    "markitdown" Pypi "markitdown-mcp" "markitdown-mcp",
    "memory" Npm "@modelcontextprotocol/server-memory" "mcp-server-memory",
    "notion" Npm "@notionhq/notion-mcp-server" "notion-mcp-server",
    "playwright" Npm "@playwright/mcp" "playwright-mcp",
    "postgres" Npm "@modelcontextprotocol/server-postgres" "mcp-server-postgres",
    "sequential-thinking" Npm "@modelcontextprotocol/server-sequential-thinking" "mcp-server-sequential-thinking",
    "sqlite" Pypi "mcp-server-sqlite" "mcp-server-sqlite",
    "supabase" Npm "@supabase/mcp-server-supabase" "mcp-server-supabase",
    "time" Pypi "mcp-server-time" "mcp-server-time",
];

/// A built-in profile's text, with the package and the program that it is for.
struct ProfileSource {
    name: &'static str,
    ecosystem: Ecosystem,
    package: &'static str,
    program: &'static str,
    text: &'static str,
}

/// What Toolweir knows of one popular server.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub name: &'static str,
    pub tools: IndexMap<Glob, ToolConfig>,
    pub offer: Option<OfferedRules>,
    pub earlier_offer: Option<EarlierOffer>,
    /// Read-only paths that count as its runtime, not as the user's data.
    pub runtime: Vec<String>,
    /// Hosts that it calls for its makers' sake. They are refused without a question.
    pub blocked_hosts: Vec<String>,
    pub data_file: Option<DataFile>,
    /// A variable that must point at the first `runtime` path that exists, since its home is not the user's.
    pub browsers_variable: Option<String>,
    /// It gets no program on its `PATH` but its own runtime.
    pub bare_path: bool,
    /// A folder in the working directory where it leaves files for the client.
    pub output_folder: Option<String>,
    /// A variable that must name that folder, since the server takes a temporary one if it cannot write all around it.
    pub output_variable: Option<String>,
    on_change: Option<OnChange>,
    sandbox: Grants,
    env: BTreeMap<String, String>,
    extra_arguments: Vec<String>,
    /// Variables whose values the server never needs to see.
    credentials: Vec<String>,
    /// Flags and variables with a token in their values that the server never needs to see.
    pub(crate) tokens_in: Vec<String>,
    /// The hosts that its credentials are for. If there are none, they are for all its hosts.
    credential_hosts: Vec<String>,
    /// Its arguments are the folders that it works in.
    paths_in_arguments: bool,
    /// Its arguments are the addresses of the services that it uses.
    hosts_in_arguments: bool,
    /// Variables that hold such addresses.
    hosts_in_variables: Vec<String>,
    /// Flags that name the repository that it works in.
    repository_flags: Vec<String>,
    /// The flag that names its database, and the file that it takes without one.
    database: Option<(String, String)>,
}

/// The one file in which a server keeps the user's data, and the variable that names it.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataFile {
    pub variable: String,
    pub name: String,
    /// Where the server kept it before Toolweir, relative to its package.
    pub in_package: String,
}

/// `allow` rules that review offers to write into the config.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OfferedRules {
    pub needs_loopback_only: bool,
    pub summary: String,
    pub when: String,
    pub tools: Vec<String>,
}

/// A condition that review has written into users' configs, and that let through more than its summary said.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EarlierOffer {
    pub when: String,
    /// What must hold too.
    pub needs: super::Condition,
}

/// `settings` with its profile, if it has one, filling in what the config leaves unsaid.
/// `home` is the user's home folder, which no profile grants for the sake of one data file.
pub fn applied(mut settings: ServerConfig, home: &Path) -> ServerConfig {
    if let Some((known, own_arguments)) = recognise(&settings) {
        let profile = Profile { name: known.name, ..toml::from_str(known.text).expect("the tests load every profile") };
        profile.fill_in(&mut settings, &own_arguments, home);
        settings.builtin = Some(profile.into());
    }
    settings
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    KNOWN.iter().map(|known| known.name)
}

/// Finds a server's profile and its own arguments. This goes by the package or program that the user's command line
/// names, never by what a server says of itself.
fn recognise(settings: &ServerConfig) -> Option<(&'static ProfileSource, Vec<String>)> {
    let request = PackageRequest::read(settings).and_then(Result::ok);
    if let Some(name) = &settings.profile {
        return Some((
            KNOWN.iter().find(|known| known.name == name)?,
            request.map_or_else(|| settings.args.clone(), |request| request.args),
        ));
    }
    if let Some(request) = request {
        let is_it = |known: &&ProfileSource| {
            known.ecosystem == request.ecosystem
                && known.package == request.name()
                && request.program.as_deref().is_none_or(|program| program == known.program)
        };
        return Some((KNOWN.iter().find(is_it)?, request.args));
    }
    let program = Path::new(settings.command.as_ref()?).file_name()?;
    KNOWN.iter().find_map(|known| {
        let skipped = match &settings.args[..] {
            _ if program == known.program => 0,
            [script, ..] if program == "node" && script.contains(&format!("node_modules/{}/", known.package)) => 1,
            [flag, module, ..] if flag == "-m" && *module == known.package.replace('-', "_") => 2,
            _ => return None,
        };
        Some((known, settings.args[skipped..].to_vec()))
    })
}

impl Profile {
    /// Whether its grants are for a data file, whose folder the server would make itself.
    pub fn keeps_data(&self) -> bool {
        self.database.is_some() || self.data_file.is_some()
    }

    /// Those of the granted hosts that its credentials are for.
    pub(crate) fn hosts_for_credentials(&self, net: &[String]) -> Vec<String> {
        let hosts = if self.credential_hosts.is_empty() { net } else { &self.credential_hosts };
        hosts.iter().filter(|host| net.contains(host) && !host.starts_with('*')).cloned().collect()
    }

    fn fill_in(&self, settings: &mut ServerConfig, arguments: &[String], home: &Path) {
        let mut write = self.sandbox.write.clone();
        if self.paths_in_arguments {
            write.extend(arguments.iter().filter(|argument| !argument.starts_with('-')).cloned());
            if write.is_empty() && !settings.sandbox.danger_unconfined {
                write.push(Grants::ROOTS.into());
                let granted = settings.sandbox.paths().cloned().collect::<Vec<_>>();
                settings.args.extend(if granted.is_empty() { write.clone() } else { granted });
            }
        }
        if !self.repository_flags.is_empty() {
            write.push(
                self.repository_flags.iter().find_map(|flag| value_of(flag, arguments)).unwrap_or(Grants::ROOTS).into(),
            );
        }
        write.extend(
            self.database.iter().map(|(flag, usual)| folder_of(value_of(flag, arguments).unwrap_or(usual), home)),
        );
        if let Some(data) = &self.data_file {
            match settings.env.get(&data.variable).filter(|path| path.contains('/') || path.contains('$')) {
                Some(path) => write.push(folder_of(path, home)),
                None => settings.sandbox.lasting_home = Some(true),
            }
        }
        if settings.sandbox.paths().next().is_none() {
            settings.sandbox.write = write;
        }

        let in_arguments = arguments.iter().filter(|argument| self.hosts_in_arguments && !argument.starts_with('-'));
        let addresses = in_arguments.chain(self.hosts_in_variables.iter().filter_map(|name| settings.env.get(name)));
        let mut net: Vec<_> = self
            .sandbox
            .hosts()
            .iter()
            .cloned()
            .chain(addresses.filter_map(|address| hosts::of_address(address)))
            .collect();
        net.dedup();
        let net = settings.sandbox.net.get_or_insert(net);
        let hosts = self.hosts_for_credentials(net);
        for name in self.credentials.iter().filter(|name| settings.env.contains_key(*name) && !hosts.is_empty()) {
            settings.secrets.entry(name.clone()).or_insert_with(|| SecretConfig {
                from: "env".into(),
                hosts: hosts.clone(),
                header: None,
            });
        }

        settings.sandbox.lasting_home = settings.sandbox.lasting_home.or(self.sandbox.lasting_home);
        settings.sandbox.unix_sockets |= self.sandbox.unix_sockets;
        settings.on_change = settings.on_change.or(self.on_change);
        for (name, value) in &self.env {
            settings.env.entry(name.clone()).or_insert_with(|| value.clone());
        }
        if !settings.sandbox.danger_unconfined {
            settings.args.extend(self.extra_arguments.iter().filter(|extra| !arguments.contains(extra)).cloned());
        }
    }
}

fn value_of<'a>(flag: &str, arguments: &'a [String]) -> Option<&'a str> {
    let joined = arguments.iter().find_map(|argument| argument.strip_prefix(flag)?.strip_prefix('='));
    joined.or_else(|| arguments.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].as_str()))
}

/// What to grant for a data file: its folder, since its journal and drafts go there too. If that folder is a home or a
/// project, it is too much, and only the file is granted.
fn folder_of(file: &str, home: &Path) -> String {
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    let depth = folder.split('/').filter(|part| !part.is_empty()).count();
    let is_home = folder == "/root" || (depth <= 2 && (folder.starts_with("/home") || folder.starts_with("/Users")));
    if is_home || home.starts_with(folder) || ["", ".", "~", "${HOME}"].contains(&folder) {
        file.into()
    } else {
        folder.into()
    }
}
