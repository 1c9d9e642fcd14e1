//! Who holds a token. Each has its own context, consents, servers and sessions.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use hyper::HeaderMap;
use tokio::sync::{Mutex, watch};
use toolweir_net::server::has_bearer_token;
use toolweir_policy::Refusal;
use toolweir_store::contexts::ClientIdentity;
use toolweir_store::tokens::BearerToken;
use toolweir_store::{Generation, Principal};

use super::legacy::LegacySession;
use crate::pipe::Outbox;
use crate::session::Session;
use crate::session::client::Client;
use crate::upstream::{Launcher, Owner};
use toolweir_engine::{Caller, Engine, unavailable};

pub struct TokenHolders {
    pub engine: Rc<Engine>,
    launcher: Rc<Launcher>,
    own_token: Option<String>,
    known: RefCell<Vec<Rc<TokenHolder>>>,
    /// The store's generation when the tokens were last read. While it is the same, a request costs no query.
    generation: Cell<Option<Generation>>,
    /// Held while the tokens are read, so that an older list cannot replace a newer one and requests share one reading.
    reading_turn: Mutex<()>,
}

pub struct TokenHolder {
    pub token: BearerToken,
    pub client: Rc<Client>,
    /// Legacy sessions, by id.
    pub legacy_sessions: RefCell<HashMap<String, Rc<LegacySession>>>,
    /// What the requests of the modern era share, by the server in their path.
    stateless: RefCell<HashMap<String, Rc<Session>>>,
    pub is_closed: watch::Sender<bool>,
}

impl TokenHolders {
    pub fn new(engine: Rc<Engine>, own_token: Option<String>) -> Self {
        Self {
            launcher: Launcher::new(&engine.places),
            engine,
            own_token,
            known: RefCell::default(),
            generation: Cell::new(None),
            reading_turn: Mutex::new(()),
        }
    }

    /// The holder of the token in a request's `Authorization` header.
    pub async fn of(&self, headers: &HeaderMap) -> Result<Option<Rc<TokenHolder>>, Refusal> {
        self.refresh().await?;
        Ok(self.known.borrow().iter().find(|holder| has_bearer_token(headers, &holder.token.secret)).cloned())
    }

    /// The holders of the tokens as they were last read.
    pub fn known(&self) -> Vec<Rc<TokenHolder>> {
        self.known.borrow().clone()
    }

    /// Reads the tokens again if the store has changed, and closes the holders of those that have ended.
    pub async fn refresh(&self) -> Result<(), Refusal> {
        if self.is_current() { Ok(()) } else { Box::pin(self.read_tokens()).await }
    }

    fn is_current(&self) -> bool {
        self.generation.get().is_some_and(|generation| self.engine.store.is_unchanged_since(generation))
    }

    async fn read_tokens(&self) -> Result<(), Refusal> {
        let _turn = self.reading_turn.lock().await;
        if self.is_current() {
            return Ok(());
        }
        let generation = self.engine.store.generation().await.map_err(unavailable)?;
        let mut tokens = self.engine.store.tokens().await.map_err(unavailable)?;
        if let Some(secret) = &self.own_token {
            tokens.retain(|token| token.name != BearerToken::DEFAULT);
            tokens.push(BearerToken {
                name: BearerToken::DEFAULT.into(),
                principal: Principal::Local,
                secret: secret.clone(),
                servers: Vec::new(),
            });
        }
        self.engine.learn_secrets(tokens.iter().map(|token| token.secret.clone()).collect());
        let mut known = self.known.borrow_mut();
        for ended in known.extract_if(.., |holder| !tokens.contains(&holder.token)) {
            ended.close();
            // A new secret must not cut a write in half.
            let is_rotated = tokens.iter().any(|token| token.principal == ended.token.principal);
            tokio::task::spawn_local(async move {
                if is_rotated { ended.client.retire_servers().await } else { ended.client.stop_servers().await }
            });
        }
        tokens.retain(|token| known.iter().all(|holder| holder.token != *token));
        known.extend(tokens.into_iter().map(|token| TokenHolder::new(self, token)));
        self.generation.set(Some(generation));
        Ok(())
    }
}

impl TokenHolder {
    fn new(holders: &TokenHolders, token: BearerToken) -> Rc<Self> {
        let identity = match &token.principal {
            Principal::Local => {
                let named = std::env::var("TOOLWEIR_CONTEXT").ok().filter(|name| !name.is_empty());
                ClientIdentity::Named(named.unwrap_or(format!("token:{}", token.name)))
            }
            principal => ClientIdentity::Token(principal.clone()),
        };
        let owner = Owner::new(Caller::new(holders.engine.clone(), identity), holders.launcher.clone());
        let client = Client::new(Owner { is_shared: true, ..owner });
        Rc::new(Self {
            token,
            client,
            legacy_sessions: RefCell::default(),
            stateless: RefCell::default(),
            is_closed: watch::Sender::new(false),
        })
    }

    /// Takes in a changed config, and frees a full backlog of what nobody will come back for.
    pub fn upkeep(&self) {
        self.client.follow_catalog();
        if self.client.backlog.is_full() {
            for legacy in self.legacy_sessions.borrow().values() {
                legacy.drop_abandoned_streams();
            }
        }
    }

    /// An empty name stands for all the servers that the token may use.
    pub fn may_use(&self, server: &str) -> bool {
        server.is_empty() || (self.token.may_use(server) && self.client.engine().catalog().servers.contains_key(server))
    }

    pub fn open_session(&self, server: &str, outbox: Outbox) -> Rc<Session> {
        Session::new(
            self.client.clone(),
            if server.is_empty() { self.token.servers.clone() } else { vec![server.into()] },
            outbox,
        )
    }

    /// A session for one request.
    pub fn stateless(&self, server: &str) -> Rc<Session> {
        let known = self.stateless.borrow().get(server).map(|shared| shared.fork());
        known.unwrap_or_else(|| {
            self.stateless
                .borrow_mut()
                .entry(server.into())
                .or_insert(self.open_session(server, Outbox::new().0))
                .fork()
        })
    }

    /// Ends what waits for the user or streams without end. Calls that a server is working on may finish.
    pub fn close(&self) {
        self.is_closed.send_replace(true);
        self.client.owner.is_closing.set(true);
        for legacy in self.legacy_sessions.take().values() {
            legacy.close();
        }
    }
}
