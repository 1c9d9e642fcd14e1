//! The grants that a review proposes for a server, and which of them need a yes of their own.
//!
//! | File | Goes by | Who wrote that |
//! |---|---|---|
//! | `entry.rs` | The arguments, variables and connection strings | The user |
//! | `schemas.rs` | The tools' arguments | The server |
//! | `trial.rs` | What its sandbox refused while it was listed, and what it said as it failed | The server |
//!
//! Every path then passes `surroundings.rs`, which never proposes `/` or the home, and lets no answer grant a credential.
//! The one exception is a file that [`crate::access`] knows to be meant for the server.

mod entry;
mod schemas;
mod surroundings;
mod trial;

pub use entry::named_by_entry;
pub use surroundings::{FileKind, Surroundings};
pub use trial::Trial;

use crate::config::{Grants, ServerConfig};
use crate::prose::{is_among, list};

/// One thing that a server may touch or do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Grant {
    Read(String),
    /// It may read there too.
    Write(String),
    Host(String),
    /// These packages may run their own code as they are installed.
    Scripts(Vec<String>),
}

/// A grant that a server lacks and seems to need.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proposal {
    pub grant: Grant,
    pub basis: Basis,
    /// With one, a yes to everything leaves this out.
    pub danger: Option<Danger>,
    /// For a grant of the client's projects: the one that the review runs in, which a yes confirms.
    pub project: Option<String>,
}

/// What the user says to a proposal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GrantAnswer {
    No,
    Yes,
    /// Yes, but a path is only to be read.
    Read,
}

/// Why a grant is proposed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Basis {
    Entry,
    /// This tool takes a path on this machine.
    Tool(String),
    /// The sandbox refused it while the server was listed.
    Refusal,
    /// The server named it as it failed.
    Complaint,
    /// The packages come only as source.
    Build,
    /// The server failed, and its packages' install scripts had not been run.
    SkippedScripts,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Danger {
    /// No answer grants these. The user is told how to do so in the config.
    Credentials,
    /// One file of credentials that is meant for this server, and that it failed to start without.
    OwnCredential,
    /// What is written there runs outside the sandbox.
    Code,
    /// A folder that many programs share, such as `~/.config`.
    SharedFolder,
    /// A service on this machine or its network that only the server named.
    LocalService,
    /// Only the server named it, and nothing shows that it is the server's business.
    Unrelated,
}

impl Grant {
    /// The list that holds it, as a key under the server's table.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Read(_) => "sandbox.read",
            Self::Write(_) => "sandbox.write",
            Self::Host(_) => "sandbox.net",
            Self::Scripts(_) => "install_scripts",
        }
    }

    /// What it adds to that list.
    pub fn entries(&self) -> &[String] {
        match self {
            Self::Read(entry) | Self::Write(entry) | Self::Host(entry) => std::slice::from_ref(entry),
            Self::Scripts(packages) => packages,
        }
    }
}

impl Proposal {
    fn new(grant: Grant, basis: Basis) -> Self {
        Self { grant, basis, danger: None, project: None }
    }

    /// What the server would be allowed to do, to follow "let it".
    fn action(&self) -> String {
        let subject = match self.grant.entries() {
            [roots] if roots == Grants::ROOTS => match &self.project {
                Some(folder) => format!("your project, {folder}"),
                None => "the project folders that you confirm".into(),
            },
            entries => entries.join(", "),
        };
        match (&self.grant, &self.basis) {
            (Grant::Read(_), _) => format!("read {subject}"),
            (Grant::Write(_), _) => format!("read and write {subject}"),
            (Grant::Host(_), _) => format!("connect to {subject}"),
            (Grant::Scripts(_), Basis::Build) => format!("build {subject} from source, with what that needs"),
            (Grant::Scripts(_), _) => format!("run the install scripts of {subject}"),
        }
    }

    /// Why it is proposed, as a clause.
    fn reason(&self) -> String {
        match &self.basis {
            Basis::Entry => "its settings name that".into(),
            Basis::Tool(tool) => format!("`{tool}` takes a path"),
            Basis::Refusal => "it tried that as it started".into(),
            Basis::Complaint => "it named that as it failed".into(),
            Basis::Build | Basis::SkippedScripts => "this runs in the sandbox, without your files or logins".into(),
        }
    }

    /// The proposal in one line, to follow "let it". Files and hosts together are a way out, so it names the other half.
    pub fn describe(&self, settings: &ServerConfig) -> String {
        let (verb, has): (_, Vec<_>) = match self.grant {
            Grant::Host(_) => {
                ("read", settings.sandbox.paths().map(|path| Grants::in_words(path).to_owned()).collect())
            }
            Grant::Read(_) | Grant::Write(_) => ("reach", settings.hosts().cloned().collect()),
            Grant::Scripts(_) => ("", Vec::new()),
        };
        let already = if has.is_empty() { String::new() } else { format!("; it can {verb} {}", list(&has)) };
        format!("{} ({}{already})", self.action(), self.reason())
    }

    /// Says how to grant it by editing the config, for a user who was not asked or said no.
    pub fn advice(&self) -> String {
        let warning = self.danger.map(|danger| format!(" {}", danger.warning())).unwrap_or_default();
        let action = Self { project: None, ..self.clone() }.action();
        let (entries, key) = (serde_json::json!(self.grant.entries()), self.grant.key());
        format!("It may need to {action}.{warning} If it should, add that to its `{key}`: {entries}")
    }

    /// Whether an answer can grant it.
    pub fn can_be_taken(&self) -> bool {
        match self.danger {
            Some(Danger::Credentials) => false,
            Some(Danger::Code | Danger::SharedFolder) => self.basis == Basis::Entry,
            Some(Danger::OwnCredential | Danger::LocalService | Danger::Unrelated) | None => true,
        }
    }

    /// The answer of a review that asks nobody. A server chooses its schemas and what it touches, so only what the
    /// user's own entry names is granted.
    pub fn unattended_answer(&self) -> GrantAnswer {
        if self.basis == Basis::Entry && self.danger.is_none() { GrantAnswer::Yes } else { GrantAnswer::No }
    }

    /// What `answer` grants.
    pub fn granted_by(&self, answer: GrantAnswer) -> Option<Grant> {
        match (answer, &self.grant) {
            _ if !self.can_be_taken() => None,
            (GrantAnswer::Read, Grant::Write(path) | Grant::Read(path)) => Some(Grant::Read(path.clone())),
            (GrantAnswer::No | GrantAnswer::Read, _) => None,
            (GrantAnswer::Yes, grant) => Some(grant.clone()),
        }
    }
}

impl Danger {
    pub fn warning(self) -> &'static str {
        match self {
            Self::Credentials | Self::OwnCredential => {
                "That holds credentials, and with them the server can act as you."
            }
            Self::Code => "What is written there runs outside the sandbox.",
            Self::SharedFolder => "Many other programs keep their files there.",
            Self::LocalService => "That is a service on this machine or its network, which its settings do not name.",
            Self::Unrelated => "Only the server itself asks for that, and nothing shows that it is its business.",
        }
    }
}

/// Each grant once, and no read of what is also to be written.
fn without_repeats(proposals: Vec<Proposal>) -> Vec<Proposal> {
    let mut kept: Vec<Proposal> = Vec::new();
    for proposal in proposals {
        match kept.iter_mut().find(|known| known.grant.entries() == proposal.grant.entries()) {
            Some(known) if matches!((&known.grant, &proposal.grant), (Grant::Read(_), Grant::Write(_))) => {
                *known = proposal
            }
            Some(_) => {}
            None => kept.push(proposal),
        }
    }
    kept
}

/// Whether one of `words` is in `known`, which is a list with spaces between.
fn has_word(words: &[String], known: &str) -> bool {
    words.iter().any(|word| is_among(known, word))
}
