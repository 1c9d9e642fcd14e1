//! What a context holds: the tables `contexts`, `labels` and `allowances`.

use rusqlite::{OptionalExtension, Row, params};
use toolweir_policy::decide::context::{ALLOWANCE_BYTES, Allowance, Charge, ContextState, Renewal, VISITS};
use toolweir_store::contexts::{ClientIdentity, ContextSnapshot, ContextSummary, LONG_REST_SECONDS, Label, LabelKind};
use toolweir_store::queue::MAX_OPEN_PER_SERVER;
use toolweir_store::{Principal, StoreError, fingerprints, random_hex};

use crate::database::Database;
use crate::database::columns::{now, parse_column, read_principal, read_time};
use crate::error::Result;

impl Database {
    pub fn load_context(&self, client: &ClientIdentity) -> Result<ContextSnapshot> {
        // This comes first, so that a change in between makes the snapshot look old and not new.
        let generation = self.wal_index.generation()?;
        let _snapshot = self.begin_read()?;
        let name = self.context_of(client)?.ok_or(StoreError::NoContext)?;
        let principal = Some(client.principal()).filter(|_| !matches!(client, ClientIdentity::Existing(_)));
        let state = self.read_context(&name, principal)?.ok_or(StoreError::NoContext)?;
        Ok(ContextSnapshot { generation, state, has_untrusted_writes: self.has_untrusted_writes()? })
    }

    pub fn context_state(&self, name: &str) -> Result<Option<ContextState>> {
        let _snapshot = self.begin_read()?;
        self.read_context(name, None)
    }

    pub fn add_labels(&self, client: &ClientIdentity, kinds: &[LabelKind], server: &str, tool: &str) -> Result<()> {
        let transaction = self.begin_write()?;
        let name = self.context_of(client)?.ok_or(StoreError::NoContext)?;
        let mut insert = self.connection.prepare_cached(
            "INSERT OR IGNORE INTO labels VALUES (?1, ?2, ?3, iif(?2 = 'finding' AND ?6 <= (
                 SELECT count(*) FROM labels WHERE context = ?1 AND kind = ?2 AND server = ?3), '(more)', ?4), ?5)",
        )?;
        for kind in kinds {
            insert.execute(params![name, kind.as_str(), server, tool, now(), MAX_OPEN_PER_SERVER])?;
        }
        Ok(transaction.commit()?)
    }

    /// Each statement checks and takes in one step, so that two connections cannot both pass the check.
    pub fn charge(&self, name: &str, server: &str, charge: &Charge) -> Result<bool> {
        let changed = match charge {
            Charge::Visit => {
                self.connection.execute("UPDATE contexts SET visits = visits - 1 WHERE name = ?1 AND visits > 0", [name])?
            }
            Charge::Bytes(bytes) => self.connection.execute(
                "UPDATE allowances SET bytes = bytes - ?3 WHERE context = ?1 AND server = ?2 AND bytes >= ?3",
                params![name, server, bytes],
            )?,
            Charge::Enter { rivals } => self.connection.execute(
                "INSERT OR IGNORE INTO labels SELECT ?1, 'used', ?2, '', ?4
                 WHERE NOT EXISTS (SELECT 1 FROM labels WHERE context = ?1 AND server IN (SELECT value FROM json_each(?3)))",
                params![name, server, serde_json::json!(rivals).to_string(), now()],
            )?,
        };
        Ok(changed == 1)
    }

    pub fn renew(&self, name: &str, server: &str, renewal: &Renewal) -> Result<()> {
        match renewal {
            Renewal::Visits => {
                self.connection.execute("UPDATE contexts SET visits = ?2 WHERE name = ?1", params![name, VISITS])?
            }
            Renewal::Allowance(sources) => self.connection.execute(
                "INSERT OR REPLACE INTO allowances VALUES (?1, ?2, ?3, ?4)",
                params![name, server, serde_json::json!(sources).to_string(), ALLOWANCE_BYTES],
            )?,
        };
        Ok(())
    }

    pub fn take_long_rest(&self, name: &str) -> Result<bool> {
        let update = "UPDATE contexts SET has_rested = FALSE WHERE name = ?1 AND has_rested";
        Ok(self.connection.execute(update, [name])? == 1)
    }

    pub fn has_old_label(&self, name: &str, counts_use: bool) -> Result<bool> {
        let select = "SELECT 1 FROM labels WHERE context = ?1 AND (?4 OR kind != 'used') AND ?2 - since > ?3";
        Ok(self.connection.prepare(select)?.exists(params![name, now(), LONG_REST_SECONDS, counts_use])?)
    }

    pub fn reset_context(&self, name: &str) -> Result<()> {
        let transaction = self.begin_write()?;
        fingerprints::remove_epoch(&self.folder, &self.epoch_of(name)?);
        self.empty_context(name)?;
        transaction.execute(
            "UPDATE contexts SET epoch = ?2, visits = ?3, has_rested = FALSE, has_lost_prints = FALSE WHERE name = ?1",
            params![name, random_hex(8), VISITS],
        )?;
        Ok(transaction.commit()?)
    }

    pub fn dismiss_findings(&self, name: &str) -> Result<usize> {
        Ok(self.connection.execute("DELETE FROM labels WHERE context = ?1 AND kind = 'finding'", [name])?)
    }

    pub fn recent_contexts(&self, most: u32) -> Result<Vec<ContextSummary>> {
        let mut select = self
            .connection
            .prepare("SELECT name, client, touched_at FROM contexts ORDER BY touched_at DESC, rowid DESC LIMIT ?1")?;
        let read_summary = |row: &Row<'_>| {
            let name: String = row.get(0)?;
            Ok(ContextSummary {
                labels: self.labels_of(&name)?,
                name,
                client: row.get(1)?,
                touched_at: read_time(row, 2)?,
            })
        };
        select.query_and_then([most], read_summary)?.collect()
    }

    pub(super) fn epoch_of(&self, name: &str) -> Result<String> {
        let epoch = self.connection.query_row("SELECT epoch FROM contexts WHERE name = ?1", [name], |row| row.get(0));
        Ok(epoch.optional()?.ok_or(StoreError::NoContext)?)
    }

    pub(super) fn empty_context(&self, name: &str) -> Result<()> {
        for table in ["labels", "allowances", "agreements", "questions"] {
            self.connection.execute(&format!("DELETE FROM {table} WHERE context = ?1"), [name])?;
        }
        Ok(())
    }

    /// Reads a context with the grants of `principal`, or with `None` those of the context's owner.
    fn read_context(&self, name: &str, principal: Option<&Principal>) -> Result<Option<ContextState>> {
        let mut select = self
            .connection
            .prepare_cached("SELECT epoch, visits, has_lost_prints, principal FROM contexts WHERE name = ?1")?;
        let read_row = |row: &Row<'_>| {
            let state = ContextState {
                name: name.into(),
                epoch: row.get(0)?,
                visits_left: row.get(1)?,
                has_lost_fingerprints: row.get(2)?,
                ..ContextState::default()
            };
            Ok((state, read_principal(row, 3)?))
        };
        let Some((mut state, owner)) = select.query_row([name], read_row).optional()? else { return Ok(None) };
        for Label { kind, server, tool, .. } in self.labels_of(name)? {
            match kind {
                LabelKind::Used => {}
                LabelKind::Private => _ = state.private.insert(server.clone()),
                LabelKind::Untrusted => _ = state.untrusted.insert((server.clone(), tool)),
                LabelKind::Finding => state.is_suspended = true,
            }
            state.used.insert(server);
        }
        state.remembered = self.standing_grants(principal.unwrap_or(&owner), name)?;
        let mut select =
            self.connection.prepare_cached("SELECT server, sources, bytes FROM allowances WHERE context = ?1")?;
        let read_allowance = |row: &Row<'_>| {
            let sources = serde_json::from_str(row.get_ref(1)?.as_str()?).unwrap_or_default();
            Ok((row.get(0)?, Allowance { sources, bytes: row.get(2)? }))
        };
        state.allowances = select.query_map([name], read_allowance)?.collect::<rusqlite::Result<_>>()?;
        Ok(Some(state))
    }

    fn labels_of(&self, name: &str) -> Result<Vec<Label>> {
        let mut select =
            self.connection.prepare_cached("SELECT kind, server, tool, since FROM labels WHERE context = ?1")?;
        let read_label = |row: &Row<'_>| {
            let kind = parse_column(row, 0, LabelKind::parse)?;
            Ok(Label { kind, server: row.get(1)?, tool: row.get(2)?, since: read_time(row, 3)? })
        };
        select.query_and_then([name], read_label)?.collect()
    }
}
