//! Every change that `init` makes to a client's file, kept so that it can be undone.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use toolweir_clients::ClientApp;
use toolweir_secrets::{keyring_get, keyring_set};
use toolweir_store::{Places, create_private_folder, random_hex, read_text, replace_file};
use toolweir_wire::Digest;

const PLAIN_VERSION: u32 = 1;
const ENCRYPTED_VERSION: u32 = 2;

/// The keyring's entry for the key of all encrypted backups.
const KEY_NAME: &str = "init.backups";

/// A file's text before and after one run. There was no file if it has none before.
pub type FileChange = (Option<String>, String);

/// One client file's history.
#[derive(Serialize, Deserialize)]
pub struct Backup {
    version: u32,
    pub path: PathBuf,
    /// Whose file it is. A backup without one was made before `init` carried sign-in settings over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// Oldest first. In version 2 this is empty, and `encrypted` has them.
    steps: Vec<FileChange>,
    /// A nonce, and then the steps as JSON under ChaCha20-Poly1305, in hex.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    encrypted: Option<String>,
    #[serde(skip)]
    pub file: PathBuf,
}

impl Backup {
    pub fn of(places: &Places, path: &Path) -> Result<Self> {
        let name = Digest::of(&[path.as_os_str().as_encoded_bytes()]).short(32) + ".json";
        let (file, path) = (places.state.join("backups").join(name), path.to_owned());
        if file.exists() {
            return Self::read(file);
        }
        Ok(Self { version: PLAIN_VERSION, path, client: None, steps: Vec::new(), encrypted: None, file })
    }

    pub fn all(places: &Places) -> Result<Vec<Self>> {
        let files = fs::read_dir(places.state.join("backups")).into_iter().flatten().flatten().map(|file| file.path());
        files.filter(|file| file.extension().is_some_and(|ending| ending == "json")).map(Self::read).collect()
    }

    fn read(file: PathBuf) -> Result<Self> {
        let backup: Self = serde_json::from_slice(&fs::read(&file)?)
            .with_context(|| format!("the backup {} is damaged", file.display()))?;
        ensure!(
            backup.version <= ENCRYPTED_VERSION,
            "the backup {} is from a newer Toolweir. Upgrade this one",
            file.display()
        );
        Ok(Self { file, ..backup })
    }

    pub fn steps(&self) -> Result<Vec<FileChange>> {
        let Some(encrypted) = &self.encrypted else { return Ok(self.steps.clone()) };
        let open = || {
            let mut bytes = hex::decode(encrypted)?;
            let (nonce, text) = bytes.split_first_chunk_mut().context("it is cut short")?;
            let key = key()?.with_context(|| format!("the keyring has no `{KEY_NAME}`"))?;
            let steps = key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), text);
            anyhow::Ok(serde_json::from_slice(steps.map_err(|_| anyhow!("it is damaged, or the key is another"))?)?)
        };
        open().map_err(|why| {
            anyhow!(
                "the backup of {} cannot be decrypted: {why:#}. Unlock the keyring that has its key. If that is lost, \
                 delete {}. The entries then stay guarded, and Toolweir's config has their settings",
                self.path.display(),
                self.file.display()
            )
        })
    }

    /// Writes the backup. One that has been encrypted once stays encrypted.
    fn save(mut self, steps: Vec<FileChange>, encrypts: bool) -> Result<()> {
        if encrypts || self.encrypted.is_some() {
            (self.version, self.steps, self.encrypted) = (ENCRYPTED_VERSION, Vec::new(), Some(encrypted(&steps)?));
        } else {
            self.steps = steps;
        }
        if let Some(folder) = self.file.parent() {
            create_private_folder(folder)?;
        }
        Ok(replace_file(&self.file, &serde_json::to_vec(&self)?)?)
    }
}

/// Replaces a client's file, after its backup is on disk.
pub fn replace(
    places: &Places,
    client: &ClientApp,
    path: &Path,
    (before, after): FileChange,
    encrypts: bool,
) -> Result<()> {
    ensure!(
        read_text(path)? == before,
        "{} changed meanwhile. Close its client and run `toolweir init` again",
        path.display()
    );
    let backup = Backup { client: Some(client.name.into()), ..Backup::of(places, path)? };
    let mut steps = backup.steps()?;
    steps.push((before, after.clone()));
    backup.save(steps, encrypts)?;
    Ok(replace_file(path, after.as_bytes())?)
}

/// Encrypts every backup. Whole texts are encrypted, since they may hold tokens of any age and in any spelling.
pub fn encrypt_all(places: &Places) -> Result<()> {
    for backup in Backup::all(places)?.into_iter().filter(|backup| backup.encrypted.is_none()) {
        let steps = backup.steps()?;
        backup.save(steps, true)?;
    }
    Ok(())
}

fn encrypted(steps: &[FileChange]) -> Result<String> {
    if key()?.is_none() {
        keyring_set(KEY_NAME, &random_hex(CHACHA20_POLY1305.key_len())).map_err(anyhow::Error::msg)?;
    }
    let key = key()?.context("the keyring did not keep the key for backups")?;
    let (nonce, mut text) = (random_hex(NONCE_LEN), serde_json::to_vec(steps)?);
    Nonce::try_assume_unique_for_key(&hex::decode(&nonce)?)
        .and_then(|nonce| key.seal_in_place_append_tag(nonce, Aad::empty(), &mut text))
        .map_err(|_| anyhow!("the backup cannot be encrypted"))?;
    Ok(nonce + &hex::encode(text))
}

fn key() -> Result<Option<LessSafeKey>> {
    let Some(text) = keyring_get(KEY_NAME).map_err(anyhow::Error::msg)? else { return Ok(None) };
    let key = hex::decode(text).ok().and_then(|bytes| UnboundKey::new(&CHACHA20_POLY1305, &bytes).ok());
    Ok(Some(LessSafeKey::new(key.with_context(|| format!("the keyring's `{KEY_NAME}` is not 64 hex digits"))?)))
}
