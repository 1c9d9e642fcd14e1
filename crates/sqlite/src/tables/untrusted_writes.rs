//! The table `tainted`, which holds the untrusted writes. An empty `path` is a server's whole storage.

use std::path::Path;

use rusqlite::{Row, params};
use toolweir_store::untrusted_writes::{StorageExtent, UntrustedWrite};

use crate::database::Database;
use crate::error::Result;

impl Database {
    pub fn mark_untrusted_write(&self, server: &str, extent: &StorageExtent) -> Result<()> {
        let transaction = self.begin_write()?;
        let mut insert = self.connection.prepare_cached("INSERT OR IGNORE INTO tainted VALUES (?1, ?2, ?3)")?;
        match extent {
            StorageExtent::Whole => _ = insert.execute(params!["", server, false])?,
            StorageExtent::Paths(paths) => {
                for path in paths {
                    insert.execute(params![path.to_string_lossy(), server, !path.is_dir()])?;
                }
            }
        }
        Ok(transaction.commit()?)
    }

    pub fn touches_untrusted_write(&self, server: &str, extent: &StorageExtent) -> Result<bool> {
        let StorageExtent::Paths(paths) = extent else {
            return Ok(self.connection.prepare_cached("SELECT 1 FROM tainted WHERE server = ?1")?.exists([server])?);
        };
        // One transaction takes the read lock once for all the lookups.
        let _snapshot = self.begin_read()?;
        let mut select = self
            .connection
            .prepare_cached("SELECT 1 FROM tainted WHERE path >= ?1 AND path <= ?2 AND (server = ?3 OR is_file)")?;
        for (first, last) in paths.iter().flat_map(|path| overlapping_ranges(path)) {
            if select.exists([&first, &last, server])? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn untrusted_writes(&self) -> Result<Vec<UntrustedWrite>> {
        let mut select =
            self.connection.prepare("SELECT server, nullif(path, '') FROM tainted ORDER BY server, path")?;
        let read_write = |row: &Row<'_>| {
            Ok(UntrustedWrite { server: row.get(0)?, path: row.get::<_, Option<String>>(1)?.map(Into::into) })
        };
        select.query_and_then([], read_write)?.collect()
    }

    pub fn clear_untrusted_writes(&self, server: &str, path: Option<&Path>) -> Result<usize> {
        Ok(self.connection.execute(
            "DELETE FROM tainted WHERE server = ?1 AND (?2 IS NULL OR path = ?2)",
            params![server, path.map(Path::to_string_lossy)],
        )?)
    }

    pub(super) fn has_untrusted_writes(&self) -> Result<bool> {
        Ok(self.connection.prepare_cached("SELECT 1 FROM tainted")?.exists([])?)
    }
}

/// The ranges of the column `path` that overlap `path`: itself, each folder above it, a whole storage, and all inside it.
fn overlapping_ranges(path: &Path) -> impl Iterator<Item = (String, String)> {
    let inside = format!("{}/", path.to_string_lossy().trim_end_matches('/'));
    let around = path.ancestors().map(|folder| folder.to_string_lossy().into_owned()).chain([String::new()]);
    around.map(|exact| (exact.clone(), exact)).chain([(inside.clone(), inside + "\u{10ffff}")])
}
