//! Keeps a stranger's text untrusted after a model has stored it, so that it cannot come back as the user's own notes.

use std::path::PathBuf;

use toolweir_paths::granted_paths;
use toolweir_policy::builtin::SOURCE;
use toolweir_policy::decide::provenance::Provenance;
use toolweir_policy::decide::stored_text::{Marking, marking, marks_builtin_write, named_files};
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Call, Refusal};
use toolweir_store::resolve_path;
use toolweir_store::untrusted_writes::StorageExtent;
use toolweir_wire::Json;

use super::Caller;
use crate::engine::unavailable;

impl Caller {
    /// Marks what a permitted write is about to store, if the policy says that it may be a stranger's text.
    pub(crate) async fn mark_write(&self, server: &Server, call: Call<'_>) -> Result<(), Refusal> {
        let files = named_files(server, call.arguments, &self.engine.paths);
        let is_marked = match marking(&*self.context().await?, server, call, files.as_deref()) {
            Marking::Always => true,
            Marking::IfItTouchesMarked => self.touches_marked(server, call.arguments).await?,
            Marking::Never => false,
        };
        if is_marked {
            let extent = files.map_or(StorageExtent::Whole, StorageExtent::Paths);
            self.engine.store.mark_untrusted_write(&server.name, &extent).await.map_err(unavailable)?;
        }
        Ok(())
    }

    /// Whether anything at all was marked when the context was last read.
    fn has_marked_writes(&self) -> bool {
        self.snapshot.borrow().as_ref().is_none_or(|snapshot| snapshot.has_untrusted_writes)
    }

    /// Whether a call touches something that was written from a context with untrusted text.
    pub(crate) async fn touches_marked(&self, server: &Server, arguments: Json<'_>) -> Result<bool, Refusal> {
        if !self.has_marked_writes() {
            return Ok(false);
        }
        if let Some(files) = named_files(server, arguments, &self.engine.paths) {
            return self.is_marked(&server.name, StorageExtent::Paths(files)).await;
        }
        if self.is_marked(&server.name, StorageExtent::Whole).await? {
            return Ok(true);
        }
        // It may read any file in the grants, whoever wrote it. The working directory stands for the client's folders.
        let Ok(grants) = granted_paths(&server.settings, std::env::current_dir().ok().as_slice()) else {
            return Ok(true);
        };
        let grants = grants.iter().filter_map(|grant| resolve_path(grant).ok()).collect();
        self.is_marked(&server.name, StorageExtent::Paths(grants)).await
    }

    /// Does for a client's own write of these files what `mark_write` does for a server's.
    pub async fn mark_files_written(&self, mut files: Vec<PathBuf>) -> Result<(), Refusal> {
        files.retain(|file| !file.is_dir());
        if files.is_empty() || !marks_builtin_write(&*self.context().await?) {
            return Ok(());
        }
        self.engine.store.mark_untrusted_write(SOURCE, &StorageExtent::Paths(files)).await.map_err(unavailable)
    }

    /// Labels the context as untrusted if one of the files that a client's built-in tool reads is marked.
    pub async fn label_files_read(&self, files: Vec<PathBuf>) -> Result<(), Refusal> {
        if files.is_empty() || !self.is_marked(SOURCE, StorageExtent::Paths(files)).await? {
            return Ok(());
        }
        self.label(SOURCE, Provenance::STORED, Provenance::STORED_RETURNS).await
    }

    async fn is_marked(&self, server: &str, extent: StorageExtent) -> Result<bool, Refusal> {
        self.engine.store.touches_untrusted_write(server, &extent).await.map_err(unavailable)
    }
}
