//! The handle through which a user's decisions reach the state and the audit log.

use std::rc::Rc;

use toolweir_store::audit::AuditLog;
use toolweir_store::tokens::BearerToken;
use toolweir_store::{Places, Principal, Store};

use crate::AdminError;

/// One user's config, lock and state. Each module of this crate adds the operations of its subject.
pub struct Admin {
    pub places: Places,
    pub store: Rc<dyn Store>,
}

impl Admin {
    /// The caller whom a token's name stands for. The default token is the local user, and need not have been made.
    pub async fn principal_of(&self, token: &str) -> Result<Principal, AdminError> {
        Ok(if token == BearerToken::DEFAULT { Principal::Local } else { self.store.token(token).await?.principal })
    }

    /// Starts a chain of the audit log for one operation. It is closed when it is dropped, so a command that is ended
    /// while it waits for the user leaves none that reads as a crash.
    pub(crate) fn open_log(&self) -> AuditLog {
        AuditLog::new(&self.places.state, u64::MAX)
    }
}
