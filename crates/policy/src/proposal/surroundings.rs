//! What may be proposed of this machine's files and hosts, whoever named them.

use std::path::{Path, PathBuf};

use super::{Basis, Danger, Grant, Proposal};
use crate::access::is_metadata_service;
use crate::config::{Grants, ServerConfig};
use crate::decide::disclosure::is_project;
use crate::hosts::{HostGrant, HostPattern};
use crate::paths::Paths;
use crate::protected::{ProtectedPlace, Protection};

/// One sandboxed server's settings, and the facts about this machine that a proposal depends on. Paths are real ones.
pub struct Surroundings<'a> {
    pub settings: &'a ServerConfig,
    pub paths: Paths,
    /// The folder that the server starts in.
    pub cwd: PathBuf,
    pub protected: Vec<ProtectedPlace>,
    /// What every sandbox has, or has its own of.
    pub system: Vec<PathBuf>,
    /// Where its grants lead. `$roots` stands for `cwd` here.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// The files of its own program.
    pub scripts: Vec<PathBuf>,
    /// `None` if the user cannot use the path either.
    pub kind_of: fn(&Path) -> Option<FileKind>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Folder,
    Data,
    /// Source code, or a file that can be executed.
    Program,
}

impl Surroundings<'_> {
    /// A proposal of `text`, which leads to `real`. `None` if that needs no grant or must not get one.
    pub(super) fn path(&self, text: &str, real: &Path, writes: bool, basis: Basis) -> Option<Proposal> {
        let granted = self.writable.iter().chain(self.readable.iter().filter(|_| !writes));
        let is_needless = granted.chain(&self.system).any(|folder| real.starts_with(folder));
        if is_needless || self.paths.home.starts_with(real) {
            return None;
        }
        let danger = match self.protection_of(real) {
            Some(Protection::Closed) => return None,
            Some(Protection::Credential | Protection::Settings) => Some(Danger::Credentials),
            Some(Protection::Code) => writes.then_some(Danger::Code),
            None => self.is_shared(real).then_some(Danger::SharedFolder),
        };
        let grant = if writes { Grant::Write(text.into()) } else { Grant::Read(text.into()) };
        Some(Proposal { danger, ..Proposal::new(grant, basis) })
    }

    /// A proposal of the project that the client has open, or of the server's `cwd` if it has one.
    pub(super) fn project(&self, writes: bool, basis: Basis) -> Option<Proposal> {
        if let Some(cwd) = &self.settings.folder_changes().last() {
            // A relative grant starts from that very folder.
            let cwd = if cwd.starts_with(['/', '~', '$']) { cwd } else { "." };
            return self.path(cwd, &self.cwd, writes, basis);
        }
        let grants = &self.settings.sandbox;
        let mut granted = grants.write.iter().chain(grants.read.iter().filter(|_| !writes));
        let grant = if writes { Grant::Write(Grants::ROOTS.into()) } else { Grant::Read(Grants::ROOTS.into()) };
        let is_plain =
            self.is_in_project(&self.cwd) && self.protection_of(&self.cwd).is_none() && !self.is_shared(&self.cwd);
        let project = self.cwd.to_str().filter(|_| is_plain).map(String::from);
        // A grant of `.` follows the client into each project too.
        (!granted.any(|path| path == Grants::ROOTS || Path::new(path) == "."))
            .then(|| Proposal { project, ..Proposal::new(grant, basis) })
    }

    pub(super) fn is_in_project(&self, real: &Path) -> bool {
        is_project(&self.cwd, &self.paths.home) && real.starts_with(&self.cwd)
    }

    pub(super) fn protection_of(&self, real: &Path) -> Option<Protection> {
        let fixed = self.protected.iter().filter(|place| place.holds(real)).map(|place| place.kind);
        fixed.chain(ProtectedPlace::around(real).into_iter().map(|place| place.kind)).max()
    }

    /// A folder above the usual place of credentials is one of the system's or the home's own. Toolweir's files do not
    /// count, since a project may hold its config.
    fn is_shared(&self, real: &Path) -> bool {
        self.protected.iter().any(|place| place.kind != Protection::Closed && place.path.starts_with(real))
    }

    /// A proposal of `host`. `None` if that is granted already or must not be.
    pub(super) fn host(&self, host: String, basis: Basis) -> Option<Proposal> {
        let wanted: HostGrant = host.parse().ok()?;
        let is_allowed = match &wanted.host {
            HostPattern::AnyPublic => false,
            host if is_metadata_service(host) => false,
            HostPattern::Address(address) => !address.is_unspecified(),
            HostPattern::Name(_) | HostPattern::Loopback => true,
        };
        let covers = |known: HostGrant| {
            let has_host = match &wanted.host {
                _ if known.host == HostPattern::AnyPublic => !wanted.is_local(),
                HostPattern::Name(name) => known.has_name(name),
                HostPattern::Address(address) => known.has_address(*address),
                other => known.host == *other,
            };
            has_host && wanted.fixed_ports().iter().all(|port| known.has_port(*port))
        };
        let is_granted = self.settings.hosts().filter_map(|known| known.parse().ok()).any(covers);
        // An empty list is how a user says that the server is to have no network.
        let is_offline =
            self.settings.builtin.is_none() && self.settings.sandbox.net.as_ref().is_some_and(Vec::is_empty);
        let danger = (basis != Basis::Entry && wanted.is_local()).then_some(Danger::LocalService);
        (is_allowed && !is_granted && !is_offline)
            .then(|| Proposal { danger, ..Proposal::new(Grant::Host(host), basis) })
    }

    /// `real` as a user would write it.
    pub(super) fn shortened(&self, real: &Path) -> Option<String> {
        let text =
            real.strip_prefix(&self.paths.home).map_or_else(|_| real.to_owned(), |rest| Path::new("~").join(rest));
        // The config would read this as a variable.
        text.to_str().filter(|text| !text.contains("${")).map(String::from)
    }
}
