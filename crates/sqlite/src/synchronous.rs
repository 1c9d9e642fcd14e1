//! The store for callers that cannot await.

use std::collections::HashSet;
use std::path::Path;

use futures_util::FutureExt;
use toolweir_policy::decide::context::{Charge, ContextState, Renewal};
use toolweir_policy::decide::narrow_rule::NarrowRule;
use toolweir_store::answers::{AnswerOutcome, UserAnswer};
use toolweir_store::audit::AuditLog;
use toolweir_store::contexts::{ClientIdentity, ContextSnapshot, LabelKind};
use toolweir_store::grants::GrantKind;
use toolweir_store::queue::{AnswerState, Enqueued, EntryKind, PendingEntry, QueueEntry, Waiter};
use toolweir_store::reviews::ItemDecision;
use toolweir_store::tokens::BearerToken;
use toolweir_store::untrusted_writes::StorageExtent;
use toolweir_store::{Generation, Places, Principal, Store, StoreError};
use toolweir_wire::Digest;

use crate::SqliteStore;

type Result<T> = std::result::Result<T, StoreError>;

pub struct State(Box<dyn Store>);

pub struct Agreed {
    pub principal: Principal,
    pub kind: String,
    pub server: String,
    pub subject: String,
}

pub struct Summary {
    pub name: String,
    pub client: String,
    pub touched_at: jiff::Timestamp,
    pub labels: Vec<(String, String, String, jiff::Timestamp)>,
}

fn ready<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("a blocking store's futures are ready at once")
}

macro_rules! forward {
    ($($old:ident = $new:ident($($name:ident: $type:ty),*) -> $result:ty;)*) => {
        $(pub fn $old(&self, $($name: $type),*) -> Result<$result> { ready(self.0.$new($($name),*)) })*
    };
}

impl State {
    pub fn open(folder: &Path) -> Result<Self> {
        let state = Self(Box::new(SqliteStore::blocking(folder)));
        state.generation().map(|_| state)
    }

    forward! {
        generation = generation() -> Generation;
        enter_context = enter_context(client: &ClientIdentity, idle_hours: Option<u32>) -> ();
        load_context = load_context(client: &ClientIdentity) -> ContextSnapshot;
        take_rest = take_long_rest(name: &str) -> bool;
        has_old_label = has_old_label(name: &str, counts_use: bool) -> bool;
        reset = reset_context(name: &str) -> ();
        dismiss_findings = dismiss_findings(name: &str) -> usize;
        charge = charge(name: &str, server: &str, charge: &Charge) -> bool;
        renew = renew(name: &str, server: &str, renewal: &Renewal) -> ();
        ask = enqueue(digest: Digest, entry: &QueueEntry, expires: u32) -> Enqueued;
        ask_and_wait = enqueue_and_wait(digest: Digest, entry: &QueueEntry, expires: u32) -> Option<Waiter>;
        standing = answer_state(id: &str, expires: u32) -> AnswerState;
        spend = spend_answer(id: &str) -> bool;
        pending = pending() -> Vec<PendingEntry>;
        has_digest = was_asked_with(id: &str, digest: Digest) -> bool;
        yeses_for = count_yeses(rule: &NarrowRule) -> u32;
        has_agreed = has_grant(principal: &Principal, kind: GrantKind, server: &str, subject: &str) -> bool;
        forget_agreements = forget_grants(principal: Option<&Principal>, server: &str) -> usize;
        taint = mark_untrusted_write(server: &str, extent: &StorageExtent) -> ();
        is_tainted = touches_untrusted_write(server: &str, extent: &StorageExtent) -> bool;
        clear_taint = clear_untrusted_writes(server: &str, path: Option<&Path>) -> usize;
        add_token = add_token(name: &str, servers: &[String]) -> bool;
        rotate_token = rotate_token(name: &str) -> ();
        revoke_token = revoke_token(token: &BearerToken) -> ();
        token = token(name: &str) -> BearerToken;
        tokens = tokens() -> Vec<BearerToken>;
        note_review = record_review(server: &str, decisions: &[(Digest, ItemDecision)]) -> ();
        left_unapproved = count_unapproved(server: &str) -> u32;
    }

    pub fn is_unchanged_since(&self, generation: Generation) -> bool {
        self.0.is_unchanged_since(generation)
    }

    pub fn keyed(&self, parts: &[&[u8]]) -> Result<Digest> {
        Ok(ready(self.0.digest_key())?.digest(parts))
    }

    pub fn answer(&self, places: &Places, answer: UserAnswer<'_>, log: &AuditLog) -> Result<AnswerOutcome> {
        ready(self.0.take_answer(answer, places, log))
    }

    pub fn label(&self, client: &ClientIdentity, kind: LabelKind, server: &str, tool: &str) -> Result<()> {
        ready(self.0.add_labels(client, &[kind], server, tool))
    }

    pub fn holdings_of(&self, name: &str) -> Result<ContextState> {
        ready(self.0.context_state(name))?.ok_or(StoreError::NoContext)
    }

    pub fn withdraw(&self, server: &str, kind: EntryKind, keep: impl Fn(&QueueEntry) -> bool) -> Result<()> {
        ready(self.0.withdraw(server, kind, &keep))
    }

    pub fn declined(&self, server: &str) -> Result<HashSet<String>> {
        Ok(ready(self.0.declined_items(server))?.iter().map(Digest::to_string).collect())
    }

    pub fn tainted(&self) -> Result<Vec<(String, String)>> {
        let writes = ready(self.0.untrusted_writes())?.into_iter();
        Ok(writes.map(|write| (write.server, write.path.unwrap_or_default().display().to_string())).collect())
    }

    pub fn agreements(&self, context: &str) -> Result<Vec<Agreed>> {
        let grants = ready(self.0.grants(Some(context).filter(|name| !name.is_empty())))?.into_iter();
        Ok(grants
            .map(|grant| Agreed {
                principal: grant.principal,
                kind: grant.kind.as_str().into(),
                server: grant.server,
                subject: grant.subject,
            })
            .collect())
    }

    pub fn contexts(&self, most: u32) -> Result<Vec<Summary>> {
        let contexts = ready(self.0.recent_contexts(most))?.into_iter().map(|context| Summary {
            name: context.name,
            client: context.client,
            touched_at: context.touched_at,
            labels: context
                .labels
                .into_iter()
                .map(|label| (label.kind.as_str().into(), label.server, label.tool, label.since))
                .collect(),
        });
        Ok(contexts.collect())
    }
}
