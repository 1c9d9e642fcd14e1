//! Which writes may store a stranger's text, so that whoever reads it later must not trust it.

use std::path::PathBuf;

use toolweir_wire::Json;

use crate::builtin::SOURCE;
use crate::decide::context::ContextState;
use crate::servers::catalog::Server;
use crate::{Call, Method, Paths, path_arguments};

/// Whether what a write stores is marked as untrusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Marking {
    Always,
    /// It names several files, so it may move or copy a marked one.
    IfItTouchesMarked,
    Never,
}

/// `files` are those of [`named_files`].
pub fn marking(context: &ContextState, server: &Server, call: Call<'_>, files: Option<&[PathBuf]>) -> Marking {
    // A tool's own confirmations are no reason to doubt what it stores.
    let is_steered = context.untrusted.iter().any(|(source, tool)| *source != server.name || tool != call.name);
    match files {
        // Only a tool stores anything. The only built-in ones that are judged like calls are a fetch and a search.
        _ if call.method != Method::Tool || server.name == SOURCE => Marking::Never,
        _ if is_steered => Marking::Always,
        Some([_, _, ..]) => Marking::IfItTouchesMarked,
        _ => Marking::Never,
    }
}

/// Whether a file that a client's own tool is about to write is marked.
pub fn marks_builtin_write(context: &ContextState) -> bool {
    !context.untrusted.is_empty()
}

/// The real paths that a call to a server with files names. `None` means that it may touch all that the server stores.
pub fn named_files(server: &Server, arguments: Json<'_>, paths: &Paths) -> Option<Vec<PathBuf>> {
    let has_files = server.exposure.writes_files || server.settings.sandbox.paths().next().is_some();
    let named: Option<Vec<_>> = path_arguments(arguments, false).iter().map(|path| paths.real(path)).collect();
    named.filter(|named| has_files && !named.is_empty())
}
