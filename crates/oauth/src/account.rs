//! The tokens for one server: in the keyring, else in a file that only the user can read.

use std::cell::RefCell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use oauth2::basic::{BasicClient, BasicTokenResponse};
use oauth2::{AuthType, ClientId, ClientSecret, EndpointNotSet, EndpointSet, RefreshToken, TokenResponse, TokenUrl};
use serde::{Deserialize, Serialize};
use toolweir_sandbox::secrets::{keyring_get, keyring_remove, keyring_set};
use toolweir_store::{create_private_folder, replace_file};
use toolweir_wire::Digest;
use url::Url;

use crate::Challenge;
use crate::web::Web;

const VERSION: u32 = 1;
/// A token is renewed this long before it ends.
const MARGIN_SECONDS: i64 = 30;

pub struct Account {
    pub(crate) server: Url,
    file: PathBuf,
    /// Empty until it is first needed.
    grant: RefCell<Option<Option<Grant>>>,
}

/// The file. Its `grant` is empty if the keyring has it, so that the keyring is opened only for servers with a login.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    pub grant: Option<Grant>,
    is_in_keyring: bool,
    /// The server's latest refusal, which the next login answers.
    pub challenge: Challenge,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub issuer: String,
    pub token_endpoint: String,
    pub resource: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub sends_secret_in_body: bool,
    pub redirect_port: u16,
    pub scopes: Vec<String>,
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub expires_at: Option<i64>,
}

impl Grant {
    pub fn client(
        &self,
    ) -> Result<BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>> {
        let client = BasicClient::new(ClientId::new(self.client_id.clone()))
            .set_token_uri(TokenUrl::new(self.token_endpoint.clone())?);
        let client =
            client.set_auth_type(if self.sends_secret_in_body { AuthType::RequestBody } else { AuthType::BasicAuth });
        Ok(self
            .client_secret
            .iter()
            .fold(client, |client, secret| client.set_client_secret(ClientSecret::new(secret.clone()))))
    }

    pub fn take(&mut self, tokens: &BasicTokenResponse) {
        self.access_token = tokens.access_token().secret().clone();
        self.refresh_token = tokens.refresh_token().map(|token| token.secret().clone()).or(self.refresh_token.take());
        let lifetime =
            tokens.expires_in().map(|lifetime| i64::from(u32::try_from(lifetime.as_secs()).unwrap_or(u32::MAX)));
        self.expires_at = lifetime.map(|seconds| now() + seconds - MARGIN_SECONDS.min(seconds / 2));
    }

    fn is_due(&self) -> bool {
        self.refresh_token.is_some() && self.expires_at.is_some_and(|end| end <= now())
    }
}

impl Account {
    /// Kept by address, so that a token can never follow a server's name to another place.
    pub fn of(state: &Path, server: &Url) -> Self {
        let name = Digest::of(&[server.as_str().as_bytes()]).short(32);
        Self { server: server.clone(), file: state.join("logins").join(name + ".json"), grant: RefCell::default() }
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

    pub fn note(&self, challenge: Challenge) {
        self.grant.take();
        // Without the note, the next login only asks for less.
        if let (Ok(Some(_turn)), Ok(record)) = (self.try_turn(), self.read_file()) {
            let _ = self.write_file(&Record { challenge, ..record });
        }
    }

    /// Returns whether there was a login.
    pub async fn forget(&self) -> Result<bool> {
        let _turn = self.turn().await?;
        let record = self.read_file()?;
        if record.is_in_keyring {
            keyring_remove(&self.keyring_name()).map_err(|why| anyhow!(why))?;
        }
        self.write_file(&Record::default())?;
        Ok(record.is_in_keyring || record.grant.is_some())
    }

    /// One process at a time, since a refresh token may work only once. Whoever comes second finds the new one.
    async fn current(&self, refused: Option<&str>) -> Result<Option<Grant>> {
        if !self.file.exists() {
            return Ok(None);
        }
        let _turn = self.turn().await?;
        let Some(mut grant) = self.load()?.grant else { return Ok(None) };
        let is_spent = grant.is_due() || refused == Some(&grant.access_token);
        if let Some(refresh) = grant.refresh_token.clone().filter(|_| is_spent).map(RefreshToken::new) {
            let (web, client) = (Web::around(&self.server).await, grant.client()?);
            let request = client.exchange_refresh_token(&refresh).add_extra_param("resource", grant.resource.clone());
            if let Ok(tokens) = request.request_async(&|request| web.call(request)).await {
                grant.take(&tokens);
                self.store(grant.clone())?;
            }
        }
        Ok(Some(grant))
    }

    pub(crate) fn load(&self) -> Result<Record> {
        let mut record = self.read_file()?;
        if record.is_in_keyring {
            record.grant = keyring_get(&self.keyring_name())
                .map_err(|why| anyhow!(why))?
                .map(|text| serde_json::from_str(&text))
                .transpose()?;
        }
        Ok(record)
    }

    /// Returns whether it went into the keyring.
    pub(crate) fn store(&self, grant: Grant) -> Result<bool> {
        let is_in_keyring = keyring_set(&self.keyring_name(), &serde_json::to_string(&grant)?).is_ok();
        self.write_file(&Record { grant: (!is_in_keyring).then_some(grant), is_in_keyring, ..Record::default() })?;
        Ok(is_in_keyring)
    }

    pub(crate) async fn turn(&self) -> Result<File> {
        loop {
            if let Some(turn) = self.try_turn()? {
                return Ok(turn);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn try_turn(&self) -> Result<Option<File>> {
        self.file.parent().map(create_private_folder).transpose()?;
        let lock = File::create(self.file.with_extension("lock"))?;
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            outcome => Ok(outcome.map(|()| Some(lock))?),
        }
    }

    fn read_file(&self) -> Result<Record> {
        if !self.file.exists() {
            return Ok(Record::default());
        }
        let broken = || format!("cannot read {}. Remove it and log in again", self.file.display());
        let record: Record =
            serde_json::from_slice(&fs::read(&self.file).with_context(broken)?).with_context(broken)?;
        ensure!(record.version <= VERSION, "{} is from a newer Toolweir. Upgrade this one", self.file.display());
        Ok(record)
    }

    fn write_file(&self, record: &Record) -> Result<()> {
        let mut text = serde_json::to_value(record)?;
        text["version"] = VERSION.into();
        Ok(replace_file(&self.file, text.to_string().as_bytes())?)
    }

    fn keyring_name(&self) -> String {
        format!("login:{}", self.file.file_stem().unwrap_or_default().display())
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
