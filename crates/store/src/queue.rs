//! The questions that wait for the user, shared by every gateway, the command line and the page.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{OptionalExtension, Row, params};
use toolweir_policy::context::Lasting;
use toolweir_wire::Digest;

use crate::state::now;
use crate::{Agreement, State, StoreError, random_hex};

/// Open questions about one server. More would bury the user.
pub const MAX_OPEN_PER_SERVER: u32 = 100;

/// How long a question stays in the queue.
const KEPT_SECONDS: i64 = 24 * 60 * 60;

#[derive(Debug, Clone)]
pub struct Entry {
    pub kind: Kind,
    pub server: String,
    pub tool: String,
    /// JSON text, with secrets masked.
    pub arguments: String,
    pub reason: String,
    pub context: String,
    /// What a yes can be made to last for.
    pub can_last: Vec<Lasting>,
}

impl Entry {
    /// An entry that is about a server, not about one call in one context.
    pub fn about(kind: Kind, server: &str, subject: &str, reason: &str) -> Self {
        Self {
            kind,
            server: server.into(),
            tool: subject.into(),
            arguments: "{}".into(),
            reason: reason.into(),
            context: String::new(),
            can_last: Vec::new(),
        }
    }

    /// What remembering a yes would mean, in words.
    pub fn lasting(&self) -> String {
        let meanings = self.can_last.iter().map(|lasting| match lasting {
            Lasting::Accepts(source) => format!("{} may be read after private data from {source}", self.server),
            Lasting::Host(host) => format!("{} may be sent to {host}", self.server),
        });
        meanings.collect::<Vec<_>>().join("; ")
    }

    /// What makes two such entries the same.
    pub fn digest(&self) -> Digest {
        Digest::of(
            &[self.kind.as_str(), &self.server, &self.tool, &self.arguments, &self.reason, &self.context]
                .map(str::as_bytes),
        )
    }
}

#[derive(Debug, Clone)]
pub struct Pending {
    pub id: String,
    pub asked_at: jiff::Timestamp,
    pub entry: Entry,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Call,
    /// Something to look at with `review`. A yes cannot settle it.
    Review,
    /// A host that a server was refused. It stands in `tool`, and a yes grants it.
    Host,
    /// A project folder of the client's that a server is to get, for good.
    Root,
    /// Something to know. Either answer dismisses it.
    Notice,
    /// A suspected injection, whose id stands in `tool`. A yes dismisses it for good.
    Finding,
}

impl Kind {
    const ALL: [Self; 6] = [Self::Call, Self::Review, Self::Host, Self::Root, Self::Notice, Self::Finding];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Review => "review",
            Self::Host => "host",
            Self::Root => "root",
            Self::Notice => "notice",
            Self::Finding => "finding",
        }
    }
}

/// How long a yes to a flow question is to last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remember {
    Context,
    Always,
}

impl Remember {
    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "context" | "this context" => Some(Self::Context),
            "always" => Some(Self::Always),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Asked {
    New(String),
    Merged(String),
    QueueFull,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Open,
    Allowed,
    Denied,
    /// Its yes expired, or went to an identical call.
    Gone,
}

impl State {
    /// Puts a question in the queue, or finds its twin there. An answer older than `expires` seconds counts for nothing.
    pub fn ask(&self, digest: Digest, entry: &Entry, expires: u32) -> Result<Asked, StoreError> {
        let (transaction, digest, now) = (self.begin()?, digest.to_string(), now());
        transaction.execute("DELETE FROM questions WHERE abs(?1 - asked_at) > ?2", params![now, KEPT_SECONDS])?;
        transaction.execute(
            "UPDATE questions SET spent = 1 WHERE digest = ?1 AND spent = 0 AND abs(?2 - answered_at) > ?3",
            params![digest, now, expires],
        )?;
        let twin =
            transaction
                .query_row("SELECT id FROM questions WHERE digest = ?1 AND spent = 0", [&digest], |row| row.get(0));
        let count = "SELECT count(*) FROM questions WHERE server = ?1 AND kind = ?2 AND allowed IS NULL AND spent = 0";
        let asked = match twin.optional()? {
            Some(id) => Asked::Merged(id),
            None if transaction
                .query_row(count, params![entry.server, entry.kind.as_str()], |row| row.get::<_, u32>(0))?
                >= MAX_OPEN_PER_SERVER =>
            {
                Asked::QueueFull
            }
            None => {
                let id = random_hex(5);
                let Entry { kind, server, tool, arguments, reason, context, can_last } = entry;
                transaction.execute(
                    "INSERT INTO questions (id, digest, kind, server, tool, arguments, reason, context, can_last, asked_at)
                     VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
                    params![id, digest, kind.as_str(), server, tool, arguments, reason, context, serde_json::json!(can_last).to_string(), now],
                )?;
                Asked::New(id)
            }
        };
        transaction.commit()?;
        Ok(asked)
    }

    /// Records an answer unless the question has one: the first wins. Returns the question if this one counted.
    pub fn answer(&self, id: &str, allowed: bool, remember: Option<Remember>) -> Result<Option<Pending>, StoreError> {
        let update = format!(
            "UPDATE questions SET allowed = ?2, answered_at = ?3 WHERE id = ?1 AND allowed IS NULL AND spent = 0 RETURNING {COLUMNS}"
        );
        let transaction = self.begin()?;
        let answered = transaction.query_row(&update, params![id, allowed, now()], pending).optional()?;
        if let Some((Pending { entry, .. }, remember)) = answered.as_ref().zip(remember.filter(|_| allowed)) {
            let context = if remember == Remember::Always { "" } else { &entry.context };
            for lasting in &entry.can_last {
                let (kind, subject) = match lasting {
                    Lasting::Accepts(source) => (Agreement::Accepts, source),
                    Lasting::Host(host) => (Agreement::Host, host),
                };
                self.agree_within(context, kind, &entry.server, subject)?;
            }
        }
        transaction.commit()?;
        Ok(answered)
    }

    pub fn standing(&self, id: &str, expires: u32) -> Result<Standing, StoreError> {
        let mut select = self.database.prepare_cached(
            "SELECT allowed, spent OR coalesce(abs(?2 - answered_at) > ?3, 0) FROM questions WHERE id = ?1",
        )?;
        let row = select.query_row(params![id, now(), expires], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
        Ok(match row {
            Some((None, false)) => Standing::Open,
            Some((Some(true), false)) => Standing::Allowed,
            Some((Some(false), _)) => Standing::Denied,
            _ => Standing::Gone,
        })
    }

    /// Uses an answer up. Of all the processes that try, exactly one gets `true`.
    pub fn spend(&self, id: &str) -> Result<bool, StoreError> {
        Ok(self
            .database
            .execute("UPDATE questions SET spent = 1, arguments = '{}' WHERE id = ?1 AND spent = 0", [id])?
            == 1)
    }

    /// Oldest first.
    pub fn pending(&self) -> Result<Vec<Pending>, StoreError> {
        let select = format!(
            "SELECT {COLUMNS} FROM questions WHERE allowed IS NULL AND spent = 0 AND abs(?1 - asked_at) <= ?2 ORDER BY rowid"
        );
        Ok(self
            .database
            .prepare_cached(&select)?
            .query_map([now(), KEPT_SECONDS], pending)?
            .collect::<Result<_, _>>()?)
    }

    /// Takes a server's questions of one kind out of the queue.
    pub fn withdraw(&self, server: &str, kind: Kind) -> Result<(), StoreError> {
        self.database
            .execute("DELETE FROM questions WHERE server = ?1 AND kind = ?2", params![server, kind.as_str()])?;
        Ok(())
    }
}

const COLUMNS: &str = "id, asked_at, kind, server, tool, arguments, reason, context, can_last";

fn pending(row: &Row<'_>) -> rusqlite::Result<Pending> {
    let entry = Entry {
        kind: row.get(2)?,
        server: row.get(3)?,
        tool: row.get(4)?,
        arguments: row.get(5)?,
        reason: row.get(6)?,
        context: row.get(7)?,
        can_last: serde_json::from_str(row.get_ref(8)?.as_str()?).unwrap_or_default(),
    };
    Ok(Pending { id: row.get(0)?, asked_at: jiff::Timestamp::from_second(row.get(1)?).unwrap_or_default(), entry })
}

impl FromSql for Kind {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let text = value.as_str()?;
        Self::ALL.into_iter().find(|kind| kind.as_str() == text).ok_or(FromSqlError::InvalidType)
    }
}
