//! Where one login is kept: in the keyring, or else in a file that only the user can read.
//!
//! The `async` functions do their work on another thread. The others block.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolweir_secrets::{keyring_get, keyring_remove, keyring_set, run_blocking};
use toolweir_store::locks::{LockWaiter, RETRY};
use toolweir_store::{Principal, create_private_folder, replace_file};
use toolweir_wire::Digest;
use url::Url;

use crate::challenge::Challenge;
use crate::error::{OauthError, Result, SetupFault, SystemFault};
use crate::tokens::IssuedTokens;

const VERSION: u32 = 1;

/// The file of one login. It need not exist yet.
#[derive(Clone)]
pub(crate) struct LoginFile {
    path: PathBuf,
}

/// A login that no other process changes for as long as this value lives.
pub(crate) struct LockedLogin {
    file: LoginFile,
    _lock: File,
}

/// What the file holds.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LoginRecord {
    version: u32,
    /// Empty in the file if the keyring has them.
    #[serde(rename = "grant")]
    pub tokens: Option<IssuedTokens>,
    /// Noted here so that the keyring is opened only for servers that have a login.
    is_in_keyring: bool,
    /// The server's latest refusal, which the next login answers.
    pub challenge: Challenge,
    /// The user has logged out, so a shared login does not stand in for this one.
    #[serde(default)]
    pub is_forgotten: bool,
}

/// Where a login's tokens went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenPlace {
    Keyring,
    /// No keyring could be used.
    PrivateFile,
}

impl LoginRecord {
    pub fn has_login(&self) -> bool {
        self.is_in_keyring || self.tokens.is_some()
    }
}

impl LoginFile {
    /// The address is part of the key, so that a token can never follow a server's name to another place.
    pub fn own(state: &Path, principal: &Principal, server: &str, address: &Url) -> Self {
        let key = Digest::of(&[principal.key().as_bytes(), server.as_bytes(), address.as_str().as_bytes()]);
        Self::named(&folder_of(state, principal), key)
    }

    /// A login from before logins had owners, which every caller of every server at `address` used.
    pub fn shared(state: &Path, address: &Url) -> Self {
        Self::named(&folder_of(state, &Principal::Local), Digest::of(&[address.as_str().as_bytes()]))
    }

    fn named(folder: &Path, key: Digest) -> Self {
        Self { path: folder.join(key.short(32) + ".json") }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Reads the file alone, and leaves the keyring closed.
    pub fn read(&self) -> Result<LoginRecord> {
        if !self.exists() {
            return Ok(LoginRecord::default());
        }
        let text = fs::read(&self.path).map_err(|cause| self.unreadable(cause))?;
        let record: LoginRecord = serde_json::from_slice(&text).map_err(|cause| self.unreadable(cause.into()))?;
        if record.version > VERSION {
            return Err(SetupFault::NewerFile(self.path.clone()).into());
        }
        Ok(record)
    }

    /// Reads the file, and the tokens from wherever they are kept.
    pub fn load(&self) -> Result<LoginRecord> {
        let mut record = self.read()?;
        if record.is_in_keyring {
            let tokens = keyring_get(&self.keyring_name())?.map(|text| serde_json::from_str(&text));
            record.tokens = tokens.transpose().map_err(|cause| self.unreadable(cause.into()))?;
        }
        Ok(record)
    }

    /// Fails rather than waits if another process has the lock. Without the challenge, the next login only asks for less.
    pub fn store_challenge(&self, challenge: Challenge) -> Result<()> {
        let lock = self.open_lock_file()?;
        lock.try_lock().map_err(|cause| self.unwritable(cause.into()))?;
        self.write(LoginRecord { challenge, ..self.read()? })
    }

    /// Deletes the tokens. Returns whether there were any.
    pub async fn forget(&self) -> Result<bool> {
        let forget = |file: &Self| {
            let record = file.read()?;
            file.remove_from_keyring(&record)?;
            file.write(LoginRecord { is_forgotten: true, ..LoginRecord::default() })?;
            Ok(record.has_login())
        };
        self.lock().await?.finish_with(forget).await
    }

    /// Waits until no other process has the login. No thread is occupied between attempts.
    pub async fn lock(&self) -> Result<LockedLogin> {
        let file = self.clone();
        let (mut lock, mut waiter) = (run_blocking(move || file.open_lock_file()).await?, LockWaiter::default());
        loop {
            let is_locked;
            (is_locked, lock, waiter) = run_blocking(move || (waiter.try_lock(&lock), lock, waiter)).await;
            if is_locked.map_err(|cause| self.unwritable(cause))? {
                return Ok(LockedLogin { file: self.clone(), _lock: lock });
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    fn open_lock_file(&self) -> Result<File> {
        if let Some(folder) = self.path.parent() {
            create_private_folder(folder).map_err(|cause| self.unwritable(io::Error::other(cause)))?;
        }
        File::create(self.path.with_extension("lock")).map_err(|cause| self.unwritable(cause))
    }

    fn write(&self, record: LoginRecord) -> Result<()> {
        let text = serde_json::json!(LoginRecord { version: VERSION, ..record }).to_string();
        replace_file(&self.path, text.as_bytes()).map_err(|cause| self.unwritable(io::Error::other(cause)))
    }

    fn remove_from_keyring(&self, record: &LoginRecord) -> Result<()> {
        if record.is_in_keyring {
            keyring_remove(&self.keyring_name())?;
        }
        Ok(())
    }

    fn keyring_name(&self) -> String {
        format!("login:{}", self.path.file_stem().unwrap_or_default().display())
    }

    fn unreadable(&self, cause: io::Error) -> OauthError {
        SystemFault::UnreadableLogin { path: self.path.clone(), cause }.into()
    }

    fn unwritable(&self, cause: io::Error) -> OauthError {
        SystemFault::UnwritableLogin { path: self.path.clone(), cause }.into()
    }
}

impl LockedLogin {
    /// Stores the tokens, and gives up the lock.
    pub async fn store(self, tokens: IssuedTokens) -> Result<TokenPlace> {
        self.finish_with(|file| {
            let is_in_keyring = keyring_set(&file.keyring_name(), &serde_json::json!(tokens).to_string()).is_ok();
            let tokens = (!is_in_keyring).then_some(tokens);
            file.write(LoginRecord { tokens, is_in_keyring, ..LoginRecord::default() })?;
            Ok(if is_in_keyring { TokenPlace::Keyring } else { TokenPlace::PrivateFile })
        })
        .await
    }

    /// The lock goes to the other thread with the work, so it lasts until the end even if the caller is cancelled.
    async fn finish_with<T: Send + 'static>(self, work: impl FnOnce(&LoginFile) -> T + Send + 'static) -> T {
        run_blocking(move || {
            let locked = self;
            work(&locked.file)
        })
        .await
    }
}

/// Deletes the logins of a named token that has been revoked.
pub fn delete_logins(state: &Path, principal: &Principal) -> Result<()> {
    let folder = folder_of(state, principal);
    if *principal == Principal::Local || !folder.exists() {
        return Ok(());
    }
    let unwritable = |cause| OauthError::from(SystemFault::UnwritableLogin { path: folder.clone(), cause });
    for entry in fs::read_dir(&folder).map_err(unwritable)? {
        let file = LoginFile { path: entry.map_err(unwritable)?.path() };
        if file.path.extension().is_some_and(|extension| extension == "json") {
            file.remove_from_keyring(&file.read()?)?;
        }
    }
    fs::remove_dir_all(&folder).map_err(unwritable)
}

fn folder_of(state: &Path, principal: &Principal) -> PathBuf {
    let logins = state.join("logins");
    if *principal == Principal::Local { logins } else { logins.join(principal.key()) }
}
