//! The paths and hosts that a server's own arguments and variables name.

use std::path::Path;

use toolweir_inspect::definition::name_words;

use super::{Basis, FileKind, Proposal, Surroundings, has_word, without_repeats};
use crate::config::package::PackageRequest;
use crate::config::variables;
use crate::hosts;

/// Variables that steer the runtime or the installer, and how the names of more of those start.
const NOT_THE_SERVERS: [&str; 7] = ["PATH", "HOME", "TMPDIR", "TMP", "TEMP", "SHELL", "PWD"];
const NOT_THE_SERVERS_STARTS: [&str; 5] = ["UV_", "NPM_CONFIG_", "PIP_", "XDG_", "LD_"];

/// An address under such a name is one that the server listens on, or passes through, or only tells others.
const NOT_A_DESTINATION: &str = "listen bind proxy redirect callback origin origins cors blocked deny exclude fastmcp";

/// A path under such a name is one that the server only reads.
const ONLY_READ: &str = "config conf settings kubeconfig cert certs certificate ca key keyfile credentials token secret \
    secrets spec schema template templates prompt prompts env envfile executable binary bin pythonpath classpath modules";

const SETTINGS_ENDINGS: [&str; 8] = ["toml", "yaml", "yml", "ini", "conf", "pem", "crt", "key"];

/// The usual ports of services beside [`hosts::DATABASES`], by how their addresses and variables start.
const OTHER_PORTS: [(&str, u16); 9] = [
    ("pg", 5432),
    ("mariadb", 3306),
    ("mssql", 1433),
    ("sqlserver", 1433),
    ("neo4j", 7687),
    ("bolt", 7687),
    ("amqps", 5671),
    ("amqp", 5672),
    ("nats", 4222),
];

/// One argument or variable.
struct Setting {
    /// The words of its flag or variable. An argument without a flag has none.
    name: Vec<String>,
    written: String,
    /// With its variables filled in.
    value: String,
    /// It is new since the user last approved the launch.
    is_new: bool,
}

/// The grants that the entry names and the server lacks.
///
/// `variable` looks up a `${NAME}`, and the value of a secret. `is_new` tells whether a field of the launch, such as
/// `args` or `env.DATA`, is not yet approved: what the user has left ungranted before is not brought up again.
pub fn named_by_entry(
    around: &Surroundings<'_>,
    variable: &dyn Fn(&str) -> Option<String>,
    is_new: &dyn Fn(&str) -> bool,
) -> Vec<Proposal> {
    let (server, settings) = (around.settings, Setting::all(around, variable, is_new));
    let is_read_only = settings.iter().any(Setting::says_read_only);
    // Where a profile or the user has settled a well-known server's paths or hosts, they know best.
    let wants_paths = server.builtin.is_none() || server.sandbox.paths().next().is_none();
    let wants_hosts = server.builtin.is_none() || server.hosts().next().is_none();
    let mut proposals = Vec::new();
    for setting in settings.iter().filter(|setting| setting.is_new) {
        if wants_hosts {
            proposals.extend(setting.hosts(&settings).into_iter().filter_map(|host| around.host(host, Basis::Entry)));
        }
        if wants_paths {
            proposals.extend(setting.paths(around, is_read_only));
        }
    }
    without_repeats(proposals)
}

impl Setting {
    fn all(
        around: &Surroundings<'_>,
        variable: &dyn Fn(&str) -> Option<String>,
        is_new: &dyn Fn(&str) -> bool,
    ) -> Vec<Self> {
        let server = around.settings;
        let setting = |name: &str, written: &str, field: &str| {
            // An unset password must not hide the host behind it.
            let value = variables::expand(written, variable).or_else(|_| {
                variables::expand(written, |name| variable(name).or(written.contains('@').then(String::new)))
            });
            Self {
                name: name_words(name),
                written: written.into(),
                value: value.unwrap_or_default(),
                is_new: is_new(field),
            }
        };
        let (arguments, mut settings) = (own_arguments(around), Vec::new());
        for (position, argument) in arguments.iter().enumerate() {
            let flag = arguments[..position].last().filter(|flag| flag.starts_with('-') && !flag.contains('='));
            settings.push(match argument.split_once('=').filter(|(name, _)| !name.contains(['/', ' ', ':'])) {
                Some((name, value)) if argument.starts_with('-') => setting(name, value, "args"),
                None if argument.starts_with('-') => setting(argument, "", "args"),
                _ => setting(flag.map_or("", String::as_str), argument, "args"),
            });
        }
        for (name, value) in server.env.iter().filter(|(name, _)| is_the_servers(name)) {
            settings.push(setting(name, value, &format!("env.{name}")));
        }
        for name in server.secrets.keys().filter(|name| !server.env.contains_key(*name)) {
            // Only an address is of use, and nothing else of a secret may end up on the screen.
            let secret = setting(name, &format!("${{{name}}}"), &format!("secrets.{name}"));
            settings.extend(Some(secret).filter(|secret| secret.value.contains("://")));
        }
        settings
    }

    fn says_read_only(&self) -> bool {
        let is_on = ["", "1", "true", "yes", "on"].contains(&self.value.to_ascii_lowercase().as_str());
        is_on && self.name.concat().ends_with("readonly") && !has_word(&self.name, "no")
    }

    /// `all` may hold the port that goes with it.
    fn hosts(&self, all: &[Self]) -> Vec<String> {
        if has_word(&self.name, NOT_A_DESTINATION) {
            return Vec::new();
        }
        if self.value.contains("://") {
            return hosts_in_addresses(&self.value);
        }
        let name = self.name.concat();
        let Some(stem) = ["host", "hostname"].iter().find_map(|word| name.strip_suffix(word)) else {
            return Vec::from_iter(host_in_pairs(&self.value));
        };
        let port = all.iter().find(|other| other.name.concat() == format!("{stem}port") && !other.value.is_empty());
        Vec::from_iter(with_port(&self.value, port.map(|port| port.value.clone()).or_else(|| usual_port(stem))))
    }

    fn paths(&self, around: &Surroundings<'_>, is_read_only: bool) -> Vec<Proposal> {
        let only_reads = is_read_only || has_word(&self.name, ONLY_READ) || self.name == ["node", "path"];
        let names_project = self.value.is_empty() && has_word(&self.name, "cwd");
        if names_project || [".", "./"].contains(&self.value.as_str()) {
            return Vec::from_iter(around.project(!only_reads, Basis::Entry));
        }
        if let Some(whole) = self.path(around, &self.value, only_reads) {
            return vec![whole];
        }
        let pieces = match self.value.split_once("://") {
            // `sqlite:///a/b.db` is relative to some libraries, and absolute to others.
            Some((_, path)) if path.starts_with('/') => {
                let path = path.split('?').next().unwrap_or_default();
                let readings = [&path[1..], path].into_iter();
                return Vec::from_iter(readings.filter_map(|path| self.path(around, path, only_reads)).take(1));
            }
            Some(_) => return Vec::new(),
            None => self.value.split([',', ':', ';']).map(str::trim),
        };
        pieces.filter(|piece| *piece != self.value).filter_map(|piece| self.path(around, piece, only_reads)).collect()
    }

    fn path(&self, around: &Surroundings<'_>, text: &str, only_reads: bool) -> Option<Proposal> {
        let is_anchored = ["/", "~/", "./", "../"].iter().any(|start| text.starts_with(start));
        let is_list = [":/", ",/", ";/", ":~", ",~", ";~", ", "].iter().any(|joint| text.contains(joint));
        // A bare word such as `stdio` may happen to be a folder's name too.
        let is_called_path = self.name.last().is_some_and(|word| crate::paths::is_path_name(word));
        if text.is_empty() || !(is_anchored || is_called_path || text.contains(['/', '.'])) {
            return None;
        }
        let real = around.paths.real_from(&around.cwd, text)?;
        let has_ending = |endings: &[&str]| real.extension().is_some_and(|own| endings.iter().any(|it| own == *it));
        let writes = !only_reads
            && around.protection_of(&real).is_none()
            && !has_ending(&SETTINGS_ENDINGS)
            && !around.scripts.iter().any(|script| script.starts_with(&real));
        let writes = match (around.kind_of)(&real) {
            Some(FileKind::Program) if around.scripts.contains(&real) => return None,
            Some(FileKind::Program) => false,
            Some(FileKind::Folder | FileKind::Data) => writes,
            // The server is to make it. `/api`, whose folder is `/`, is more likely a part of an address.
            None => {
                let folder = real.parent().filter(|folder| folder.parent().is_some())?;
                (writes && is_anchored && !is_list && (around.kind_of)(folder) == Some(FileKind::Folder))
                    .then_some(true)?
            }
        };
        // The user chose to grant only a read of it.
        if around.readable.iter().any(|granted| real.starts_with(granted)) {
            return None;
        }
        // A client may start the server in any folder, and `..` must not lead to the home there.
        let text = match text {
            _ if text.split('/').any(|part| part == "..") => &around.shortened(&real)?,
            _ if text == self.value && !self.written.contains("${") => text,
            _ if text == self.value && !around.settings.secrets.keys().any(|name| self.written.contains(name)) => {
                &self.written
            }
            _ => &around.shortened(&real)?,
        };
        around.path(text, &real, writes, Basis::Entry)
    }
}

fn is_the_servers(variable: &str) -> bool {
    let name = variable.to_ascii_uppercase();
    !NOT_THE_SERVERS.contains(&name.as_str()) && !NOT_THE_SERVERS_STARTS.iter().any(|start| name.starts_with(start))
}

/// The arguments that are for the server, and not for its launcher or its interpreter.
fn own_arguments(around: &Surroundings<'_>) -> Vec<String> {
    if let Some(Ok(request)) = PackageRequest::read(around.settings) {
        return request.args;
    }
    let arguments = &around.settings.args;
    let is_script = |argument: &String| {
        let name = Path::new(argument).file_name();
        argument == "-m" || around.scripts.iter().any(|script| script.file_name() == name)
    };
    arguments[arguments.iter().position(is_script).map_or(0, |script| script + 1)..].to_vec()
}

/// Each host of each address in `text`. A database's address may name several, with commas between.
fn hosts_in_addresses(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (at, mark) in text.match_indices("://") {
        let is_scheme_letter = |letter: char| letter.is_ascii_alphanumeric() || letter == '+';
        let scheme = text[..at].rsplit(|letter| !is_scheme_letter(letter)).next().unwrap_or_default().to_lowercase();
        let authority = text[at + mark.len()..].split(['/', '?', '#', ' ', '"', '\'', '\\']).next().unwrap_or_default();
        let list = authority.rsplit('@').next().unwrap_or_default().split(';').next().unwrap_or_default();
        let port = usual_port(&scheme);
        // Any other scheme may be a server's own way to name its things.
        let is_network = port.is_some() || ["http", "https", "ws", "wss"].contains(&scheme.as_str());
        // In `https://a,https://b` the last piece is the next address's scheme.
        let hosts = list.split(',').filter(|host| !host.ends_with(':') && !host.contains('*'));
        for host in hosts.filter(|host| is_network || host.contains(':')) {
            // DNS names the members of such a cluster, and each must be in the domain of the name that was looked up.
            let domain =
                host.split_once('.').filter(|(_, domain)| scheme.ends_with("+srv") && domain.matches('.').count() > 1);
            let members = domain.map(|(_, domain)| format!("*.{domain}"));
            found.extend(
                members.iter().map(String::as_str).chain([host]).filter_map(|host| with_port(host, port.clone())),
            );
        }
    }
    found
}

/// The host of `host=db port=5432`, or of `Server=db,1433;Database=shop`.
fn host_in_pairs(text: &str) -> Option<String> {
    let pairs = || text.split(if text.contains(';') { ';' } else { ' ' }).filter_map(|pair| pair.split_once('='));
    let value_of = |keys: &[&str]| {
        pairs().find(|(key, _)| keys.contains(&key.trim().to_lowercase().as_str())).map(|(_, value)| value.trim())
    };
    value_of(&["dbname", "database", "initial catalog", "user", "user id", "port"])?;
    let (host, usual) = value_of(&["host"])
        .map(|host| (host, "pg"))
        .or(value_of(&["server", "data source"]).map(|host| (host, "mssql")))?;
    let host = host.trim_start_matches("tcp:").replace(',', ":");
    with_port(&host, value_of(&["port"]).map(String::from).or_else(|| usual_port(usual)))
}

fn with_port(host: &str, port: Option<String>) -> Option<String> {
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let port = port.filter(|_| !has_port).map(|port| format!(":{port}")).unwrap_or_default();
    let is_plain = !host.is_empty() && host != "*" && !port.contains('*') && !host.ends_with('*');
    is_plain.then(|| format!("{}{port}", host.to_lowercase()))
}

fn usual_port(name: &str) -> Option<String> {
    let mut known = hosts::DATABASES.into_iter().chain(OTHER_PORTS);
    known.find(|(start, _)| name.starts_with(start)).map(|(_, port)| port.to_string())
}
