//! The table `questions`.

use std::collections::HashSet;
use std::fs;

use rusqlite::{OptionalExtension, Row, params};
use toolweir_store::queue::{
    AnswerState, Enqueued, EntryKind, MAX_OPEN_BYTES, MAX_OPEN_PER_SERVER, PendingEntry, QUESTION_KEPT_SECONDS,
    QueueEntry, Waiter,
};
use toolweir_store::random_hex;
use toolweir_wire::Digest;

use super::suspensions::STILL_SUSPENDS;
use crate::database::Database;
use crate::database::columns::{now, parse_column, read_principal, read_time, spell_principal};
use crate::error::Result;

/// What `read_question` reads.
const COLUMNS: &str = "id, asked_at, kind, server, tool, arguments, reason, context, can_last, principal";

impl Database {
    pub fn enqueue(&self, digest: Digest, entry: &QueueEntry, expires: u32) -> Result<Enqueued> {
        let transaction = self.begin_write()?;
        let enqueued = self.insert_question(digest, entry, expires)?;
        transaction.commit()?;
        Ok(enqueued)
    }

    pub fn enqueue_and_wait(&self, digest: Digest, entry: &QueueEntry, expires: u32) -> Result<Option<Waiter>> {
        // This comes first, so that the call cannot inherit the yes to an abandoned one.
        self.withdraw_abandoned()?;
        let transaction = self.begin_write()?;
        let waiter = match self.insert_question(digest, entry, expires)? {
            Enqueued::New(id) | Enqueued::Merged(id) => Some(self.wait_files.add_waiter(id)?),
            Enqueued::QueueFull => None,
        };
        transaction.commit()?;
        Ok(waiter)
    }

    pub fn answer_state(&self, id: &str, expires: u32) -> Result<AnswerState> {
        let mut select = self.connection.prepare_cached(
            "SELECT allowed, spent OR coalesce(abs(?2 - answered_at) > ?3, 0) FROM questions WHERE id = ?1",
        )?;
        let row = select.query_row(params![id, now(), expires], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
        Ok(match row {
            Some((None, false)) => AnswerState::Open,
            Some((Some(true), false)) => AnswerState::Allowed,
            Some((Some(false), _)) => AnswerState::Denied,
            _ => AnswerState::Gone,
        })
    }

    pub fn spend_answer(&self, id: &str) -> Result<bool> {
        let update = "UPDATE questions SET spent = 1, arguments = '{}' WHERE id = ?1 AND spent = 0";
        Ok(self.connection.execute(update, [id])? == 1)
    }

    pub fn pending(&self) -> Result<Vec<PendingEntry>> {
        self.list_suspensions()?;
        self.withdraw_abandoned()?;
        let mut select = self.connection.prepare_cached(&format!(
            "SELECT {COLUMNS} FROM questions
             WHERE allowed IS NULL AND spent = 0 AND (abs(?1 - asked_at) <= ?2 OR {STILL_SUSPENDS}) ORDER BY rowid"
        ))?;
        let rows = select.query_map([now(), QUESTION_KEPT_SECONDS], read_question)?;
        let open = rows.collect::<rusqlite::Result<Vec<_>>>()?;
        // A new question's wait file is older than its row, so the files are read after the rows.
        let awaited = self.withdraw_abandoned()?;
        Ok(open.into_iter().map(|open| PendingEntry { is_awaited: awaited.contains(&open.id), ..open }).collect())
    }

    /// A server's questions of one kind, answered or not.
    pub fn questions_about(&self, server: &str, kind: EntryKind) -> Result<Vec<PendingEntry>> {
        let select = format!("SELECT {COLUMNS} FROM questions WHERE server = ?1 AND kind = ?2");
        let mut select = self.connection.prepare_cached(&select)?;
        Ok(select.query_map([server, kind.as_str()], read_question)?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn delete_questions(&self, questions: &[PendingEntry]) -> Result<()> {
        let transaction = self.begin_write()?;
        for question in questions {
            transaction.execute("DELETE FROM questions WHERE id = ?1", [&question.id])?;
        }
        Ok(transaction.commit()?)
    }

    pub fn was_asked_with(&self, id: &str, digest: Digest) -> Result<bool> {
        let mut select = self.connection.prepare_cached("SELECT 1 FROM questions WHERE id = ?1 AND digest = ?2")?;
        Ok(select.exists([id, &digest.to_string()])?)
    }

    /// The question `id`, unless it has an answer or was withdrawn.
    pub(super) fn open_question(&self, id: &str) -> Result<Option<QueueEntry>> {
        let select = format!("SELECT {COLUMNS} FROM questions WHERE id = ?1 AND allowed IS NULL AND spent = 0");
        Ok(self.connection.query_row(&select, [id], read_question).optional()?.map(|open| open.entry))
    }

    pub(super) fn delete_old_questions(&self) -> Result<()> {
        // A question from the future was asked before the clock was set back.
        let delete =
            format!("DELETE FROM questions WHERE (asked_at < ?1 - ?2 OR asked_at > ?1 + ?2) AND NOT {STILL_SUSPENDS}");
        self.connection.execute(&delete, [now(), QUESTION_KEPT_SECONDS])?;
        Ok(())
    }

    /// Withdraws the questions of abandoned calls, and returns the ids of those that a call still waits on. It takes the
    /// write lock only if there is something to withdraw.
    pub(super) fn withdraw_abandoned(&self) -> Result<HashSet<String>> {
        let calls = self.wait_files.read()?;
        if calls.abandoned.is_empty() {
            return Ok(calls.awaited);
        }
        let transaction = self.begin_write()?;
        let calls = self.wait_files.read()?;
        for (id, _) in calls.abandoned.iter().filter(|(id, _)| !calls.awaited.contains(id)) {
            self.spend_answer(id)?;
        }
        transaction.commit()?;
        self.erase_deleted_rows();
        for (_, file) in &calls.abandoned {
            // Another process may have been quicker.
            let _ = fs::remove_file(file);
        }
        Ok(calls.awaited)
    }

    /// Must run inside a write transaction.
    fn insert_question(&self, digest: Digest, entry: &QueueEntry, expires: u32) -> Result<Enqueued> {
        let QueueEntry { principal, kind, server, tool, arguments, reason, context, can_last } = entry;
        let (principal, digest, now) = (spell_principal(principal), digest.to_string(), now());
        self.delete_old_questions()?;
        self.connection.execute(
            "UPDATE questions SET spent = 1 WHERE principal = ?1 AND digest = ?2 AND spent = 0 AND abs(?3 - answered_at) > ?4",
            params![principal, digest, now, expires],
        )?;
        let select = "SELECT id FROM questions WHERE principal = ?1 AND digest = ?2 AND spent = 0";
        if let Some(id) = self.connection.query_row(select, [&principal, &digest], |row| row.get(0)).optional()? {
            return Ok(Enqueued::Merged(id));
        }
        let is_full = self.connection.query_row(
            "SELECT count(*) >= ?5 OR total(octet_length(arguments)) >= ?6 FROM questions
             WHERE principal = ?1 AND spent = 0 AND context = ?2 AND server = ?3 AND kind = ?4 AND allowed IS NULL",
            params![principal, context, server, kind.as_str(), MAX_OPEN_PER_SERVER, MAX_OPEN_BYTES],
            |row| row.get(0),
        )?;
        if is_full {
            return Ok(Enqueued::QueueFull);
        }
        let (id, can_last) = (random_hex(5), serde_json::json!(can_last).to_string());
        self.connection.execute(
            "INSERT INTO questions (id, digest, kind, server, tool, arguments, reason, context, can_last, asked_at, principal)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
            params![id, digest, kind.as_str(), server, tool, arguments, reason, context, can_last, now, principal],
        )?;
        Ok(Enqueued::New(id))
    }
}

fn read_question(row: &Row<'_>) -> rusqlite::Result<PendingEntry> {
    let entry = QueueEntry {
        principal: read_principal(row, 9)?,
        kind: parse_column(row, 2, EntryKind::parse)?,
        server: row.get(3)?,
        tool: row.get(4)?,
        arguments: row.get(5)?,
        reason: row.get(6)?,
        context: row.get(7)?,
        can_last: serde_json::from_str(row.get_ref(8)?.as_str()?).unwrap_or_default(),
    };
    Ok(PendingEntry { id: row.get(0)?, asked_at: read_time(row, 1)?, entry, is_awaited: false })
}
