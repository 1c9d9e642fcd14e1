//! A question about hosts or paths: what a yes grants, and the words for it.

use toolweir_wire::{Doc, Object, array, quote};

use super::budget::AccessKind;
use crate::config::{Grants, ServerConfig};
use crate::prose::list;
use crate::servers::StandingGrant;

/// What fits into a client's dialog, so that nothing can be hidden behind a long list.
const HOST_COLUMNS: usize = 145;
const MOST_PATHS: usize = 4;

/// How many of a server's present grants of one kind a question spells out.
const MOST_NAMED: usize = 4;

/// Stands between the hosts or paths in a question's subject.
const SEPARATOR: &str = ", ";

/// A file or a folder that a yes would grant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PathOffer {
    /// Absolute, or under `~`.
    pub path: String,
    pub is_write: bool,
    pub scope: PathScope,
    /// Where it leads, if a link is on the way.
    pub target: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathScope {
    /// The folder that the client has open. The config gets `$roots`, and this folder counts as confirmed.
    Project,
    /// The launch names it, or it is the server's own. It goes into the config.
    Lasting,
    /// Only the model has named it, so it holds for this context.
    Conversation,
    /// One file that holds a secret. It goes into the config, after a question of its own.
    Credential,
}

impl PathOffer {
    /// An offer for each of its names. They are shown and granted together, so that the user sees what a link opens.
    pub fn by_name(&self) -> impl Iterator<Item = Self> {
        let names = [&self.path].into_iter().chain(&self.target);
        names.map(|path| Self { path: path.clone(), target: None, ..*self })
    }

    /// The entry for `sandbox.read` or `sandbox.write`, unless the offer is only for one conversation.
    pub fn config_entry(&self) -> Option<&str> {
        match self.scope {
            PathScope::Project => Some(Grants::ROOTS),
            PathScope::Lasting | PathScope::Credential => Some(&self.path),
            PathScope::Conversation => None,
        }
    }

    /// What its context remembers of an offer that is only for one conversation.
    pub fn standing_grant(&self) -> Option<StandingGrant> {
        let grant = if self.is_write { StandingGrant::Write } else { StandingGrant::Read };
        (self.scope == PathScope::Conversation).then(|| grant(self.path.clone()))
    }

    /// Reads the offers back from a question's [`AccessQuestion::arguments`], so that a yes grants just what was shown.
    pub fn all_in(arguments: &str) -> Vec<Self> {
        let Ok(arguments) = Doc::parse(arguments) else { return Vec::new() };
        let of_kind = |(scope, is_write)| {
            let paths = arguments.root().get(&label(scope, is_write)).items().filter_map(|path| path.as_str());
            paths.map(move |path| Self { path: path.into(), is_write, scope, target: None }).collect::<Vec<_>>()
        };
        kinds().flat_map(of_kind).collect()
    }

    /// What it allows, to follow "may".
    pub fn describe(&self) -> String {
        let (verb, path) = (verb(self.is_write), &self.path);
        match self.scope {
            PathScope::Project => format!("{verb} the project {path}"),
            PathScope::Lasting | PathScope::Credential => format!("{verb} {path}"),
            PathScope::Conversation => format!("{verb} {path} in this conversation"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AccessQuestion {
    Hosts(Vec<String>),
    Paths(Vec<PathOffer>),
}

impl AccessQuestion {
    /// One question about as many of the `hosts` as a dialog shows.
    pub fn about_hosts(hosts: &[String]) -> Option<Self> {
        let mut asked = Vec::new();
        for host in hosts {
            let mut more = [&asked[..], std::slice::from_ref(host)].concat();
            more.sort();
            if asked.is_empty() || compact(&more).len() <= HOST_COLUMNS {
                asked = more;
            }
        }
        (!asked.is_empty()).then_some(Self::Hosts(asked))
    }

    /// The questions about `offers`. A credential never rides along with something harmless.
    pub fn about_paths(offers: &[PathOffer]) -> Vec<Self> {
        let (credentials, others) = offers.iter().cloned().partition(|offer| offer.scope == PathScope::Credential);
        let groups: [Vec<_>; 2] = [others, credentials];
        let groups = groups.into_iter().filter(|group| !group.is_empty());
        let first_that_fit = |group: Vec<PathOffer>| {
            let mut shown = Vec::new();
            for offer in &group {
                let names: Vec<_> = offer.by_name().filter(|name| !shown.contains(name)).collect();
                if shown.len() + names.len() <= MOST_PATHS {
                    shown.extend(names);
                }
            }
            Self::Paths(shown)
        };
        groups.map(first_that_fit).collect()
    }

    /// The hosts in the [`Self::subject`] of a question about hosts.
    pub fn hosts_in(subject: &str) -> Vec<String> {
        subject.split(SEPARATOR).map(Into::into).collect()
    }

    pub fn kind(&self) -> AccessKind {
        match self {
            Self::Hosts(_) => AccessKind::Hosts,
            Self::Paths(offers) if offers.iter().any(|offer| offer.scope == PathScope::Credential) => {
                AccessKind::Credential
            }
            Self::Paths(offers) if offers.iter().any(|offer| offer.is_write) => AccessKind::Writing,
            Self::Paths(_) => AccessKind::Reading,
        }
    }

    /// Each thing that a yes allows: a host, or a path as [`PathOffer::describe`] words it.
    pub fn items(&self) -> Vec<String> {
        match self {
            Self::Hosts(hosts) => hosts.clone(),
            Self::Paths(offers) => offers.iter().map(PathOffer::describe).collect(),
        }
    }

    /// The hosts or paths, for the queue and the log.
    pub fn subject(&self) -> String {
        match self {
            Self::Hosts(hosts) => hosts.join(SEPARATOR),
            Self::Paths(offers) => offers.iter().map(|offer| offer.path.as_str()).collect::<Vec<_>>().join(SEPARATOR),
        }
    }

    /// What a yes grants, as a JSON object.
    pub fn arguments(&self) -> String {
        let offers = match self {
            Self::Hosts(hosts) => return Object::new().string("reach", &compact(hosts)).finish(),
            Self::Paths(offers) => offers,
        };
        let add = |fields: Object, (scope, is_write)| {
            let paths = offers.iter().filter(|offer| (offer.scope, offer.is_write) == (scope, is_write));
            let paths: Vec<_> = paths.map(|offer| quote(&offer.path)).collect();
            if paths.is_empty() { fields } else { fields.raw(&label(scope, is_write), array(paths)) }
        };
        kinds().fold(Object::new(), add).finish()
    }

    /// The one line to show beside the hosts or paths: what a yes would be combined with.
    pub fn headline(&self, settings: &ServerConfig) -> String {
        match self.kind() {
            AccessKind::Credential => "Warning: this file holds secrets, and the server could act as you.".into(),
            AccessKind::Hosts if settings.sandbox.paths().next().is_none() => {
                "It could send there whatever the model tells it.".into()
            }
            AccessKind::Hosts => format!("It could send there what the model tells it, and {}.", files_of(settings)),
            AccessKind::Reading | AccessKind::Writing => format!("It can reach {}.", hosts_of(settings)),
        }
    }

    /// The whole question. `settings` are the server's, with all that it is granted now.
    pub fn reason(&self, settings: &ServerConfig) -> String {
        let already = format!("So far it can read {}, and reach {}.", files_of(settings), hosts_of(settings));
        let offers = match self {
            Self::Paths(offers) => offers,
            Self::Hosts(hosts) => {
                return format!(
                    "The server wants to reach {}. {already} After a yes it could send there whatever it can read, and whatever the model gives it. A yes goes into its `sandbox.net` in the config, and holds for every client and token.",
                    list(hosts)
                );
            }
        };
        let has = |scope| offers.iter().any(|offer| offer.scope == scope);
        let sentences = [
            (true, format!("The server wants to {}.", list(&self.items()))),
            (
                has(PathScope::Credential),
                "Warning: that holds secrets. The server gets their real values, and could act as you. Allow it only if this server is meant to use them.".into(),
            ),
            (true, format!("{already} What it reads could go to any host that it reaches.")),
            (
                !has(PathScope::Credential),
                "Credentials, and files that can run code outside the sandbox, stay protected.".into(),
            ),
            (has(PathScope::Project), "You are asked again in each other project.".into()),
            (
                offers.iter().any(|offer| offer.config_entry().is_some()),
                "It goes into the server's `sandbox` in the config, and holds from now on.".into(),
            ),
        ];
        sentences.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text).collect::<Vec<_>>().join(" ")
    }
}

fn kinds() -> impl Iterator<Item = (PathScope, bool)> {
    let scopes = [PathScope::Project, PathScope::Lasting, PathScope::Conversation, PathScope::Credential];
    scopes.into_iter().flat_map(|scope| [(scope, false), (scope, true)])
}

/// The key for one kind of offer. Questions that wait in the queue hold these words, so they must not change.
fn label(scope: PathScope, is_write: bool) -> String {
    let extent = match scope {
        PathScope::Project => "the project",
        PathScope::Lasting => "from now on",
        PathScope::Conversation => "in this conversation",
        PathScope::Credential => "secrets",
    };
    format!("{} {extent}", verb(is_write))
}

fn verb(is_write: bool) -> &'static str {
    if is_write { "read and change" } else { "read" }
}

/// Sorted hosts, with one name for all its ports: `localhost:3000, :3001`.
fn compact(hosts: &[String]) -> String {
    let name = |host: &'_ String| host.rsplit_once(':').map(|(name, _)| name.to_owned());
    let shortened = hosts.iter().enumerate().map(|(position, host)| match name(host) {
        Some(own) if position > 0 && name(&hosts[position - 1]).as_ref() == Some(&own) => &host[own.len()..],
        _ => host,
    });
    shortened.collect::<Vec<_>>().join(SEPARATOR)
}

fn files_of(settings: &ServerConfig) -> String {
    let paths = settings.sandbox.paths().map(|path| Grants::in_words(path));
    some_of(paths, "none of your files")
}

fn hosts_of(settings: &ServerConfig) -> String {
    some_of(settings.hosts().map(|host| if host == "*" { "any public host" } else { host }), "no host")
}

fn some_of<'a>(all: impl Iterator<Item = &'a str>, none: &str) -> String {
    let mut names: Vec<String> = Vec::new();
    for name in all {
        if !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    }
    if let more @ 1.. = names.len().saturating_sub(MOST_NAMED) {
        names.truncate(MOST_NAMED);
        names.push(format!("{more} more"));
    }
    if names.is_empty() { none.into() } else { list(&names) }
}
