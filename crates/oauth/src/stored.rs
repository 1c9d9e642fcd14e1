//! Where one login is kept: in the keyring, else in a file that only the user can read.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use toolweir_secrets::{keyring_get, keyring_remove, keyring_set};
use toolweir_store::locks::{LockWaiter, RETRY};
use toolweir_store::{Principal, create_private_folder, replace_file};
use toolweir_wire::Digest;
use url::Url;

use crate::Challenge;
use crate::grant::Grant;

const VERSION: u32 = 1;

pub(crate) struct StoredLogin {
    file: PathBuf,
}

/// The file. Its `grant` is empty if the keyring has it, so that the keyring is opened only for servers with a login.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    pub grant: Option<Grant>,
    is_in_keyring: bool,
    /// The server's latest refusal, which the next login answers.
    pub challenge: Challenge,
    /// The user has logged out, so a shared login does not stand in for this one.
    #[serde(default)]
    pub is_forgotten: bool,
}

impl Record {
    pub fn has_login(&self) -> bool {
        self.is_in_keyring || self.grant.is_some()
    }
}

impl StoredLogin {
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
        Self { file: folder.join(key.short(32) + ".json") }
    }

    pub fn exists(&self) -> bool {
        self.file.exists()
    }

    /// With the grant, wherever that is kept.
    pub fn load(&self) -> Result<Record> {
        let mut record = self.read_file()?;
        if record.is_in_keyring {
            record.grant = keyring_get(&self.keyring_name())
                .map_err(|why| anyhow!(why))?
                .map(|text| serde_json::from_str(&text))
                .transpose()?;
        }
        Ok(record)
    }

    /// The caller must hold the lock. Returns whether the grant went into the keyring.
    pub fn store(&self, grant: Grant) -> Result<bool> {
        let is_in_keyring = keyring_set(&self.keyring_name(), &serde_json::to_string(&grant)?).is_ok();
        self.write_file(&Record { grant: (!is_in_keyring).then_some(grant), is_in_keyring, ..Record::default() })?;
        Ok(is_in_keyring)
    }

    /// Does nothing if another process has the lock. Without the note, the next login only asks for less.
    pub fn note(&self, challenge: Challenge) -> Result<()> {
        let lock = self.lock_file()?;
        lock.try_lock()?;
        self.write_file(&Record { challenge, ..self.read_file()? })
    }

    /// Returns whether there was a login.
    pub async fn forget(&self) -> Result<bool> {
        let _lock = self.lock().await?;
        let record = self.read_file()?;
        self.remove_from_keyring(&record)?;
        self.write_file(&Record { is_forgotten: true, ..Record::default() })?;
        Ok(record.has_login())
    }

    pub async fn lock(&self) -> Result<File> {
        let (lock, mut waiter) = (self.lock_file()?, LockWaiter::default());
        while !waiter.try_lock(&lock)? {
            tokio::time::sleep(RETRY).await;
        }
        Ok(lock)
    }

    fn lock_file(&self) -> Result<File> {
        self.file.parent().map(create_private_folder).transpose()?;
        Ok(File::create(self.file.with_extension("lock"))?)
    }

    pub fn read_file(&self) -> Result<Record> {
        if !self.exists() {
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

    fn remove_from_keyring(&self, record: &Record) -> Result<()> {
        if record.is_in_keyring { keyring_remove(&self.keyring_name()).map_err(|why| anyhow!(why)) } else { Ok(()) }
    }

    fn keyring_name(&self) -> String {
        format!("login:{}", self.file.file_stem().unwrap_or_default().display())
    }
}

/// Deletes the logins of a named token that has been revoked.
pub fn delete_logins(state: &Path, principal: &Principal) -> Result<()> {
    let folder = folder_of(state, principal);
    if *principal == Principal::Local || !folder.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(&folder)? {
        let login = StoredLogin { file: entry?.path() };
        if login.file.extension().is_some_and(|extension| extension == "json") {
            login.remove_from_keyring(&login.read_file()?)?;
        }
    }
    Ok(fs::remove_dir_all(folder)?)
}

fn folder_of(state: &Path, principal: &Principal) -> PathBuf {
    let logins = state.join("logins");
    if *principal == Principal::Local { logins } else { logins.join(principal.key()) }
}
