//! One principal with its context: the record of what its model has read.

mod fingerprints;
mod log;
mod lookups;
mod masking;
mod stored_text;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use toolweir_policy::class::Returns;
use toolweir_policy::decide::context::ContextState;
use toolweir_policy::servers::StandingGrant;
use toolweir_policy::{Principal, Refusal};
use toolweir_store::contexts::{ClientIdentity, LabelKind};
use toolweir_store::queue::QueueEntry;
use toolweir_store::{DigestKey, Generation};

use crate::engine::{Engine, unavailable};
use crate::vault::Vault;
pub(crate) use fingerprints::ContextFingerprints;
pub use log::Request;
pub(crate) use lookups::ServerLookups;

/// How often a context that is in use is marked as such in the store.
const TOUCH: Duration = Duration::from_secs(60);

/// Whoever makes requests: a client on stdio, a token on HTTP, or a client's hook.
pub struct Caller {
    pub engine: Rc<Engine>,
    pub(crate) vault: Vault,
    principal: Principal,
    identity: RefCell<ClientIdentity>,
    touched: Cell<Option<Instant>>,
    snapshot: RefCell<Option<Rc<Snapshot>>>,
}

/// A caller's context as it was last read from the store.
pub(crate) struct Snapshot {
    pub context: Rc<ContextState>,
    pub fingerprints: Rc<ContextFingerprints>,
    pub key: DigestKey,
    generation: Generation,
    has_untrusted_writes: bool,
}

impl Caller {
    pub fn new(engine: Rc<Engine>, identity: ClientIdentity) -> Self {
        Self {
            engine,
            vault: Vault::default(),
            principal: identity.principal().clone(),
            identity: RefCell::new(identity),
            touched: Cell::new(None),
            snapshot: RefCell::default(),
        }
    }

    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// Takes note of the client's own id for the conversation, which joins this context with any that had it before.
    pub fn note_conversation(&self, id: &str) {
        if let ClientIdentity::Found { conversation, .. } = &mut *self.identity.borrow_mut()
            && conversation.as_deref() != Some(id)
        {
            *conversation = Some(id.into());
            self.touched.set(None);
        }
    }

    /// The context as it is now, whichever process changed it last.
    pub async fn context(&self) -> Result<Rc<ContextState>, Refusal> {
        Ok(self.snapshot().await?.context.clone())
    }

    /// The context's name as it was last read, for the log and the queue.
    pub(crate) fn context_name(&self) -> String {
        self.snapshot.borrow().as_ref().map(|snapshot| snapshot.context.name.clone()).unwrap_or_default()
    }

    /// The paths that the user has let `server` use in the context, as that was last read.
    pub fn paths_of(&self, server: &str) -> Vec<StandingGrant> {
        self.snapshot.borrow().as_ref().map(|snapshot| snapshot.context.paths_of(server)).unwrap_or_default()
    }

    /// Records that the model is about to read something that `tool` of `server` returns.
    pub async fn label(&self, server: &str, tool: &str, returns: Returns) -> Result<(), Refusal> {
        self.label_after(&*self.context().await?, server, tool, returns).await
    }

    /// Like `label`, but writes only the labels that `before` lacks.
    pub(crate) async fn label_after(
        &self,
        before: &ContextState,
        server: &str,
        tool: &str,
        returns: Returns,
    ) -> Result<(), Refusal> {
        let is_known = |(known_server, known_tool): &(String, String)| known_server == server && known_tool == tool;
        let labels = [
            (!before.used.contains(server)).then_some(LabelKind::Used),
            (returns.private && !before.private.contains(server)).then_some(LabelKind::Private),
            (returns.untrusted && !before.untrusted.iter().any(is_known)).then_some(LabelKind::Untrusted),
        ];
        let labels: Vec<_> = labels.into_iter().flatten().collect();
        if labels.is_empty() { Ok(()) } else { Box::pin(self.add_labels(&labels, server, tool)).await }
    }

    pub(crate) async fn add_labels(&self, labels: &[LabelKind], server: &str, tool: &str) -> Result<(), Refusal> {
        let identity = self.identity.borrow().clone();
        self.engine.store.add_labels(&identity, labels, server, tool).await.map_err(unavailable)
    }

    /// Puts an entry that no call waits for before the user, once, on this principal's behalf.
    pub async fn notify(&self, entry: QueueEntry) {
        let reason = self.mask(&entry.server, &entry.reason);
        self.engine.notify(QueueEntry { principal: self.principal.clone(), reason, ..entry }).await;
    }

    /// Reads the context again only if the store has changed, so that a warm read makes no query.
    pub(crate) async fn snapshot(&self) -> Result<Rc<Snapshot>, Refusal> {
        let is_touched = self.touched.get().is_some_and(|touched| touched.elapsed() <= TOUCH);
        let known = self.snapshot.borrow().clone();
        match known {
            Some(known) if is_touched && self.engine.store.is_unchanged_since(known.generation) => Ok(known),
            _ => Box::pin(self.load_snapshot(is_touched)).await,
        }
    }

    /// Whether this caller has neither read a later snapshot, nor named a conversation that it is about to join.
    pub(crate) fn is_latest(&self, snapshot: &Rc<Snapshot>) -> bool {
        self.touched.get().is_some() && self.snapshot.borrow().as_ref().is_some_and(|last| Rc::ptr_eq(last, snapshot))
    }

    /// A context that has read nothing, and is not in the store.
    pub(crate) async fn empty_snapshot(&self) -> Result<Snapshot, Refusal> {
        let (engine, key) = (&self.engine, self.engine.digest_key().await?);
        Ok(Snapshot {
            context: Rc::default(),
            fingerprints: Rc::new(ContextFingerprints::new(&engine.places.state, "", key)),
            key,
            generation: engine.store.generation().await.map_err(unavailable)?,
            has_untrusted_writes: false,
        })
    }

    async fn load_snapshot(&self, is_touched: bool) -> Result<Rc<Snapshot>, Refusal> {
        let (engine, identity) = (&self.engine, self.identity.borrow().clone());
        if !is_touched {
            let idle_hours = engine.catalog().config.context.idle_hours;
            engine.store.enter_context(&identity, idle_hours).await.map_err(unavailable)?;
        }
        let key = engine.digest_key().await?;
        let loaded = engine.store.load_context(&identity).await.map_err(unavailable)?;
        // The client may have named another conversation meanwhile, which the next request must then join.
        if !is_touched && *self.identity.borrow() == identity {
            self.touched.set(Some(Instant::now()));
        }
        let mut known = self.snapshot.borrow_mut();
        let fingerprints = match known.as_ref().filter(|known| known.context.epoch == loaded.state.epoch) {
            Some(known) => known.fingerprints.clone(),
            None => Rc::new(ContextFingerprints::new(&engine.places.state, &loaded.state.epoch, key)),
        };
        let snapshot = Snapshot {
            context: Rc::new(loaded.state),
            fingerprints,
            key,
            generation: loaded.generation,
            has_untrusted_writes: loaded.has_untrusted_writes,
        };
        Ok(known.insert(Rc::new(snapshot)).clone())
    }
}
