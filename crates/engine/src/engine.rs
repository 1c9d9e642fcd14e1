//! What all callers of one process share: the config, the pins, the store and the audit log.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use toolweir_policy::config::Config;
use toolweir_policy::pins::lock::Lock;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::{Catalog, ReviewStatus, Server};
use toolweir_policy::{Paths, Refusal, RefusalCode};
use toolweir_secrets::{SecretFiles, known_values};
use toolweir_store::answers::{AnswerOutcome, UserAnswer};
use toolweir_store::audit::{AuditEvent, AuditLog, LoggedVerdict};
use toolweir_store::queue::{Enqueued, EntryKind, QueueEntry};
use toolweir_store::{DigestKey, Places, SettingsStamp, Store, StoreError, resolve_path};

pub struct Engine {
    pub places: Places,
    pub paths: Paths,
    pub store: Rc<dyn Store>,
    pub audit: AuditLog,
    catalog: RefCell<Rc<Catalog>>,
    /// The times and sizes of the config and the lock when they were last read.
    stamp: Cell<SettingsStamp>,
    is_config_broken: Cell<bool>,
    /// The values of configured secrets. They are read when first needed, and added to as servers start.
    secrets: RefCell<Option<Rc<Vec<String>>>>,
    /// What the files among them held at that time.
    pub(crate) secret_files: RefCell<SecretFiles>,
}

impl Engine {
    pub fn open(places: Places, store: Rc<dyn Store>) -> Result<Rc<Self>, StoreError> {
        Self::open_with(places, store, Places::catalog)
    }

    /// Opens without reading the lock. A hook runs around each of a client's own tools, and calls no server.
    pub fn open_without_pins(places: Places, store: Rc<dyn Store>) -> Result<Rc<Self>, StoreError> {
        Self::open_with(places, store, |places| {
            Ok(Catalog::new(places.read_config_with(Config::parse_lazily)?, &Lock::default(), &places.home))
        })
    }

    /// Opens without reading the config either, so that a question can be answered while that is broken.
    pub fn open_for_answers(places: Places, store: Rc<dyn Store>) -> Result<Rc<Self>, StoreError> {
        Self::open_with(places, store, |places| Ok(Catalog::new(Config::default(), &Lock::default(), &places.home)))
    }

    fn open_with(
        places: Places,
        store: Rc<dyn Store>,
        read: fn(&Places) -> Result<Catalog, StoreError>,
    ) -> Result<Rc<Self>, StoreError> {
        let stamp = places.stamp();
        let catalog = read(&places)?;
        Ok(Rc::new(Self {
            paths: Paths { home: places.home.clone().into(), resolve: resolve_path },
            store,
            audit: AuditLog::new(&places.state, catalog.config.audit.rotate_bytes),
            catalog: RefCell::new(Rc::new(catalog)),
            stamp: Cell::new(stamp),
            is_config_broken: Cell::new(false),
            secrets: RefCell::default(),
            secret_files: RefCell::default(),
            places,
        }))
    }

    /// The config and the pins, as they last loaded.
    pub fn catalog(&self) -> Rc<Catalog> {
        self.catalog.borrow().clone()
    }

    /// Reads the config and the lock again if either has changed. While one is broken, no call can be checked.
    pub fn reload(&self) -> Result<(), Refusal> {
        let stamp = self.places.stamp();
        if self.stamp.replace(stamp) != stamp {
            let loaded = self.places.catalog().map(|catalog| self.catalog.replace(Rc::new(catalog)));
            if let Err(error) = &loaded {
                tracing::error!("every call is refused until you fix this: {error}");
            }
            self.is_config_broken.set(loaded.is_err());
            self.gather_secrets_again();
        }
        if self.is_config_broken.get() {
            return Err(Refusal::new(
                RefusalCode::BrokenConfig,
                "Toolweir's config or lock cannot be read, so no call can be checked. The user can run `toolweir doctor` to see what to fix",
            ));
        }
        Ok(())
    }

    /// Takes what a `danger_unpinned` server offers now in place of its pins.
    pub fn adopt_offer(&self, server: &str, offer: &Offer) {
        self.catalog.replace(Rc::new(self.catalog().with_offer(server, offer)));
    }

    /// Stores and logs the user's answer to a question, wherever they gave it.
    pub async fn answer(&self, answer: UserAnswer<'_>) -> Result<AnswerOutcome, StoreError> {
        self.store.take_answer(answer, &self.places, &self.audit).await
    }

    /// Tells the user that something of a server's waits for their review.
    pub async fn request_review(self: &Rc<Self>, server: &str, item: &str, reason: &str) {
        self.notify(QueueEntry::about(EntryKind::Review, server, item, reason)).await;
    }

    /// Does the same if the whole server waits for one.
    pub async fn request_review_if_held(self: &Rc<Self>, server: &Server) {
        let reason = match server.status {
            ReviewStatus::Approved => return,
            ReviewStatus::Unreviewed => "The server has not been reviewed yet.",
            ReviewStatus::LaunchChanged => "The server's command, variables or grants changed.",
        };
        self.request_review(&server.name, "", reason).await;
    }

    /// Puts an entry that no call waits for into the queue, once, and logs it.
    pub(crate) async fn notify(self: &Rc<Self>, entry: QueueEntry) {
        // A task of its own does both, so that a cancelled request cannot leave an entry without its line.
        let engine = self.clone();
        let _ = tokio::task::spawn_local(async move { engine.enqueue_and_log(&entry).await }).await;
    }

    async fn enqueue_and_log(&self, entry: &QueueEntry) {
        // A host that the user has refused is not asked about again that day.
        let expires = if entry.kind.keeps_no() { u32::MAX } else { 0 };
        let Ok(Enqueued::New(id)) = self.store.enqueue(entry.digest(), entry, expires).await.map_err(unavailable)
        else {
            return;
        };
        let (verdict, next_step) = match entry.kind {
            EntryKind::Review => (LoggedVerdict::Hold, format!("Run `{}`.", self.places.review_command())),
            EntryKind::Host => (LoggedVerdict::Deny, "See `toolweir pending`.".into()),
            _ => (LoggedVerdict::Notice, "See `toolweir pending`.".into()),
        };
        tracing::warn!("{}: {} {next_step}", entry.server, entry.reason);
        let _ = self.log(&AuditEvent {
            server: entry.server.as_str().into(),
            tool: entry.tool.as_str().into(),
            reason: entry.kind.as_str().into(),
            detail: entry.reason.as_str().into(),
            question: id.into(),
            verdict,
            ..AuditEvent::by(&entry.principal)
        });
    }

    pub(crate) fn log(&self, event: &AuditEvent<'_>) -> Result<(), Refusal> {
        self.audit.append(event).map_err(unavailable)
    }

    /// The installation's key for digests that must not be testable against guesses.
    pub(crate) async fn digest_key(&self) -> Result<DigestKey, Refusal> {
        self.store.digest_key().await.map_err(unavailable)
    }

    /// The secrets of every server in the config, since one server may read the file that holds another's. The keyring
    /// is left alone until a server needs it, because reading it can raise a dialog.
    ///
    /// Secret files are read here, on this thread and once for each config, as the config itself is. So nothing can be
    /// masked without them. Another thread would gain nothing, since every call needs these values.
    pub(crate) fn configured_secrets(&self) -> Rc<Vec<String>> {
        let read = || {
            let catalog = self.catalog();
            let settings = || catalog.servers.values().map(|server| &server.settings);
            let files = SecretFiles::read(settings());
            let values = settings().flat_map(|settings| known_values(settings, &files)).collect();
            self.secret_files.replace(files);
            Rc::new(values)
        };
        self.secrets.borrow_mut().get_or_insert_with(read).clone()
    }

    /// Adds what the config and the secret files say now to the values that are withheld. No earlier value is dropped.
    fn gather_secrets_again(&self) {
        if let Some(known) = self.secrets.take() {
            self.learn_secrets(known.to_vec());
        }
    }

    /// Withholds these values from every result from now on.
    pub fn learn_secrets(&self, mut values: Vec<String>) {
        let known = self.configured_secrets();
        values.retain(|value| !known.contains(value));
        if !values.is_empty() {
            self.secrets.replace(Some(Rc::new([known.to_vec(), values].concat())));
        }
    }
}

/// Turns a failure of the store into a refusal. The cause names the user's files, so it goes to the user alone.
pub fn unavailable(error: StoreError) -> Refusal {
    tracing::error!("{error}");
    Refusal::new(
        RefusalCode::StateUnavailable,
        "Toolweir cannot read or write its own state, so the call could not be checked and recorded. The user can run `toolweir doctor` to see why",
    )
}
