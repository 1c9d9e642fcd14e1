//! Contexts: what each model has read. Every gateway under one client shares one.

use rusqlite::{OptionalExtension, params};
use toolweir_policy::decide::context::{
    ALLOWANCE_BYTES, Allowance, Charge, ContextState, Renewal, StandingGrant, VISITS,
};

use crate::queue::MAX_OPEN_PER_SERVER;
use crate::state::now;
use crate::{Principal, State, StoreError, prints, random_hex};

/// After a rest this long, the next question says how to start a new conversation.
const LONG_REST_SECONDS: i64 = 6 * 60 * 60;

/// How long the fingerprints of an idle conversation are kept. Its labels stay, in case it is resumed.
const PRINTS_KEPT_SECONDS: i64 = 30 * 24 * 60 * 60;

/// How a gateway or a hook knows its client.
#[derive(Debug, Clone)]
pub enum Identity {
    /// By `TOOLWEIR_CONTEXT`, or by the default token.
    Named(String),
    /// By a named token, which has one context.
    Token(Principal),
    /// A context that exists, by the name that `toolweir context` shows.
    Existing(String),
    Found {
        /// Tells the client's process from every other that there has been.
        process: String,
        /// The processes on the way that seem to relay the client's messages, and could be the client themselves.
        relays: Vec<String>,
        program: String,
        conversation: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Label {
    Used,
    Private,
    Untrusted,
    Finding,
}

impl Label {
    pub fn as_str(self) -> &'static str {
        ["used", "private", "untrusted", "finding"][self as usize]
    }
}

#[derive(Debug, Clone)]
pub struct Summary {
    pub name: String,
    pub client: String,
    pub touched_at: jiff::Timestamp,
    /// Each label's kind, server, tool and time.
    pub labels: Vec<(String, String, String, jiff::Timestamp)>,
}

impl Identity {
    pub fn principal(&self) -> &Principal {
        match self {
            Self::Token(principal) => principal,
            _ => &Principal::Local,
        }
    }

    fn handle(&self) -> String {
        match self {
            Self::Named(name) | Self::Existing(name) => format!("name:{name}"),
            Self::Token(principal) => format!("name:{principal}"),
            Self::Found { process, .. } => format!("process:{process}"),
        }
    }

    fn relay_handles(&self) -> Vec<String> {
        let Self::Found { relays, .. } = self else { return Vec::new() };
        relays.iter().map(|process| format!("process:{process}")).collect()
    }
}

impl State {
    /// Finds or makes the context for `identity`. A conversation only ever joins contexts; when unsure, they are shared.
    /// A client that names no conversation goes on in its last context, unless that has been idle for `idle_hours`.
    pub fn join(&self, identity: &Identity, idle_hours: Option<u32>) -> Result<(), StoreError> {
        let transaction = self.begin()?;
        let (own, mut others, mut client) = (identity.handle(), Vec::new(), "");
        if let Identity::Found { program, conversation, .. } = identity {
            client = program;
            others.push(
                conversation.as_ref().map_or_else(
                    || format!("program:{program}"),
                    |conversation| format!("conversation:{conversation}"),
                ),
            );
        }
        let known = self.context_at(&own)?;
        let other = others.first().map(|handle| self.context_at(handle)).transpose()?.flatten();
        let is_recent = |name: &String| {
            let select = "SELECT coalesce(?2 - touched_at < ?3, TRUE) FROM contexts WHERE name = ?1";
            transaction
                .query_row(select, params![name, now(), idle_hours.map(|hours| i64::from(hours) * 3600)], |row| {
                    row.get(0)
                })
                .unwrap_or(true)
        };
        let is_inherited = matches!(identity, Identity::Found { conversation: None, .. });
        let other = other.filter(|name| !is_inherited || (known.is_none() && is_recent(name)));
        let name = match (known, other, identity) {
            (Some(known), Some(other), _) if known != other => self.merge(&known, &other).map(|()| other)?,
            (Some(name), ..) | (_, Some(name), _) => name,
            (None, None, Identity::Named(name)) => self.create(name.clone(), client, identity)?,
            (None, None, Identity::Token(principal)) => self.create(principal.to_string(), client, identity)?,
            (None, None, _) => self.create(format!("{client}-{}", random_hex(3)), client, identity)?,
        };
        for handle in identity.relay_handles() {
            if let Some(earlier) = self.context_at(&handle)?.filter(|earlier| *earlier != name) {
                self.merge(&earlier, &name)?;
            }
            others.push(handle);
        }
        for handle in others.into_iter().chain([own]) {
            transaction.execute("INSERT OR REPLACE INTO handles VALUES (?1, ?2)", [&handle, &name])?;
        }
        self.touch(&name)?;
        self.delete_old_questions()?;
        Ok(transaction.commit()?)
    }

    /// `None` if `identity` has not joined.
    pub fn context_of(&self, identity: &Identity) -> Result<Option<String>, StoreError> {
        if let Identity::Existing(name) = identity {
            Ok(Some(name.clone()))
        } else {
            self.context_at(&identity.handle())
        }
    }

    /// Whether `join` would change nothing.
    pub fn has_joined(&self, identity: &Identity) -> Result<bool, StoreError> {
        let own = self.context_of(identity)?;
        for handle in identity.relay_handles() {
            if self.context_at(&handle)? != own {
                return Ok(false);
            }
        }
        Ok(match identity {
            Identity::Found { conversation: Some(conversation), .. } => {
                own.is_some() && own == self.context_at(&format!("conversation:{conversation}"))?
            }
            _ => own.is_some(),
        })
    }

    pub fn touch(&self, name: &str) -> Result<(), StoreError> {
        self.database.execute(
            "UPDATE contexts SET touched_at = ?2, has_rested = has_rested OR ?2 - touched_at > ?3
             WHERE name = ?1 AND abs(?2 - touched_at) > 60",
            params![name, now(), LONG_REST_SECONDS],
        )?;
        Ok(())
    }

    /// True once after each long rest.
    pub fn take_rest(&self, name: &str) -> Result<bool, StoreError> {
        let update = "UPDATE contexts SET has_rested = FALSE WHERE name = ?1 AND has_rested";
        Ok(self.database.execute(update, [name])? == 1)
    }

    /// Whether the context has a label that is as old as a long rest. `Used` counts only if `counts_use`.
    pub fn has_old_label(&self, name: &str, counts_use: bool) -> Result<bool, StoreError> {
        let select =
            "SELECT EXISTS (SELECT 1 FROM labels WHERE context = ?1 AND (?4 OR kind != 'used') AND ?2 - since > ?3)";
        Ok(self.database.query_row(select, params![name, now(), LONG_REST_SECONDS, counts_use], |row| row.get(0))?)
    }

    fn context_at(&self, handle: &str) -> Result<Option<String>, StoreError> {
        Ok(self
            .database
            .prepare_cached("SELECT context FROM handles WHERE handle = ?1")?
            .query_row([handle], |row| row.get(0))
            .optional()?)
    }

    fn create(&self, name: String, client: &str, identity: &Identity) -> Result<String, StoreError> {
        self.database.execute(
            "INSERT OR IGNORE INTO contexts (name, epoch, client, visits, touched_at, principal) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            params![name, random_hex(8), client, VISITS, now(), identity.principal()],
        )?;
        // A token's context, and one that a client will inherit, are few and sure to be used again.
        let mut expired = self.database.prepare(
            "UPDATE contexts SET has_lost_prints = TRUE
             WHERE ?1 - touched_at BETWEEN ?2 AND 2 * ?2 AND name NOT GLOB 'token:*'
               AND name NOT IN (SELECT context FROM handles WHERE handle GLOB 'program:*')
             RETURNING epoch",
        )?;
        for epoch in expired.query_map([now(), PRINTS_KEPT_SECONDS], |row| row.get::<_, String>(0))? {
            prints::remove(&self.folder, &epoch?);
        }
        Ok(name)
    }

    /// What either has read stays. What the user allowed in one was not said of the other, so it goes.
    fn merge(&self, from: &str, into: &str) -> Result<(), StoreError> {
        prints::merge(&self.folder, &self.epoch(from)?, &self.epoch(into)?)?;
        for statement in [
            "UPDATE OR IGNORE labels SET context = ?2 WHERE context = ?1",
            "UPDATE handles SET context = ?2 WHERE context = ?1",
            "UPDATE questions SET context = ?2 WHERE context = ?1",
            "UPDATE contexts SET has_lost_prints = TRUE WHERE name = ?2 AND (SELECT has_lost_prints FROM contexts WHERE name = ?1)",
        ] {
            self.database.execute(statement, [from, into])?;
        }
        self.empty(from)?;
        self.database.execute("DELETE FROM contexts WHERE name = ?1", [from])?;
        Ok(())
    }

    fn epoch(&self, name: &str) -> Result<String, StoreError> {
        Ok(self.database.query_row("SELECT epoch FROM contexts WHERE name = ?1", [name], |row| row.get(0))?)
    }

    fn empty(&self, name: &str) -> Result<(), StoreError> {
        for table in ["labels", "allowances", "agreements", "questions"] {
            self.database.execute(&format!("DELETE FROM {table} WHERE context = ?1"), [name])?;
        }
        Ok(())
    }

    /// Forgets all that a context has read, and all that was allowed in it.
    pub fn reset(&self, name: &str) -> Result<(), StoreError> {
        let transaction = self.begin()?;
        prints::remove(&self.folder, &self.epoch(name)?);
        self.empty(name)?;
        transaction.execute(
            "UPDATE contexts SET epoch = ?2, visits = ?3, has_rested = FALSE, has_lost_prints = FALSE WHERE name = ?1",
            params![name, random_hex(8), VISITS],
        )?;
        Ok(transaction.commit()?)
    }

    /// What the context of `identity` holds, read in one piece.
    pub fn holdings(&self, identity: &Identity) -> Result<ContextState, StoreError> {
        let _snapshot = self.database.unchecked_transaction()?;
        let name = self.context_of(identity)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        match identity {
            Identity::Existing(_) => self.holdings_of(&name),
            _ => self.holdings_for(identity.principal(), &name),
        }
    }

    /// What a context holds for the principal that owns it.
    pub fn holdings_of(&self, name: &str) -> Result<ContextState, StoreError> {
        let owner =
            self.database.query_row("SELECT principal FROM contexts WHERE name = ?1", [name], |row| row.get(0))?;
        self.holdings_for(&owner, name)
    }

    fn holdings_for(&self, principal: &Principal, name: &str) -> Result<ContextState, StoreError> {
        let mut select =
            self.database.prepare_cached("SELECT epoch, visits, has_lost_prints FROM contexts WHERE name = ?1")?;
        let mut holdings = select.query_row([name], |row| {
            Ok(ContextState {
                name: name.into(),
                epoch: row.get(0)?,
                visits_left: row.get(1)?,
                has_lost_fingerprints: row.get(2)?,
                ..ContextState::default()
            })
        })?;
        for (kind, server, tool, _) in self.labels(name)? {
            match kind.as_str() {
                "private" => _ = holdings.private.insert(server.clone()),
                "untrusted" => _ = holdings.untrusted.insert((server.clone(), tool)),
                "finding" => holdings.is_suspended = true,
                _ => {}
            }
            holdings.used.insert(server);
        }
        let mut select = self.database.prepare_cached("SELECT kind = 'host', server, subject FROM agreements WHERE principal = ?2 AND context IN ('', ?1) AND kind IN ('accepts', 'host')")?;
        for row in select.query_map(params![name, principal], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))? {
            let (is_host, server, subject): (bool, String, String) = row?;
            holdings.remembered.entry(server).or_default().push(if is_host {
                StandingGrant::Host(subject)
            } else {
                StandingGrant::Accepts(subject)
            });
        }
        let mut select =
            self.database.prepare_cached("SELECT server, sources, bytes FROM allowances WHERE context = ?1")?;
        let allowance = |row: &rusqlite::Row<'_>| {
            Ok((
                row.get(0)?,
                Allowance {
                    sources: serde_json::from_str(row.get_ref(1)?.as_str()?).unwrap_or_default(),
                    bytes: row.get(2)?,
                },
            ))
        };
        holdings.allowances = select.query_map([name], allowance)?.collect::<Result<_, _>>()?;
        Ok(holdings)
    }

    /// By way of the handle, so that a label cannot land in a context that has just been merged away.
    /// Findings past those that the queue can hold share one label.
    pub fn label(&self, identity: &Identity, label: Label, server: &str, tool: &str) -> Result<(), StoreError> {
        let mut insert = self.database.prepare_cached(
            "INSERT OR IGNORE INTO labels SELECT context, ?2, ?3, iif(?2 = 'finding' AND ?6 <= (
                 SELECT count(*) FROM labels WHERE context = handles.context AND kind = ?2 AND server = ?3), '(more)', ?4), ?5
             FROM handles WHERE handle = ?1",
        )?;
        insert.execute(params![identity.handle(), label.as_str(), server, tool, now(), MAX_OPEN_PER_SERVER])?;
        Ok(())
    }

    /// Lets the context's standing permissions hold again. Its other labels stay.
    pub fn dismiss_findings(&self, name: &str) -> Result<usize, StoreError> {
        Ok(self.database.execute("DELETE FROM labels WHERE context = ?1 AND kind = 'finding'", [name])?)
    }

    /// Whether there was enough left. Of two gateways that want the last of it, one gets it.
    pub fn charge(&self, name: &str, server: &str, charge: &Charge) -> Result<bool, StoreError> {
        let changed = match charge {
            Charge::Visit => self.database.execute("UPDATE contexts SET visits = visits - 1 WHERE name = ?1 AND visits > 0", [name])?,
            Charge::Bytes(bytes) => self.database.execute("UPDATE allowances SET bytes = bytes - ?3 WHERE context = ?1 AND server = ?2 AND bytes >= ?3", params![name, server, bytes])?,
            Charge::Enter { rivals } => self.database.execute(
                "INSERT OR IGNORE INTO labels SELECT ?1, 'used', ?2, '', ?4
                 WHERE NOT EXISTS (SELECT 1 FROM labels WHERE context = ?1 AND server IN (SELECT value FROM json_each(?3)))",
                params![name, server, serde_json::json!(rivals).to_string(), now()],
            )?,
        };
        Ok(changed == 1)
    }

    pub fn renew(&self, name: &str, server: &str, renewal: &Renewal) -> Result<(), StoreError> {
        match renewal {
            Renewal::Visits => {
                self.database.execute("UPDATE contexts SET visits = ?2 WHERE name = ?1", params![name, VISITS])?
            }
            Renewal::Allowance(sources) => self.database.execute(
                "INSERT OR REPLACE INTO allowances VALUES (?1, ?2, ?3, ?4)",
                params![name, server, serde_json::json!(sources).to_string(), ALLOWANCE_BYTES],
            )?,
        };
        Ok(())
    }

    /// The most recently used first.
    pub fn contexts(&self, most: u32) -> Result<Vec<Summary>, StoreError> {
        let mut select = self
            .database
            .prepare("SELECT name, client, touched_at FROM contexts ORDER BY touched_at DESC, rowid DESC LIMIT ?1")?;
        let rows = select.query_map([most], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        let summary = |row: rusqlite::Result<(String, String, i64)>| {
            let (name, client, touched_at) = row?;
            Ok(Summary { labels: self.labels(&name)?, name, client, touched_at: time(touched_at) })
        };
        rows.map(summary).collect()
    }

    fn labels(&self, name: &str) -> Result<Vec<(String, String, String, jiff::Timestamp)>, StoreError> {
        let mut select =
            self.database.prepare_cached("SELECT kind, server, tool, since FROM labels WHERE context = ?1")?;
        Ok(select
            .query_map([name], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, time(row.get(3)?))))?
            .collect::<Result<_, _>>()?)
    }
}

fn time(seconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_second(seconds).unwrap_or_default()
}
