//! What all clients of one process share: the config, the pins, the state and the audit log.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use toolweir_policy::config::Config;
use toolweir_policy::pins::lock::Lock;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::Catalog;
use toolweir_policy::{Paths, Refusal, RefusalCode};
use toolweir_sqlite::State;
use toolweir_store::answers::{AnswerOutcome as Outcome, UserAnswer as Answer};
use toolweir_store::audit::LoggedVerdict;
use toolweir_store::audit::{AuditEvent as Event, AuditLog as Writer, Durability};
use toolweir_store::queue::{Enqueued as Asked, EntryKind as Kind, QueueEntry as Entry};
use toolweir_store::{Places, SettingsStamp as Stamp, StoreError, resolve_path};

pub struct Engine {
    pub places: Places,
    pub paths: Paths,
    /// The values of configured secrets. Read when first needed, and added to as servers start.
    secrets: RefCell<Option<Rc<Vec<String>>>>,
    catalog: RefCell<Rc<Catalog>>,
    stamp: Cell<Stamp>,
    is_broken: Cell<bool>,
    state: OnceCell<State>,
    pub audit: Writer,
}

impl Engine {
    pub fn open(places: Places) -> Result<Rc<Self>, StoreError> {
        Self::reading(places, Places::catalog)
    }

    /// For a hook, which runs around each of a client's own tools and calls no server.
    pub fn without_pins(places: Places) -> Result<Rc<Self>, StoreError> {
        Self::reading(places, |places| {
            Ok(Catalog::new(places.read_config_with(Config::parse_lazily)?, &Lock::default(), &places.home))
        })
    }

    fn reading(places: Places, read: fn(&Places) -> Result<Catalog, StoreError>) -> Result<Rc<Self>, StoreError> {
        let stamp = places.stamp();
        let catalog = read(&places)?;
        Ok(Rc::new(Self {
            paths: Paths { home: places.home.clone().into(), resolve: resolve_path },
            secrets: RefCell::default(),
            audit: Writer::new(&places.state, catalog.config.audit.rotate_bytes),
            catalog: RefCell::new(Rc::new(catalog)),
            stamp: Cell::new(stamp),
            is_broken: Cell::new(false),
            state: OnceCell::new(),
            places,
        }))
    }

    /// The last catalog that loaded.
    pub fn catalog(&self) -> Rc<Catalog> {
        self.catalog.borrow().clone()
    }

    /// For every `limits::RELOAD_CHECK`.
    pub fn upkeep(&self) {
        let _ = self.reload();
    }

    /// Takes in a change to the config or the lock. While either is broken, no call can be checked.
    pub fn reload(&self) -> Result<(), Refusal> {
        let stamp = self.places.stamp();
        if self.stamp.replace(stamp) != stamp {
            let known = self.secrets.take();
            let loaded = self.places.catalog().map(|catalog| self.catalog.replace(Rc::new(catalog)));
            self.is_broken.set(
                loaded.inspect_err(|error| tracing::error!("calls are refused until this is mended: {error}")).is_err(),
            );
            known.iter().for_each(|known| self.learn_secrets(known.to_vec()));
        }
        if self.is_broken.get() {
            return Err(Refusal::new(
                RefusalCode::BrokenConfig,
                "Toolweir's config or lock cannot be read, so no call can be checked until the user mends it",
            ));
        }
        Ok(())
    }

    /// Those of every server in the config, since one server may read the file that holds another's. The keyring is
    /// left alone until a server needs it: reading it can raise a dialog.
    pub fn configured_secrets(&self) -> Rc<Vec<String>> {
        let read = || {
            Rc::new(
                self.catalog()
                    .servers
                    .values()
                    .flat_map(|server| toolweir_secrets::at_hand(&server.settings))
                    .collect(),
            )
        };
        self.secrets.borrow_mut().get_or_insert_with(read).clone()
    }

    pub fn learn_secrets(&self, mut values: Vec<String>) {
        let known = self.configured_secrets();
        values.retain(|value| !known.contains(value));
        if !values.is_empty() {
            self.secrets.replace(Some(Rc::new([known.to_vec(), values].concat())));
        }
    }

    /// For a `danger_unpinned` server.
    pub fn adopt(&self, server: &str, offer: &Offer) {
        self.catalog.replace(Rc::new(self.catalog().with_offer(server, offer)));
    }

    /// Runs `work` on the state, which is opened on first use. A failure refuses the call.
    pub fn with_state<T>(&self, work: impl FnOnce(&State) -> Result<T, StoreError>) -> Result<T, Refusal> {
        let state = match self.state.get() {
            Some(state) => state,
            None => {
                let opened = State::open(&self.places.state).map_err(unavailable)?;
                self.state.get_or_init(|| opened)
            }
        };
        work(state).map_err(unavailable)
    }

    pub fn record(&self, event: &Event<'_>, durability: Durability) -> Result<(), Refusal> {
        self.audit.record(event, durability).map_err(unavailable)
    }

    pub fn answer(&self, answer: Answer<'_>) -> Result<Outcome, Refusal> {
        self.with_state(|state| state.answer(&self.places, answer, &self.audit))
    }

    pub fn request_review(&self, server: &str, item: &str, reason: &str) {
        self.tell(&Entry::about(Kind::Review, server, item, reason));
    }

    /// Puts something before the user, once, that no call waits for. What concerns one caller goes through
    /// `Context::tell`.
    pub fn tell(&self, entry: &Entry) {
        // A host that the user has refused is not asked about again that day.
        let expires = if entry.kind == Kind::Host { u32::MAX } else { 0 };
        let Ok(Asked::New(id)) = self.with_state(|state| state.ask(entry.digest(), entry, expires)) else { return };
        let (verdict, next) = match entry.kind {
            Kind::Review => (LoggedVerdict::Hold, format!("Run `{}`.", self.places.review_command())),
            Kind::Host => (LoggedVerdict::Deny, "See `toolweir pending`.".into()),
            _ => (LoggedVerdict::Notice, "See `toolweir pending`.".into()),
        };
        tracing::warn!("{}: {} {next}", entry.server, entry.reason);
        let (server, tool, detail) =
            (entry.server.as_str().into(), entry.tool.as_str().into(), entry.reason.as_str().into());
        let event = Event {
            server,
            tool,
            verdict,
            reason: entry.kind.as_str().into(),
            detail,
            question: id.into(),
            ..Event::by(&entry.principal)
        };
        let _ = self.record(&event, Durability::Written);
    }

    pub fn close(&self) {
        self.audit.close();
    }
}

fn unavailable(error: StoreError) -> Refusal {
    tracing::error!("{error}");
    Refusal::new(
        RefusalCode::StateUnavailable,
        "Toolweir cannot read or write its own state, so the call could not be checked and recorded",
    )
}
