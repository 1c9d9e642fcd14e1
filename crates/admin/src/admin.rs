//! The handle through which a user's decisions reach the state and the audit log.

use toolweir_sqlite::State;
use toolweir_store::audit::{AuditEvent as Event, AuditLog as Writer, Durability};
use toolweir_store::tokens::BearerToken as Token;
use toolweir_store::{Places, Principal};

use crate::AdminError;

/// One user's config, lock and state. Each module of this crate adds the operations of its subject.
pub struct Admin {
    pub places: Places,
    pub store: State,
}

impl Admin {
    /// The caller whom a token's name stands for. The default token is the local user, and need not have been made.
    pub async fn principal_of(&self, token: &str) -> Result<Principal, AdminError> {
        Ok(if token == Token::DEFAULT { Principal::Local } else { self.store.token(token)?.principal })
    }

    /// Starts a chain of the audit log. It is closed when the writer is dropped.
    pub(crate) fn open_log(&self) -> Writer {
        Writer::new(&self.places.state, u64::MAX)
    }

    /// Writes one line to the audit log.
    pub(crate) async fn record(&self, event: &Event<'_>) -> Result<(), AdminError> {
        Ok(self.open_log().record(event, Durability::Written)?)
    }
}
