//! The table `agreements`, which holds the grants. An empty `context` marks one that lasts for good.

use std::collections::BTreeMap;

use rusqlite::{Row, params};
use toolweir_policy::servers::StandingGrant;
use toolweir_store::Principal;
use toolweir_store::grants::{GrantKind, StoredGrant};

use crate::database::Database;
use crate::database::columns::{parse_column, read_principal, spell_principal};
use crate::error::Result;

impl Database {
    pub fn has_grant(&self, grant: &StoredGrant) -> Result<bool> {
        let StoredGrant { principal, kind, server, subject } = grant;
        let mut select = self.connection.prepare_cached(
            "SELECT 1 FROM agreements WHERE principal = ?1 AND context = '' AND kind = ?2 AND server = ?3 AND subject = ?4",
        )?;
        Ok(select.exists(params![spell_principal(principal), kind.as_str(), server, subject])?)
    }

    pub fn grants(&self, context: Option<&str>) -> Result<Vec<StoredGrant>> {
        let mut select = self
            .connection
            .prepare_cached("SELECT principal, kind, server, subject FROM agreements WHERE context = ?1")?;
        select.query_and_then([context.unwrap_or_default()], read_grant)?.collect()
    }

    pub fn forget_grants(&self, principal: Option<&Principal>, server: &str) -> Result<usize> {
        let delete = "DELETE FROM agreements WHERE server = ?1 AND (?2 IS NULL OR principal = ?2)";
        Ok(self.connection.execute(delete, params![server, principal.map(spell_principal)])?)
    }

    pub fn forget_projects(&self, server: &str) -> Result<()> {
        self.connection.execute("DELETE FROM agreements WHERE server = ?1 AND kind = 'root'", [server])?;
        Ok(())
    }

    /// Must run inside a write transaction.
    pub(super) fn add_grant(&self, grant: &StoredGrant, context: Option<&str>) -> Result<()> {
        let StoredGrant { principal, kind, server, subject } = grant;
        let principal = spell_principal(principal);
        self.connection.execute(
            "INSERT OR IGNORE INTO agreements (principal, context, kind, server, subject) VALUES (?1, ?2, ?3, ?4, ?5)",
            params![principal, context.unwrap_or_default(), kind.as_str(), server, subject],
        )?;
        if *kind == GrantKind::Dismissed {
            self.connection.execute(
                "DELETE FROM labels WHERE kind = 'finding' AND server = ?1 AND tool = ?2
                 AND context IN (SELECT name FROM contexts WHERE principal = ?3)",
                [server, subject, &principal],
            )?;
        }
        Ok(())
    }

    /// By server: the principal's grants that bear on what it may read and where data may flow in `context`.
    pub(super) fn standing_grants(
        &self,
        principal: &Principal,
        context: &str,
    ) -> Result<BTreeMap<String, Vec<StandingGrant>>> {
        let mut select = self.connection.prepare_cached(
            "SELECT principal, kind, server, subject FROM agreements
             WHERE principal = ?1 AND context IN ('', ?2) AND kind IN ('accepts', 'host', 'read', 'write')",
        )?;
        let mut by_server = BTreeMap::<_, Vec<_>>::new();
        for grant in select.query_and_then([&spell_principal(principal), context], read_grant)? {
            let StoredGrant { kind, server, subject, .. } = grant?;
            by_server.entry(server).or_default().extend(kind.standing(subject));
        }
        Ok(by_server)
    }
}

fn read_grant(row: &Row<'_>) -> Result<StoredGrant> {
    let (principal, kind) = (read_principal(row, 0)?, parse_column(row, 1, GrantKind::parse)?);
    Ok(StoredGrant { principal, kind, server: row.get(2)?, subject: row.get(3)? })
}
