//! Counts how often the user has allowed calls with the same targets, without keeping those targets.

use std::path::Path;

use rusqlite::params;
use toolweir_policy::decide::narrow_rule::{NarrowRule, UserFiles};
use toolweir_wire::{Digest, Doc};

use crate::queue::{Entry, KEPT_SECONDS, Kind};
use crate::state::now;
use crate::{Places, Principal, State, StoreError};

impl Entry {
    /// The rule that would cover this call and its like, if all its targets can be bound. Only the local user's calls
    /// have one, since a rule holds for every caller.
    pub fn narrow_rule(&self, places: &Places) -> Option<NarrowRule> {
        if self.kind != Kind::Call || self.principal != Principal::Local {
            return None;
        }
        let (arguments, files) =
            (Doc::parse(self.arguments.as_str()).ok()?, UserFiles { home: &places.home, is_folder: Path::is_dir });
        NarrowRule::for_call(&self.server, &self.tool, arguments.root(), files)
    }
}

impl State {
    pub(crate) fn note_yes(&self, id: &str, rule: &NarrowRule) -> Result<(), StoreError> {
        self.database.execute("UPDATE questions SET targets = ?2 WHERE id = ?1", [id, &self.targets_of(rule)?])?;
        Ok(())
    }

    /// How many calls that `rule` was made from the user has allowed in the last day.
    pub fn yeses_for(&self, rule: &NarrowRule) -> Result<u32, StoreError> {
        let mut select = self
            .database
            .prepare_cached("SELECT count(*) FROM questions WHERE targets = ?1 AND abs(?2 - asked_at) <= ?3")?;
        Ok(select.query_row(params![self.targets_of(rule)?, now(), KEPT_SECONDS], |row| row.get(0))?)
    }

    /// Whether the question `id` was asked under `digest`.
    pub fn has_digest(&self, id: &str, digest: Digest) -> Result<bool, StoreError> {
        let mut select = self.database.prepare_cached("SELECT 1 FROM questions WHERE id = ?1 AND digest = ?2")?;
        Ok(select.exists([id, &digest.to_string()])?)
    }

    fn targets_of(&self, rule: &NarrowRule) -> Result<String, StoreError> {
        Ok(self.keyed(&[rule.tool.as_bytes(), rule.when.as_bytes()])?.to_string())
    }
}
