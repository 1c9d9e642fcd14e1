//! Hands each operation of the store's traits to the connection, with its own copy of the arguments.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use toolweir_policy::decide::context::{Charge, ContextState, Renewal};
use toolweir_policy::decide::narrow_rule::NarrowRule;
use toolweir_store::answers::{AnswerOutcome, AnswerStore, UserAnswer};
use toolweir_store::audit::AuditLog;
use toolweir_store::contexts::{ClientIdentity, ContextSnapshot, ContextStore, ContextSummary, LabelKind};
use toolweir_store::grants::{GrantKind, GrantStore, StoredGrant};
use toolweir_store::queue::{AnswerState, Enqueued, EntryKind, PendingEntry, QueueEntry, QueueStore, Waiter};
use toolweir_store::reviews::{ItemDecision, ReviewStore};
use toolweir_store::tokens::{BearerToken, TokenStore};
use toolweir_store::untrusted_writes::{StorageExtent, UntrustedWrite, UntrustedWriteStore};
use toolweir_store::{AtPath, DigestKey, Generation, Places, Principal, Store, StoreError};
use toolweir_wire::Digest;

use crate::database::Database;
use crate::database::wal_index::WalIndex;
use crate::error::{BUSY_TIMEOUT, SqliteError};
use crate::worker::{LazyDatabase, Worker};

type Result<T> = std::result::Result<T, StoreError>;

/// How soon calls that make no query notice that the database has been deleted.
const DELETION_CHECK: Duration = Duration::from_millis(300);

/// A connection to the `state.db` in one state folder. Nothing is opened until the first operation.
pub struct SqliteStore {
    folder: PathBuf,
    runner: Runner,
    wal_index: Arc<OnceLock<WalIndex>>,
    /// When the database's files were last seen to exist.
    seen_at: Cell<Option<Instant>>,
    key: OnceCell<DigestKey>,
}

/// Which thread runs the operations.
enum Runner {
    Caller(Box<RefCell<LazyDatabase>>),
    Worker(OnceCell<Worker>),
}

impl SqliteStore {
    /// For a process that serves several calls at once. The operations run on a thread, which the first of them starts.
    pub fn new(state: &Path) -> Self {
        Self::with_runner(state, Runner::Worker(OnceCell::new()), Arc::default())
    }

    /// For a process that does one thing and exits, such as a hook, where a thread would only cost time. Each operation
    /// runs on the caller's thread, and blocks it until it is done.
    pub fn blocking(state: &Path) -> Self {
        let wal_index = Arc::<OnceLock<_>>::default();
        let database = LazyDatabase::new(state, BUSY_TIMEOUT, wal_index.clone());
        Self::with_runner(state, Runner::Caller(Box::new(database.into())), wal_index)
    }

    fn with_runner(state: &Path, runner: Runner, wal_index: Arc<OnceLock<WalIndex>>) -> Self {
        Self { folder: state.into(), runner, wal_index, seen_at: Cell::new(None), key: OnceCell::new() }
    }

    /// Runs `operation`, and may run it again if it finds the database busy.
    async fn run<T: Send + 'static>(
        &self,
        operation: impl Fn(&Database) -> std::result::Result<T, SqliteError> + Send + 'static,
    ) -> Result<T> {
        Ok(match &self.runner {
            Runner::Caller(database) => database.borrow_mut().open().and_then(operation)?,
            Runner::Worker(worker) => self.start_once(worker)?.run(operation).await?,
        })
    }

    fn start_once<'a>(&self, worker: &'a OnceCell<Worker>) -> Result<&'a Worker> {
        if let Some(worker) = worker.get() {
            return Ok(worker);
        }
        let database = LazyDatabase::new(&self.folder, Duration::ZERO, self.wal_index.clone());
        let started = Worker::start(database).at_path("start a thread for", &self.folder)?;
        Ok(worker.get_or_init(|| started))
    }
}

#[async_trait(?Send)]
impl Store for SqliteStore {
    async fn generation(&self) -> Result<Generation> {
        self.run(|database| Ok(database.wal_index.generation()?)).await
    }

    fn is_unchanged_since(&self, generation: Generation) -> bool {
        let Some(wal_index) = self.wal_index.get() else { return false };
        if self.seen_at.get().is_none_or(|time| time.elapsed() > DELETION_CHECK) {
            if wal_index.is_deleted() {
                return false;
            }
            self.seen_at.set(Some(Instant::now()));
        }
        wal_index.generation().is_ok_and(|current| current == generation)
    }

    async fn digest_key(&self) -> Result<DigestKey> {
        if let Some(key) = self.key.get() {
            return Ok(*key);
        }
        let key = self.run(Database::digest_key).await?;
        Ok(*self.key.get_or_init(|| key))
    }
}

#[async_trait(?Send)]
impl ContextStore for SqliteStore {
    async fn enter_context(&self, client: &ClientIdentity, idle_hours: Option<u32>) -> Result<()> {
        let client = client.clone();
        let Some(name) = self.run(move |database| database.enter_context(&client, idle_hours)).await? else {
            return Ok(());
        };
        let touch = move |database: &Database| database.touch_context(&name);
        match &self.runner {
            Runner::Caller(_) => self.run(touch).await,
            Runner::Worker(worker) => Ok(self.start_once(worker)?.run_or_postpone(touch).await?),
        }
    }

    async fn load_context(&self, client: &ClientIdentity) -> Result<ContextSnapshot> {
        let client = client.clone();
        self.run(move |database| database.load_context(&client)).await
    }

    async fn context_state(&self, name: &str) -> Result<Option<ContextState>> {
        let name = name.to_owned();
        self.run(move |database| database.context_state(&name)).await
    }

    async fn add_labels(&self, client: &ClientIdentity, kinds: &[LabelKind], server: &str, tool: &str) -> Result<()> {
        if kinds.is_empty() {
            return Ok(());
        }
        let (client, kinds, server, tool) = (client.clone(), kinds.to_vec(), server.to_owned(), tool.to_owned());
        self.run(move |database| database.add_labels(&client, &kinds, &server, &tool)).await
    }

    async fn charge(&self, name: &str, server: &str, charge: &Charge) -> Result<bool> {
        let (name, server, charge) = (name.to_owned(), server.to_owned(), charge.clone());
        self.run(move |database| database.charge(&name, &server, &charge)).await
    }

    async fn renew(&self, name: &str, server: &str, renewal: &Renewal) -> Result<()> {
        let (name, server, renewal) = (name.to_owned(), server.to_owned(), renewal.clone());
        self.run(move |database| database.renew(&name, &server, &renewal)).await
    }

    async fn take_long_rest(&self, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.run(move |database| database.take_long_rest(&name)).await
    }

    async fn has_old_label(&self, name: &str, counts_use: bool) -> Result<bool> {
        let name = name.to_owned();
        self.run(move |database| database.has_old_label(&name, counts_use)).await
    }

    async fn reset_context(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.run(move |database| database.reset_context(&name)).await
    }

    async fn dismiss_findings(&self, name: &str) -> Result<usize> {
        let name = name.to_owned();
        self.run(move |database| database.dismiss_findings(&name)).await
    }

    async fn recent_contexts(&self, most: u32) -> Result<Vec<ContextSummary>> {
        self.run(move |database| database.recent_contexts(most)).await
    }
}

#[async_trait(?Send)]
impl QueueStore for SqliteStore {
    async fn enqueue(&self, digest: Digest, entry: &QueueEntry, expires: u32) -> Result<Enqueued> {
        let entry = entry.clone();
        self.run(move |database| database.enqueue(digest, &entry, expires)).await
    }

    async fn enqueue_and_wait(&self, digest: Digest, entry: &QueueEntry, expires: u32) -> Result<Option<Waiter>> {
        let entry = entry.clone();
        self.run(move |database| database.enqueue_and_wait(digest, &entry, expires)).await
    }

    async fn answer_state(&self, id: &str, expires: u32) -> Result<AnswerState> {
        let id = id.to_owned();
        self.run(move |database| database.answer_state(&id, expires)).await
    }

    async fn spend_answer(&self, id: &str) -> Result<bool> {
        let id = id.to_owned();
        self.run(move |database| database.spend_answer(&id)).await
    }

    async fn pending(&self) -> Result<Vec<PendingEntry>> {
        self.run(Database::pending).await
    }

    async fn withdraw(
        &self,
        server: &str,
        kind: EntryKind,
        keep: &dyn for<'e> Fn(&'e QueueEntry) -> bool,
    ) -> Result<()> {
        let server = server.to_owned();
        let mut questions = self.run(move |database| database.questions_about(&server, kind)).await?;
        questions.retain(|question| !keep(&question.entry));
        if questions.is_empty() {
            return Ok(());
        }
        self.run(move |database| database.delete_questions(&questions)).await
    }

    async fn was_asked_with(&self, id: &str, digest: Digest) -> Result<bool> {
        let id = id.to_owned();
        self.run(move |database| database.was_asked_with(&id, digest)).await
    }
}

#[async_trait(?Send)]
impl AnswerStore for SqliteStore {
    async fn take_answer(&self, answer: UserAnswer<'_>, places: &Places, log: &AuditLog) -> Result<AnswerOutcome> {
        let UserAnswer { id, allowed, remember, channel } = answer;
        let (id, places, log) = (id.to_owned(), places.clone(), log.clone());
        self.run(move |database| {
            database.take_answer(UserAnswer { id: &id, allowed, remember, channel }, &places, &log)
        })
        .await
    }

    async fn count_yeses(&self, rule: &NarrowRule) -> Result<u32> {
        let rule = rule.clone();
        self.run(move |database| database.count_yeses(&rule)).await
    }
}

#[async_trait(?Send)]
impl GrantStore for SqliteStore {
    async fn has_grant(&self, principal: &Principal, kind: GrantKind, server: &str, subject: &str) -> Result<bool> {
        let grant = StoredGrant { principal: principal.clone(), kind, server: server.into(), subject: subject.into() };
        self.run(move |database| database.has_grant(&grant)).await
    }

    async fn grants(&self, context: Option<&str>) -> Result<Vec<StoredGrant>> {
        let context = context.map(str::to_owned);
        self.run(move |database| database.grants(context.as_deref())).await
    }

    async fn forget_projects(&self, server: &str) -> Result<()> {
        let server = server.to_owned();
        self.run(move |database| database.forget_projects(&server)).await
    }

    async fn forget_grants(&self, principal: Option<&Principal>, server: &str) -> Result<usize> {
        let (principal, server) = (principal.cloned(), server.to_owned());
        self.run(move |database| database.forget_grants(principal.as_ref(), &server)).await
    }
}

#[async_trait(?Send)]
impl UntrustedWriteStore for SqliteStore {
    async fn mark_untrusted_write(&self, server: &str, extent: &StorageExtent) -> Result<()> {
        let (server, extent) = (server.to_owned(), extent.clone());
        self.run(move |database| database.mark_untrusted_write(&server, &extent)).await
    }

    async fn touches_untrusted_write(&self, server: &str, extent: &StorageExtent) -> Result<bool> {
        let (server, extent) = (server.to_owned(), extent.clone());
        self.run(move |database| database.touches_untrusted_write(&server, &extent)).await
    }

    async fn untrusted_writes(&self) -> Result<Vec<UntrustedWrite>> {
        self.run(Database::untrusted_writes).await
    }

    async fn clear_untrusted_writes(&self, server: &str, path: Option<&Path>) -> Result<usize> {
        let (server, path) = (server.to_owned(), path.map(Path::to_owned));
        self.run(move |database| database.clear_untrusted_writes(&server, path.as_deref())).await
    }
}

#[async_trait(?Send)]
impl TokenStore for SqliteStore {
    async fn add_token(&self, name: &str, servers: &[String]) -> Result<bool> {
        let (name, servers) = (name.to_owned(), servers.to_vec());
        self.run(move |database| database.add_token(&name, &servers)).await
    }

    async fn rotate_token(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.run(move |database| database.rotate_token(&name)).await
    }

    async fn revoke_token(&self, token: &BearerToken) -> Result<()> {
        let token = token.clone();
        self.run(move |database| database.revoke_token(&token)).await
    }

    async fn tokens(&self) -> Result<Vec<BearerToken>> {
        self.run(Database::tokens).await
    }
}

#[async_trait(?Send)]
impl ReviewStore for SqliteStore {
    async fn record_review(&self, server: &str, decisions: &[(Digest, ItemDecision)]) -> Result<()> {
        let (server, decisions) = (server.to_owned(), decisions.to_vec());
        self.run(move |database| database.record_review(&server, &decisions)).await
    }

    async fn declined_items(&self, server: &str) -> Result<HashSet<Digest>> {
        let server = server.to_owned();
        self.run(move |database| database.declined_items(&server)).await
    }

    async fn count_unapproved(&self, server: &str) -> Result<u32> {
        let server = server.to_owned();
        self.run(move |database| database.count_unapproved(&server)).await
    }
}
