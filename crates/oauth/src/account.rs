//! One principal's login to one server.

use std::cell::RefCell;

use oauth2::{RefreshToken, RequestTokenError, Scope};
use tokio::sync::Mutex;
use tokio::task::spawn_local;
use toolweir_policy::config::OauthConfig;
use toolweir_policy::servers::catalog::Server;
use toolweir_secrets::run_blocking;
use toolweir_store::{Places, Principal};
use url::Url;

use crate::challenge::Challenge;
use crate::client_credentials::request_token;
use crate::error::Result;
use crate::requests::SignInClient;
use crate::stored::{LockedLogin, LoginFile, LoginRecord, TokenPlace};
use crate::tokens::IssuedTokens;

/// Gives the gateway a token for each request, and refreshes it when it has run out.
///
/// Its `async` methods use the keyring and the login's file only on other threads.
pub struct Account {
    pub(crate) server: Url,
    files: AccountFiles,
    /// With these, tokens come from the issuer whenever they are needed, and no stored login counts.
    client_credentials: Option<OauthConfig>,
    cached: RefCell<Cached>,
    /// Held while the stored login is read and refreshed, so that many calls do not each occupy a thread for it.
    turn: Mutex<()>,
}

/// What this process knows of the stored login.
enum Cached {
    Unread,
    NoLogin,
    Tokens(Box<IssuedTokens>),
}

#[derive(Clone)]
struct AccountFiles {
    own: LoginFile,
    /// A login from before logins had owners, which stands in until the account has its own. It cannot be copied, since
    /// a refresh token may work only once.
    shared: Option<LoginFile>,
}

impl Account {
    pub fn of(places: &Places, principal: &Principal, server: &Server, address: &Url) -> Self {
        let shared = Some(LoginFile::shared(&places.state, address))
            .filter(|shared| principal.predates_owners() && shared.exists() && !is_second_account(places, server));
        let own = LoginFile::own(&places.state, principal, &server.name, address);
        let files = AccountFiles { own, shared };
        let cached = RefCell::new(Cached::Unread);
        Self { server: address.clone(), files, client_credentials: None, cached, turn: Mutex::new(()) }
    }

    /// `settings` have their variables filled in.
    #[must_use]
    pub fn with_client_credentials(self, settings: Option<OauthConfig>) -> Self {
        Self { client_credentials: settings, ..self }
    }

    /// Asks for a token with the client credentials, to see whether that works. `None` if it has none.
    pub async fn try_client_credentials(&self) -> Option<Result<()>> {
        Some(request_token(&self.server, self.client_credentials.as_ref()?).await.map(drop))
    }

    pub fn has_client_credentials(&self) -> bool {
        self.client_credentials.is_some()
    }

    /// The access token for the next request, or `None` without a login. `learn` is given each token that is newly read,
    /// so that it can be kept out of results.
    pub async fn token(&self, learn: impl FnOnce(String)) -> Option<String> {
        match self.cached_token() {
            Some(known) => known,
            None => Box::pin(self.read_token(learn)).await,
        }
    }

    /// `None` if the stored login must be consulted.
    fn cached_token(&self) -> Option<Option<String>> {
        match &*self.cached.borrow() {
            Cached::NoLogin => Some(None),
            Cached::Tokens(tokens) if self.has_client_credentials() && tokens.has_run_out() => None,
            Cached::Tokens(tokens) if !tokens.is_due() => Some(Some(tokens.access_token.clone())),
            Cached::Tokens(_) | Cached::Unread => None,
        }
    }

    async fn read_token(&self, learn: impl FnOnce(String)) -> Option<String> {
        let _turn = self.turn.lock().await;
        if let Some(known) = self.cached_token() {
            return known;
        }
        let Some(mut tokens) = self.current_tokens(None).await else {
            self.cached.replace(Cached::NoLogin);
            return None;
        };
        if tokens.is_due() {
            // The refresh has failed. The old token may still work, and the server's next refusal tries again.
            tokens.expires_at = None;
        }
        let token = tokens.access_token.clone();
        self.cached.replace(Cached::Tokens(Box::new(tokens)));
        learn(token.clone());
        Some(token)
    }

    /// Looks for a better token after the server has refused one. Returns whether there is another to try.
    pub async fn renew(&self, refused: Option<&str>) -> bool {
        let _turn = self.turn.lock().await;
        if self.has_client_credentials() {
            // Another call may have got a new token meanwhile.
            if self.cached_token().is_some_and(|token| token.as_deref() == refused) {
                self.cached.replace(Cached::Unread);
            }
            return refused.is_some();
        }
        self.cached.replace(Cached::Unread);
        self.current_tokens(refused).await.is_some_and(|tokens| Some(tokens.access_token.as_str()) != refused)
    }

    /// Keeps what the server asked for when it refused, for the next login.
    pub async fn remember_challenge(&self, challenge: Challenge) {
        let _turn = self.turn.lock().await;
        self.cached.replace(Cached::Unread);
        if let Err(error) = self.with_files(|files| files.own.store_challenge(challenge)).await {
            tracing::debug!("What a server asks for at the next login could not be noted: {error}");
        }
    }

    /// Logs this account out, and no other. Returns whether there was a login.
    pub async fn forget(&self) -> Result<bool> {
        let was_shared = self.with_files(AccountFiles::uses_shared).await?;
        Ok(self.files.own.forget().await? || was_shared)
    }

    /// Whether a login from before logins had owners stands in for this account's own. It reads files on this thread.
    pub fn uses_shared_login(&self) -> Result<bool> {
        self.files.uses_shared()
    }

    /// Deletes the shared login of this account's address, for everyone who uses it.
    pub async fn forget_shared_login(&self) -> Result<()> {
        if let Some(shared) = &self.files.shared {
            shared.forget().await?;
        }
        Ok(())
    }

    /// A login that cannot be read counts as none, so the server's refusal then tells the user to log in.
    async fn current_tokens(&self, refused: Option<&str>) -> Option<IssuedTokens> {
        if let Some(settings) = &self.client_credentials {
            return request_token(&self.server, settings).await.ok();
        }
        self.load_and_refresh(refused).await.unwrap_or_else(|error| {
            tracing::debug!("The login to {} cannot be used: {error}", self.server.origin().ascii_serialization());
            None
        })
    }

    /// One process refreshes at a time, since a refresh token may work only once. Whoever comes second finds the new one.
    async fn load_and_refresh(&self, refused: Option<&str>) -> Result<Option<IssuedTokens>> {
        let file = self.with_files(|files| files.in_use().map(|file| file.exists().then(|| file.clone()))).await?;
        let Some(file) = file else { return Ok(None) };
        let locked = file.lock().await?;
        let Some(tokens) = run_blocking(move || file.load()).await?.tokens else { return Ok(None) };
        if !tokens.is_due() && refused != Some(&tokens.access_token) {
            return Ok(Some(tokens));
        }
        // It goes on if the call is cancelled. The issuer may have spent the old refresh token, so its answer must be kept.
        let refreshing = spawn_local(refresh(self.server.clone(), locked, tokens));
        refreshing.await.ok().transpose()
    }

    /// What a new login builds on: the tokens in use, and the server's latest refusal.
    pub(crate) async fn load(&self) -> Result<LoginRecord> {
        self.with_files(|files| {
            let mut record = files.in_use()?.load()?;
            record.challenge = files.own.read()?.challenge;
            Ok(record)
        })
        .await
    }

    pub(crate) async fn store(&self, tokens: IssuedTokens) -> Result<TokenPlace> {
        self.files.own.lock().await?.store(tokens).await
    }

    async fn with_files<T: Send + 'static>(&self, work: impl FnOnce(&AccountFiles) -> T + Send + 'static) -> T {
        let files = self.files.clone();
        run_blocking(move || work(&files)).await
    }
}

impl AccountFiles {
    fn uses_shared(&self) -> Result<bool> {
        let (Some(shared), own) = (&self.shared, self.own.read()?) else { return Ok(false) };
        Ok(!own.has_login() && !own.is_forgotten && shared.read()?.has_login())
    }

    fn in_use(&self) -> Result<&LoginFile> {
        let is_shared = self.uses_shared()?;
        Ok(self.shared.as_ref().filter(|_| is_shared).unwrap_or(&self.own))
    }
}

/// Asks the issuer for new tokens and stores them. Returns the old ones if it gives none.
async fn refresh(server: Url, locked: LockedLogin, mut tokens: IssuedTokens) -> Result<IssuedTokens> {
    let Some(refresh_token) = tokens.refresh_token.clone().map(RefreshToken::new) else { return Ok(tokens) };
    let (http, client) = (SignInClient::for_server(&server).await, tokens.client()?);
    let ask = async |scopes: &[String]| {
        let mut request =
            client.exchange_refresh_token(&refresh_token).add_scopes(scopes.iter().cloned().map(Scope::new));
        if let Some((name, resource)) = tokens.resource_parameter() {
            request = request.add_extra_param(name, resource);
        }
        request.request_async(&|request| http.send_for_oauth2(request)).await
    };
    // Without the scopes, Entra gives a token for another service. Some other issuers refuse to be told them.
    let scopes = tokens.granted_scopes.as_ref().unwrap_or(&tokens.scopes);
    let answer = match ask(scopes).await {
        Err(RequestTokenError::ServerResponse(_)) if !scopes.is_empty() => ask(&[]).await,
        answer => answer,
    };
    match answer {
        Ok(response) => {
            tokens.update(&response);
            locked.store(tokens.clone()).await?;
        }
        Err(error) => tracing::debug!("{} did not refresh a token: {error}", tokens.issuer),
    }
    Ok(tokens)
}

/// Whether `server` is being added beside a reviewed one at the same address. A shared login is then that one's.
fn is_second_account(places: &Places, server: &Server) -> bool {
    let was_listed = |server: &Server| server.pins.revision.is_some();
    let is_first = |other: &Server| was_listed(other) && other.settings.url == server.settings.url;
    !was_listed(server) && places.catalog().is_ok_and(|catalog| catalog.servers.values().any(|other| is_first(other)))
}
