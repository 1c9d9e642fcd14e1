//! Stores that were written from a context with untrusted content, and return untrusted content from then on.

use std::path::{Path, PathBuf};

use rusqlite::params;

use crate::{State, StoreError};

/// What a call reads or writes of a server's store.
#[derive(Debug, Clone)]
pub enum Extent {
    Whole,
    /// Real, absolute paths.
    Paths(Vec<PathBuf>),
}

impl State {
    pub fn taint(&self, server: &str, extent: &Extent) -> Result<(), StoreError> {
        let mut insert = self.database.prepare_cached("INSERT OR IGNORE INTO tainted VALUES (?1, ?2, ?3)")?;
        match extent {
            Extent::Whole => _ = insert.execute(params!["", server, false])?,
            Extent::Paths(paths) => paths.iter().try_for_each(|path| {
                insert.execute(params![path.to_string_lossy(), server, !path.is_dir()]).map(drop)
            })?,
        }
        Ok(())
    }

    /// A file is tainted for every server that reads it. A folder, such as a repository that got a commit, only for its writer.
    pub fn is_tainted(&self, server: &str, extent: &Extent) -> Result<bool, StoreError> {
        let Extent::Paths(paths) = extent else {
            return Ok(self.database.prepare_cached("SELECT 1 FROM tainted WHERE server = ?1")?.exists([server])?);
        };
        let mut select = self
            .database
            .prepare_cached("SELECT 1 FROM tainted WHERE path >= ?1 AND path <= ?2 AND (server = ?3 OR is_file)")?;
        for path in paths {
            let text = |path: &Path| path.to_string_lossy().into_owned();
            let inside = format!("{}/", text(path).trim_end_matches('/'));
            let ranges = path
                .ancestors()
                .map(text)
                .chain([String::new()])
                .map(|above| (above.clone(), above))
                .chain([(inside.clone(), inside + "\u{10ffff}")]);
            for (first, last) in ranges {
                if select.exists([&first, &last, server])? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Each server and path.
    pub fn tainted(&self) -> Result<Vec<(String, String)>, StoreError> {
        let mut select = self.database.prepare("SELECT server, path FROM tainted ORDER BY server, path")?;
        Ok(select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
    }

    pub fn has_tainted(&self) -> Result<bool, StoreError> {
        Ok(self.database.prepare_cached("SELECT 1 FROM tainted")?.exists([])?)
    }

    /// Returns how many marks were cleared.
    pub fn clear_taint(&self, server: &str, path: Option<&Path>) -> Result<usize, StoreError> {
        Ok(self.database.execute(
            "DELETE FROM tainted WHERE server = ?1 AND (?2 IS NULL OR path = ?2)",
            params![server, path.map(Path::to_string_lossy)],
        )?)
    }
}
