//! Which context belongs to which client: the table `handles`. A handle is one way to find a context, such as a name, a
//! process or a conversation.

use rusqlite::{OptionalExtension, params};
use toolweir_policy::decide::context::VISITS;
use toolweir_store::contexts::{ClientIdentity, FINGERPRINTS_KEPT_SECONDS, LONG_REST_SECONDS};
use toolweir_store::{fingerprints, random_hex};

use crate::database::Database;
use crate::database::columns::{now, spell_principal};
use crate::error::Result;

/// A context's time of last use is written no more often than this, since each write makes every gateway reload.
const TOUCH_SECONDS: i64 = 60;

impl Database {
    /// Returns the context's name if all that is left to do is `touch_context`.
    pub fn enter_context(&self, client: &ClientIdentity, idle_hours: Option<u32>) -> Result<Option<String>> {
        match self.context_of(client)? {
            Some(name) if self.has_all_handles(client, &name)? => Ok(Some(name)),
            _ => self.join_context(client, idle_hours).map(|()| None),
        }
    }

    /// `None` if the client has not entered a context.
    pub(super) fn context_of(&self, client: &ClientIdentity) -> Result<Option<String>> {
        match client {
            ClientIdentity::Existing(name) => Ok(Some(name.clone())),
            _ => self.context_at(&own_handle(client)),
        }
    }

    /// Whether the client's relays and conversation lead to `name` already.
    fn has_all_handles(&self, client: &ClientIdentity, name: &str) -> Result<bool> {
        for handle in relay_handles(client).into_iter().chain(conversation_handle(client)) {
            if self.context_at(&handle)?.as_deref() != Some(name) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes all of the client's handles lead to one context. Contexts are merged and never split, since a model that
    /// shares a context is only asked about more.
    fn join_context(&self, client: &ClientIdentity, idle_hours: Option<u32>) -> Result<()> {
        let transaction = self.begin_write()?;
        let (own, conversation) = (own_handle(client), conversation_handle(client));
        let program = match client {
            ClientIdentity::Found { program, conversation: None, .. } => Some(format!("program:{program}")),
            _ => None,
        };
        let known = self.context_at(&own)?;
        let earlier = match (&conversation, &program) {
            (Some(conversation), _) => self.context_at(conversation)?,
            (None, Some(program)) if known.is_none() => self.recent_context_at(program, idle_hours)?,
            (None, _) => None,
        };
        let name = match (known, earlier) {
            (Some(known), Some(earlier)) if known != earlier => {
                self.merge_contexts(&known, &earlier)?;
                earlier
            }
            (Some(name), _) | (_, Some(name)) => name,
            (None, None) => self.create_context(client)?,
        };
        let relays = relay_handles(client);
        for relay in &relays {
            if let Some(other) = self.context_at(relay)?.filter(|other| *other != name) {
                self.merge_contexts(&other, &name)?;
            }
        }
        for handle in relays.into_iter().chain(conversation).chain(program).chain([own]) {
            transaction.execute("INSERT OR REPLACE INTO handles VALUES (?1, ?2)", [&handle, &name])?;
        }
        self.touch_context(&name)?;
        self.delete_old_questions()?;
        Ok(transaction.commit()?)
    }

    /// Notes that the context is in use now.
    pub fn touch_context(&self, name: &str) -> Result<()> {
        // An update takes the write lock even if it changes no row.
        let is_due = "SELECT 1 FROM contexts WHERE name = ?1 AND abs(?2 - touched_at) > ?3";
        if self.connection.prepare(is_due)?.exists(params![name, now(), TOUCH_SECONDS])? {
            self.connection.execute(
                "UPDATE contexts SET touched_at = ?2, has_rested = has_rested OR ?2 - touched_at > ?3 WHERE name = ?1",
                params![name, now(), LONG_REST_SECONDS],
            )?;
        }
        Ok(())
    }

    fn context_at(&self, handle: &str) -> Result<Option<String>> {
        let mut select = self.connection.prepare_cached("SELECT context FROM handles WHERE handle = ?1")?;
        Ok(select.query_row([handle], |row| row.get(0)).optional()?)
    }

    /// Like `context_at`, but passes over a context that has been idle for `idle_hours`.
    fn recent_context_at(&self, handle: &str, idle_hours: Option<u32>) -> Result<Option<String>> {
        let select = "SELECT name FROM handles JOIN contexts ON name = context
                      WHERE handle = ?1 AND coalesce(?2 - touched_at < ?3, TRUE)";
        let idle_seconds = idle_hours.map(|hours| i64::from(hours) * 3600);
        Ok(self.connection.query_row(select, params![handle, now(), idle_seconds], |row| row.get(0)).optional()?)
    }

    fn create_context(&self, client: &ClientIdentity) -> Result<String> {
        let (name, program) = match client {
            ClientIdentity::Named(name) | ClientIdentity::Existing(name) => (name.clone(), ""),
            ClientIdentity::Token(principal) => (principal.to_string(), ""),
            ClientIdentity::Found { program, .. } => (format!("{program}-{}", random_hex(3)), program.as_str()),
        };
        self.connection.execute(
            "INSERT OR IGNORE INTO contexts (name, epoch, client, visits, touched_at, principal) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            params![name, random_hex(8), program, VISITS, now(), spell_principal(client.principal())],
        )?;
        self.remove_old_fingerprints()?;
        Ok(name)
    }

    fn remove_old_fingerprints(&self) -> Result<()> {
        // A token's context, and one that a client will inherit, keep theirs: they are few and sure to be used again.
        let mut expired = self.connection.prepare(
            "UPDATE contexts SET has_lost_prints = TRUE
             WHERE ?1 - touched_at BETWEEN ?2 AND 2 * ?2 AND name NOT GLOB 'token:*'
               AND name NOT IN (SELECT context FROM handles WHERE handle GLOB 'program:*')
             RETURNING epoch",
        )?;
        for epoch in expired.query_map([now(), FINGERPRINTS_KEPT_SECONDS], |row| row.get::<_, String>(0))? {
            fingerprints::remove_epoch(&self.folder, &epoch?);
        }
        Ok(())
    }

    /// What either context has read stays. What the user allowed in `from` was not said of `into`, so it goes.
    fn merge_contexts(&self, from: &str, into: &str) -> Result<()> {
        fingerprints::merge_epochs(&self.folder, &self.epoch_of(from)?, &self.epoch_of(into)?)?;
        for statement in [
            "UPDATE OR IGNORE labels SET context = ?2 WHERE context = ?1",
            "UPDATE handles SET context = ?2 WHERE context = ?1",
            "UPDATE questions SET context = ?2 WHERE context = ?1",
            "UPDATE contexts SET has_lost_prints = TRUE WHERE name = ?2 AND (SELECT has_lost_prints FROM contexts WHERE name = ?1)",
        ] {
            self.connection.execute(statement, [from, into])?;
        }
        self.empty_context(from)?;
        self.connection.execute("DELETE FROM contexts WHERE name = ?1", [from])?;
        Ok(())
    }
}

fn own_handle(client: &ClientIdentity) -> String {
    match client {
        ClientIdentity::Named(name) | ClientIdentity::Existing(name) => format!("name:{name}"),
        ClientIdentity::Token(principal) => format!("name:{principal}"),
        ClientIdentity::Found { process, .. } => format!("process:{process}"),
    }
}

fn relay_handles(client: &ClientIdentity) -> Vec<String> {
    let ClientIdentity::Found { relays, .. } = client else { return Vec::new() };
    relays.iter().map(|process| format!("process:{process}")).collect()
}

fn conversation_handle(client: &ClientIdentity) -> Option<String> {
    let ClientIdentity::Found { conversation: Some(conversation), .. } = client else { return None };
    Some(format!("conversation:{conversation}"))
}
