//! What every test starts from.

use std::path::Path;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join_all};
use tempfile::TempDir;
use toolweir_policy::decide::context::ContextState;
use toolweir_policy::servers::StandingGrant;
use toolweir_store::answers::{AnswerChannel, AnswerOutcome, UserAnswer};
use toolweir_store::audit::{self, AuditFilter, AuditLine, AuditLog};
use toolweir_store::contexts::{ClientIdentity, LabelKind};
use toolweir_store::queue::{AnswerState, Enqueued, EntryKind, QueueEntry, Remember};
use toolweir_store::{Places, Principal, Store};

/// How long an answer counts, in seconds.
pub const EXPIRES: u32 = 600;

/// How many connections take part in a race.
const RACERS: usize = 6;

/// The database under test. Each test makes its own.
pub trait TestDatabase: 'static {
    /// Makes an empty database. `state` is a folder that is deleted after the test.
    fn create(state: &Path) -> impl Future<Output = Self>
    where
        Self: Sized;

    /// A new connection, as another process would have it.
    fn connect(&self) -> Box<dyn Store>;

    /// Moves every stored time back by `seconds`, so that no test has to wait.
    fn let_time_pass(&self, seconds: i64) -> LocalBoxFuture<'_, ()>;

    /// How long a connection may take to notice that another has changed something.
    fn notice_delay(&self) -> Duration {
        Duration::ZERO
    }
}

/// An empty database with two connections, a config and a log.
pub struct Fixture {
    pub(crate) store: Box<dyn Store>,
    /// Reads back what `store` writes, so that every test also shows that the change is shared.
    pub(crate) other: Box<dyn Store>,
    pub(crate) database: Box<dyn TestDatabase>,
    pub(crate) places: Places,
    pub(crate) log: AuditLog,
    _folder: TempDir,
}

/// Runs one test on a database of its own.
pub fn run<D: TestDatabase>(test: impl AsyncFnOnce(&Fixture)) {
    let folder = tempfile::tempdir().unwrap();
    let [config, lock, state, home] =
        ["toolweir.toml", "toolweir.lock", "state", "home"].map(|name| folder.path().join(name));
    std::fs::write(&config, "[servers.web]\ncommand = \"web-server\"\n").unwrap();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let database = Box::new(D::create(&state).await);
        let (store, other, log) = (database.connect(), database.connect(), AuditLog::new(&state, u64::MAX));
        test(&Fixture { store, other, database, places: Places { config, lock, state, home }, log, _folder: folder })
            .await;
    });
}

impl Fixture {
    /// Runs `attempt` on several connections at once. It is given each one's number.
    pub(crate) async fn race<T>(&self, attempt: impl AsyncFn(&dyn Store, usize) -> T) -> Vec<T> {
        let connections: Vec<_> = (0..RACERS).map(|_| self.database.connect()).collect();
        // They are opened first, or the time that this takes would spread the attempts out.
        for opened in join_all(connections.iter().map(|store| store.generation())).await {
            opened.unwrap();
        }
        join_all(connections.iter().enumerate().map(|(number, store)| attempt(&**store, number))).await
    }

    pub(crate) async fn enter(&self, client: &ClientIdentity) -> ContextState {
        self.store.enter_context(client, None).await.unwrap();
        self.context_of(client).await
    }

    pub(crate) async fn enter_named(&self, name: &str) -> ClientIdentity {
        let client = ClientIdentity::Named(name.into());
        self.enter(&client).await;
        client
    }

    /// Adds a token, and enters its context.
    pub(crate) async fn enter_token(&self, name: &str) -> ClientIdentity {
        assert!(self.store.add_token(name, &[]).await.unwrap());
        let client = ClientIdentity::Token(self.store.token(name).await.unwrap().principal);
        self.enter(&client).await;
        client
    }

    pub(crate) async fn context_of(&self, client: &ClientIdentity) -> ContextState {
        self.other.load_context(client).await.unwrap().state
    }

    pub(crate) async fn label(&self, client: &ClientIdentity, kind: LabelKind, server: &str, tool: &str) {
        self.store.add_labels(client, &[kind], server, tool).await.unwrap();
    }

    pub(crate) async fn enqueue(&self, entry: &QueueEntry) -> Enqueued {
        self.store.enqueue(entry.digest(), entry, EXPIRES).await.unwrap()
    }

    /// Asks a question that must be new, and returns its id.
    pub(crate) async fn ask(&self, entry: &QueueEntry) -> String {
        match self.enqueue(entry).await {
            Enqueued::New(id) => id,
            other => panic!("{entry:?} should be a new question: {other:?}"),
        }
    }

    pub(crate) async fn answer(&self, answer: UserAnswer<'_>) -> AnswerOutcome {
        self.store.take_answer(answer, &self.places, &self.log).await.unwrap()
    }

    /// Gives an answer that must count.
    pub(crate) async fn settle(&self, answer: UserAnswer<'_>) {
        let outcome = self.answer(answer).await;
        assert!(matches!(outcome, AnswerOutcome::Settled { .. }), "{outcome:?}");
    }

    /// Asks a question, and answers it with a yes.
    pub(crate) async fn allow(&self, entry: &QueueEntry, remember: Option<Remember>) -> String {
        let id = self.ask(entry).await;
        self.settle(UserAnswer { remember, ..yes(&id) }).await;
        id
    }

    pub(crate) async fn answer_state(&self, id: &str) -> AnswerState {
        self.other.answer_state(id, EXPIRES).await.unwrap()
    }

    pub(crate) async fn pending_ids(&self) -> Vec<String> {
        self.other.pending().await.unwrap().into_iter().map(|pending| pending.id).collect()
    }

    pub(crate) fn logged(&self) -> Vec<AuditLine> {
        audit::latest(&self.places.state, &AuditFilter::default(), 100).unwrap()
    }
}

/// The local user's question about a call to `web`, which could be remembered.
pub fn call(context: &str, tool: &str) -> QueueEntry {
    QueueEntry {
        context: context.into(),
        arguments: r#"{"path":"/project/notes.txt"}"#.into(),
        can_last: vec![StandingGrant::Accepts("notes".into()), StandingGrant::Host("example.com".into())],
        ..QueueEntry::about(EntryKind::Call, "web", tool, "It could send private data.")
    }
}

/// The same from a token's context.
pub fn call_by(principal: &Principal, tool: &str) -> QueueEntry {
    QueueEntry { principal: principal.clone(), ..call(&principal.to_string(), tool) }
}

pub fn yes(id: &str) -> UserAnswer<'_> {
    UserAnswer { id, allowed: true, remember: None, channel: AnswerChannel::CommandLine }
}

pub fn no(id: &str) -> UserAnswer<'_> {
    UserAnswer { allowed: false, ..yes(id) }
}

pub fn count_true(results: Vec<bool>) -> usize {
    results.into_iter().filter(|result| *result).count()
}
