//! The questions that wait for the user, shared by every gateway, the command line and the page.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{OptionalExtension, Row, params};
use toolweir_policy::decide::context::StandingGrant;
use toolweir_wire::Digest;

use crate::state::now;
use crate::suspensions::STILL_SUSPENDS;
use crate::{Principal, State, StoreError, Waiter, random_hex};

/// Open questions of one kind about one server, from one context of one principal. More would bury the user.
pub const MAX_OPEN_PER_SERVER: u32 = 100;

/// The bytes that their arguments may take up together.
const MAX_OPEN_BYTES: u32 = 128 << 20;

/// How long a question stays in the queue.
pub(crate) const KEPT_SECONDS: i64 = 24 * 60 * 60;

#[derive(Debug, Clone)]
pub struct Entry {
    /// Whose question it is. Its answer holds for nobody else.
    pub principal: Principal,
    pub kind: Kind,
    pub server: String,
    pub tool: String,
    /// JSON text, with secrets masked.
    pub arguments: String,
    pub reason: String,
    pub context: String,
    /// What a yes can be made to last for.
    pub can_last: Vec<StandingGrant>,
}

impl Entry {
    /// An entry that is about a server, not about one call in one context. It starts as the local user's.
    pub fn about(kind: Kind, server: &str, subject: &str, reason: &str) -> Self {
        Self {
            principal: Principal::Local,
            kind,
            server: server.into(),
            tool: subject.into(),
            arguments: "{}".into(),
            reason: reason.into(),
            context: String::new(),
            can_last: Vec::new(),
        }
    }

    /// Names the server, and the tool or other subject.
    pub fn title(&self) -> String {
        match self.kind {
            _ if self.tool.is_empty() => self.server.clone(),
            Kind::Call | Kind::File => format!("{}/{}", self.server, self.tool),
            _ => format!("{}: {}", self.server, self.tool),
        }
    }

    /// What remembering a yes would mean, in words.
    pub fn lasting(&self) -> String {
        let meanings = self.can_last.iter().map(|lasting| match lasting {
            StandingGrant::Accepts(source) => format!("{} may be read after private data from {source}", self.server),
            StandingGrant::Host(host) => {
                format!("{} may be sent to {host}, and could take private data there", self.server)
            }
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
    /// Whether a call is held up by it right now.
    pub is_awaited: bool,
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
    /// A protected file that a running call is waiting to change. A yes holds for that call.
    File,
    /// Something to know. Either answer dismisses it.
    Notice,
    /// A suspected injection, whose id stands in `tool`. A yes dismisses it for good.
    Finding,
}

impl Kind {
    const ALL: [Self; 7] = [Self::Call, Self::Review, Self::Host, Self::Root, Self::File, Self::Notice, Self::Finding];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Review => "review",
            Self::Host => "host",
            Self::Root => "root",
            Self::File => "file",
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
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Context => "context",
            Self::Always => "always",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "context" => Some(Self::Context),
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
        let transaction = self.begin()?;
        let asked = self.insert_question(digest, entry, expires)?;
        transaction.commit()?;
        Ok(asked)
    }

    /// Like `ask`, for a call that waits for the answer. `None` if the queue is full.
    pub fn ask_and_wait(&self, digest: Digest, entry: &Entry, expires: u32) -> Result<Option<Waiter>, StoreError> {
        // First, so that this call cannot inherit the yes to an abandoned one.
        self.awaited()?;
        let transaction = self.begin()?;
        let waiter = match self.insert_question(digest, entry, expires)? {
            Asked::New(id) | Asked::Merged(id) => Some(self.add_waiter(id)?),
            Asked::QueueFull => None,
        };
        transaction.commit()?;
        Ok(waiter)
    }

    /// Must run inside a write transaction.
    fn insert_question(&self, digest: Digest, entry: &Entry, expires: u32) -> Result<Asked, StoreError> {
        let Entry { principal, kind, server, tool, arguments, reason, context, can_last } = entry;
        let (transaction, digest, now) = (&self.database, digest.to_string(), now());
        self.delete_old_questions()?;
        transaction.execute(
            "UPDATE questions SET spent = 1 WHERE principal = ?1 AND digest = ?2 AND spent = 0 AND abs(?3 - answered_at) > ?4",
            params![principal, digest, now, expires],
        )?;
        let twin = transaction.query_row(
            "SELECT id FROM questions WHERE principal = ?1 AND digest = ?2 AND spent = 0",
            params![principal, digest],
            |row| row.get(0),
        );
        let is_full = || {
            transaction.query_row(
                "SELECT count(*) >= ?5 OR total(octet_length(arguments)) >= ?6 FROM questions
                 WHERE principal = ?1 AND spent = 0 AND context = ?2 AND server = ?3 AND kind = ?4 AND allowed IS NULL",
                params![principal, context, server, kind.as_str(), MAX_OPEN_PER_SERVER, MAX_OPEN_BYTES],
                |row| row.get::<_, bool>(0),
            )
        };
        Ok(match twin.optional()? {
            Some(id) => Asked::Merged(id),
            None if is_full()? => Asked::QueueFull,
            None => {
                let (id, can_last) = (random_hex(5), serde_json::json!(can_last).to_string());
                transaction.execute(
                    "INSERT INTO questions (id, digest, kind, server, tool, arguments, reason, context, can_last, asked_at, principal)
                     VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
                    params![id, digest, kind.as_str(), server, tool, arguments, reason, context, can_last, now, principal],
                )?;
                Asked::New(id)
            }
        })
    }

    pub(crate) fn delete_old_questions(&self) -> Result<(), StoreError> {
        // One from the future was asked before the clock was set back.
        let delete =
            format!("DELETE FROM questions WHERE (asked_at < ?1 - ?2 OR asked_at > ?1 + ?2) AND NOT {STILL_SUSPENDS}");
        self.database.execute(&delete, [now(), KEPT_SECONDS])?;
        Ok(())
    }

    /// Marks a question as answered, and drops its arguments. Returns it as it was, unless it had an answer already.
    /// Must run inside a write transaction.
    pub(crate) fn close_question(&self, id: &str, allowed: bool) -> Result<Option<Pending>, StoreError> {
        let select = format!("SELECT {COLUMNS} FROM questions WHERE id = ?1 AND allowed IS NULL AND spent = 0");
        let Some(open) = self.database.query_row(&select, [id], pending).optional()? else { return Ok(None) };
        let update = format!(
            "UPDATE questions SET allowed = ?2, answered_at = ?3, arguments = '{{}}' WHERE id = ?1 AND (?2 OR NOT {STILL_SUSPENDS})"
        );
        self.database.execute(&update, params![id, allowed, now()])?;
        Ok(Some(open))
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
        self.list_suspensions()?;
        let select = format!(
            "SELECT {COLUMNS} FROM questions
             WHERE allowed IS NULL AND spent = 0 AND (abs(?1 - asked_at) <= ?2 OR {STILL_SUSPENDS}) ORDER BY rowid"
        );
        let mut select = self.database.prepare_cached(&select)?;
        // Before, to withdraw abandoned questions; and after, since a new question's claim is older than its row.
        self.awaited()?;
        let open: Vec<_> = select.query_map([now(), KEPT_SECONDS], pending)?.collect::<Result<_, _>>()?;
        let awaited = self.awaited()?;
        Ok(open.into_iter().map(|pending| Pending { is_awaited: awaited.contains(&pending.id), ..pending }).collect())
    }

    /// Takes a server's questions of one kind out of the queue, but for those to `keep`.
    pub fn withdraw(&self, server: &str, kind: Kind, keep: impl Fn(&Entry) -> bool) -> Result<(), StoreError> {
        let select = format!("SELECT {COLUMNS} FROM questions WHERE server = ?1 AND kind = ?2");
        let mut select = self.database.prepare_cached(&select)?;
        let questions: Vec<_> = select.query_map([server, kind.as_str()], pending)?.collect::<Result<_, _>>()?;
        for question in questions.iter().filter(|question| !keep(&question.entry)) {
            self.database.execute("DELETE FROM questions WHERE id = ?1", [&question.id])?;
        }
        Ok(())
    }
}

const COLUMNS: &str = "id, asked_at, kind, server, tool, arguments, reason, context, can_last, principal";

fn pending(row: &Row<'_>) -> rusqlite::Result<Pending> {
    let entry = Entry {
        principal: row.get(9)?,
        kind: row.get(2)?,
        server: row.get(3)?,
        tool: row.get(4)?,
        arguments: row.get(5)?,
        reason: row.get(6)?,
        context: row.get(7)?,
        can_last: serde_json::from_str(row.get_ref(8)?.as_str()?).unwrap_or_default(),
    };
    let asked_at = jiff::Timestamp::from_second(row.get(1)?).unwrap_or_default();
    Ok(Pending { id: row.get(0)?, asked_at, entry, is_awaited: false })
}

impl FromSql for Kind {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let text = value.as_str()?;
        Self::ALL.into_iter().find(|kind| kind.as_str() == text).ok_or(FromSqlError::InvalidType)
    }
}
