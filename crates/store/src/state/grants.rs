//! A grant is a yes that lasts. It belongs to one principal, so it stays out of the lock, which may be shared.

use async_trait::async_trait;
use toolweir_policy::Principal;
use toolweir_policy::servers::StandingGrant;

use crate::error::StoreError;

/// No operation here adds a grant. Only [`take_answer`](super::answers::AnswerStore::take_answer) does, and logs it.
#[async_trait(?Send)]
pub trait GrantStore {
    /// Whether the principal has this grant for good. One that lasts only for a context does not count.
    async fn has_grant(
        &self,
        principal: &Principal,
        kind: GrantKind,
        server: &str,
        subject: &str,
    ) -> Result<bool, StoreError>;

    /// Every principal's grants that last for `context`, or with `None` those that last for good.
    async fn grants(&self, context: Option<&str>) -> Result<Vec<StoredGrant>, StoreError>;

    /// Takes back one principal's grants for a server, or with `None` everyone's. Returns how many there were.
    async fn forget_grants(&self, principal: Option<&Principal>, server: &str) -> Result<usize, StoreError>;

    /// Forgets every project that anyone has confirmed for the server.
    async fn forget_projects(&self, server: &str) -> Result<(), StoreError>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredGrant {
    pub principal: Principal,
    pub kind: GrantKind,
    pub server: String,
    /// The folder, other server, host or finding that `kind` speaks of.
    pub subject: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GrantKind {
    /// The server may have this project folder as one of its `$roots`.
    Root,
    /// The server's reads may follow private data from this other server.
    Accepts,
    /// The server's reads may go to this host after private data.
    Host,
    /// This finding in the server's results is a false alarm.
    Dismissed,
    /// The server may read this path. It is given for one context only.
    Read,
    /// The same, and it may change what is there.
    Write,
}

impl GrantKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::Accepts => "accepts",
            Self::Host => "host",
            Self::Dismissed => "dismissed",
            Self::Read => "read",
            Self::Write => "write",
        }
    }

    /// What such a grant allows, as a clause for the user.
    pub fn describe(self, server: &str, subject: &str) -> String {
        match self {
            Self::Root => format!("`{server}` may use the folder {subject}"),
            Self::Accepts => format!(
                "`{server}` may be read without asking, even after the model has read private data from `{subject}`"
            ),
            Self::Host => format!("`{server}` may send private data to {subject} without asking"),
            Self::Dismissed => format!("a warning about a result of `{server}` was a false alarm"),
            Self::Read => format!("`{server}` may read {subject}"),
            Self::Write => format!("`{server}` may read and change {subject}"),
        }
    }

    /// The kind and the subject under which a remembered yes is stored.
    pub(super) fn of_standing(grant: &StandingGrant) -> (Self, &str) {
        match grant {
            StandingGrant::Accepts(source) => (Self::Accepts, source),
            StandingGrant::Host(host) => (Self::Host, host),
            StandingGrant::Read(path) => (Self::Read, path),
            StandingGrant::Write(path) => (Self::Write, path),
        }
    }

    /// The reverse, for the kinds that a context's state holds.
    pub fn standing(self, subject: String) -> Option<StandingGrant> {
        match self {
            Self::Accepts => Some(StandingGrant::Accepts(subject)),
            Self::Host => Some(StandingGrant::Host(subject)),
            Self::Read => Some(StandingGrant::Read(subject)),
            Self::Write => Some(StandingGrant::Write(subject)),
            Self::Root | Self::Dismissed => None,
        }
    }

    pub fn parse(word: &str) -> Option<Self> {
        [Self::Root, Self::Accepts, Self::Host, Self::Dismissed, Self::Read, Self::Write]
            .into_iter()
            .find(|kind| kind.as_str() == word)
    }
}
