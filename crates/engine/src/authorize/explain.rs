//! The facts of a call that is never sent, for `toolweir explain` and the page's offers of rules.

use std::rc::Rc;

use toolweir_policy::decide::context::ContextState;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Call, Facts, Refusal, judge};
use toolweir_store::contexts::ClientIdentity;

use crate::caller::{Caller, ServerLookups};
use crate::engine::{Engine, unavailable};
use crate::vault::DeferredLookups;

impl Engine {
    /// Hands `work` the facts on which a call would be judged, if the server still matches its pins. Nothing is stored.
    /// A `context` that does not exist counts as an empty one.
    pub async fn with_facts<T>(
        self: &Rc<Self>,
        server: &Server,
        call: Call<'_>,
        context: Option<&str>,
        work: impl FnOnce(&Facts<'_>) -> T,
    ) -> Result<T, Refusal> {
        let name = context.unwrap_or_default();
        let exists = context.is_some() && self.store.context_state(name).await.map_err(unavailable)?.is_some();
        let caller = Caller::new(self.clone(), ClientIdentity::Existing(name.into()));
        let snapshot = if exists { caller.snapshot().await? } else { Rc::new(caller.empty_snapshot().await?) };
        let mut context = ContextState::clone(&snapshot.context);
        context.used.insert(server.name.clone());
        let (offer, deferred) = (Offer::as_pinned(&server.pins), DeferredLookups::default());
        let lookups = ServerLookups::new(&caller, &snapshot, &server.name, &deferred);
        let facts = Facts {
            principal: caller.principal(),
            server,
            call,
            offer: Some(&offer),
            context: &context,
            lookups: &lookups,
            consent: None,
            paid: &[],
            consented: &[],
            paths: &self.paths,
        };
        loop {
            let _ = judge(&facts);
            if !lookups.load_missing(|| None).await? {
                return Ok(work(&facts));
            }
        }
    }
}
