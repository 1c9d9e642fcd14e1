//! What the user has allowed a server beyond its config.

use serde::{Deserialize, Serialize};

/// A permission for one server that the user can ask Toolweir to remember with a yes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StandingGrant {
    /// The server's reads run unasked after the model has read private data from this other server.
    Accepts(String),
    /// The server may visit this host unasked, and so take private data there.
    Host(String),
    /// The server may read this path, which the model has named.
    Read(String),
    /// The same, and it may change what is there.
    Write(String),
}
