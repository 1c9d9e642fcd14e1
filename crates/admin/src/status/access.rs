//! What a server can read, write and connect to, in words.

use std::collections::BTreeSet;

use toolweir_policy::config::container::Container;
use toolweir_policy::config::{Grants, ServerConfig};
use toolweir_policy::hosts;
use toolweir_sandbox::Isolation;

use super::protection::describe_protection;

pub struct ServerAccess {
    pub confinement: Confinement,
    /// What weakens the confinement.
    pub warnings: Vec<String>,
    reads: Vec<String>,
    writes: Vec<String>,
    reaches: Vec<String>,
}

/// What keeps a server within its access.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Confinement {
    Sandbox,
    Container,
    /// It runs on another machine.
    Remote,
    /// This includes a container whose isolation is weakened.
    Unconfined,
}

impl ServerAccess {
    /// `roots` are the project folders that the user has confirmed for this server.
    pub(super) fn of(settings: &ServerConfig, roots: &BTreeSet<String>) -> Self {
        match (&settings.url, Container::read(settings)) {
            (Some(url), _) => Self::of_remote(url),
            (_, Some(container)) => Self::of_container(container),
            _ if settings.sandbox.danger_unconfined => Self {
                confinement: Confinement::Unconfined,
                warnings: vec![describe_protection(Isolation::Unconfined)],
                reads: vec!["everything that you can".into()],
                writes: vec!["everything that you can".into()],
                reaches: vec!["any host".into()],
            },
            _ => Self::of_sandbox(settings, roots),
        }
    }

    /// The verbs "reads", "writes" and "reaches", each with its objects, one to a line.
    pub fn rows(&self) -> [(&'static str, String); 3] {
        let lines = |items: &[String], none: &str| if items.is_empty() { none.into() } else { items.join("\n") };
        [
            ("reads", lines(&self.reads, "none of your files")),
            ("writes", lines(&self.writes, "none of your files")),
            ("reaches", lines(&self.reaches, "nothing")),
        ]
    }

    /// What a server can touch, in a few words.
    pub fn in_brief(settings: &ServerConfig) -> String {
        let (access, grants) = (Self::of(settings, &BTreeSet::new()), &settings.sandbox);
        let paths = |paths: &[String]| {
            Vec::from_iter(
                paths.iter().map(|path| if path == Grants::ROOTS { "your project".into() } else { path.clone() }),
            )
        };
        let (reads, writes) = match access.confinement {
            Confinement::Remote => return format!("remote, at {}", access.reaches.concat()),
            Confinement::Unconfined => return "everything that you can".into(),
            Confinement::Container => (access.reads, access.writes),
            Confinement::Sandbox => (paths(&grants.read), paths(&grants.write)),
        };
        let parts = [("reads", reads), ("writes", writes), ("reaches", access.reaches)].into_iter();
        let parts = parts.filter(|(_, objects)| !objects.is_empty());
        let parts = Vec::from_iter(parts.map(|(verb, objects)| format!("{verb} {}", objects.join(", "))));
        if parts.is_empty() { "no file or host".into() } else { parts.join("; ") }
    }

    fn of_remote(url: &str) -> Self {
        let host = hosts::of_address(url).filter(|_| !url.contains("${")).unwrap_or("the host in its address".into());
        let service = vec!["your data at its service, and no file on this machine".to_owned()];
        Self {
            confinement: Confinement::Remote,
            warnings: Vec::new(),
            reads: service.clone(),
            writes: service,
            reaches: vec![format!("{host}, and whatever that service reaches")],
        }
    }

    fn of_container(container: Container) -> Self {
        let is_weakened = !container.weaknesses.is_empty();
        let more = || is_weakened.then(|| "possibly anything, since its isolation is weakened".to_owned());
        let mounted = |to_write: bool| {
            let mounts = container.mounts.iter().filter(|mount| !(to_write && mount.is_read_only));
            mounts.map(|mount| mount.source.clone()).chain(more()).collect()
        };
        Self {
            confinement: if is_weakened { Confinement::Unconfined } else { Confinement::Container },
            reads: mounted(false),
            writes: mounted(true),
            reaches: if container.has_network { vec!["any host".into()] } else { Vec::from_iter(more()) },
            warnings: container.weaknesses,
        }
    }

    fn of_sandbox(settings: &ServerConfig, roots: &BTreeSet<String>) -> Self {
        let grants = &settings.sandbox;
        let base = settings.folder_changes().last().unwrap_or("the folder in which your client starts it".into());
        let describe = |path: &String| match path.as_str() {
            Grants::ROOTS if roots.is_empty() => {
                "your client's project folders ($roots); you have confirmed none yet".into()
            }
            Grants::ROOTS => format!(
                "your client's project folders ($roots), among those that you have confirmed: {}",
                Vec::from_iter(roots.iter().cloned()).join(", ")
            ),
            _ if path.starts_with(['/', '~', '$']) => path.clone(),
            _ => format!("{path}, in {base}"),
        };
        let output = settings.builtin.as_ref().and_then(|profile| profile.output_folder.as_ref());
        let written = || grants.write.iter().chain(output).map(describe);
        let git =
            grants.paths().next().map(|_| "your git settings without credentials, if it has access to a folder".into());
        let hosts = settings.hosts().collect::<BTreeSet<_>>().into_iter();
        let hosts = hosts.map(|host| if host == "*" { "any host".into() } else { host.clone() });
        Self {
            confinement: Confinement::Sandbox,
            warnings: Vec::new(),
            reads: grants.read.iter().map(describe).chain(written()).chain(git).collect(),
            writes: written().collect(),
            reaches: hosts.chain(grants.unix_sockets.then(|| "Unix sockets on this machine".into())).collect(),
        }
    }
}
