//! One principal's login to one server.

use std::cell::RefCell;

use anyhow::Result;
use oauth2::RefreshToken;
use toolweir_policy::servers::catalog::Server;
use toolweir_store::{Places, Principal};
use url::Url;

use crate::Challenge;
use crate::grant::Grant;
use crate::stored::{Record, StoredLogin};
use crate::web::Web;

pub struct Account {
    pub(crate) server: Url,
    own: StoredLogin,
    /// A login from before logins had owners, which stands in until the account has its own. It cannot be copied, since
    /// a refresh token may work only once.
    shared: Option<StoredLogin>,
    /// Empty until it is first needed.
    grant: RefCell<Option<Option<Grant>>>,
}

impl Account {
    pub fn of(places: &Places, principal: &Principal, server: &Server, address: &Url) -> Self {
        let shared = Some(StoredLogin::shared(&places.state, address))
            .filter(|shared| principal.predates_owners() && shared.exists() && !is_second_account(places, server));
        let own = StoredLogin::own(&places.state, principal, &server.name, address);
        Self { server: address.clone(), own, shared, grant: RefCell::default() }
    }

    /// `learn` is given each token that this process has not used before.
    pub async fn token(&self, learn: impl FnOnce(String)) -> Option<String> {
        let known = self
            .grant
            .borrow()
            .as_ref()
            .map(|grant| grant.as_ref().map(|grant| (grant.access_token.clone(), grant.is_due())));
        match known {
            Some(None) => return None,
            Some(Some((token, false))) => return Some(token),
            _ => {}
        }
        let grant = Box::pin(self.current(None)).await.ok().flatten();
        // If renewal failed, the server's next refusal tries it again. Until then the old token may still work.
        let grant = grant.map(|grant| Grant { expires_at: grant.expires_at.filter(|_| !grant.is_due()), ..grant });
        self.grant.replace(Some(grant.clone()));
        grant.map(|grant| grant.access_token).inspect(|token| learn(token.clone()))
    }

    /// After a refusal. Returns whether there is another token to try.
    pub async fn renew(&self, refused: Option<&str>) -> bool {
        self.grant.take();
        self.current(refused)
            .await
            .is_ok_and(|grant| grant.is_some_and(|grant| Some(grant.access_token.as_str()) != refused))
    }

    /// Keeps the server's refusal for the next login.
    pub fn note(&self, challenge: Challenge) {
        self.grant.take();
        let _ = self.own.note(challenge);
    }

    /// Logs this account out, and no other. Returns whether there was a login.
    pub async fn forget(&self) -> Result<bool> {
        let was_shared = self.uses_shared_login()?;
        Ok(self.own.forget().await? || was_shared)
    }

    pub fn uses_shared_login(&self) -> Result<bool> {
        let (Some(shared), own) = (&self.shared, self.own.read_file()?) else { return Ok(false) };
        Ok(!own.has_login() && !own.is_forgotten && shared.read_file()?.has_login())
    }

    /// Deletes the shared login of this account's address, for everyone who uses it.
    pub async fn forget_shared_login(&self) -> Result<()> {
        if let Some(shared) = &self.shared {
            shared.forget().await?;
        }
        Ok(())
    }

    /// One process at a time, since a refresh token may work only once. Whoever comes second finds the new one.
    async fn current(&self, refused: Option<&str>) -> Result<Option<Grant>> {
        let login = self.login_in_use()?;
        if !login.exists() {
            return Ok(None);
        }
        let _lock = login.lock().await?;
        let Some(mut grant) = login.load()?.grant else { return Ok(None) };
        let is_spent = grant.is_due() || refused == Some(&grant.access_token);
        if let Some(refresh) = grant.refresh_token.clone().filter(|_| is_spent).map(RefreshToken::new) {
            let (web, client) = (Web::around(&self.server).await, grant.client()?);
            let request = client.exchange_refresh_token(&refresh).add_extra_param("resource", grant.resource.clone());
            if let Ok(tokens) = request.request_async(&|request| web.call(request)).await {
                grant.take(&tokens);
                login.store(grant.clone())?;
            }
        }
        Ok(Some(grant))
    }

    fn login_in_use(&self) -> Result<&StoredLogin> {
        let is_shared = self.uses_shared_login()?;
        Ok(self.shared.as_ref().filter(|_| is_shared).unwrap_or(&self.own))
    }

    /// What a new login builds on: the grant in use, and the server's latest refusal.
    pub(crate) fn load(&self) -> Result<Record> {
        let mut record = self.login_in_use()?.load()?;
        record.challenge = self.own.read_file()?.challenge;
        Ok(record)
    }

    /// Returns whether it went into the keyring.
    pub(crate) async fn store(&self, grant: Grant) -> Result<bool> {
        let _lock = self.own.lock().await?;
        self.own.store(grant)
    }
}

/// Whether `server` is being added beside a reviewed one at the same address. A shared login is then that one's.
fn is_second_account(places: &Places, server: &Server) -> bool {
    let was_listed = |server: &Server| server.pins.revision.is_some();
    let is_first = |other: &Server| was_listed(other) && other.settings.url == server.settings.url;
    !was_listed(server) && places.catalog().is_ok_and(|catalog| catalog.servers.values().any(|other| is_first(other)))
}
