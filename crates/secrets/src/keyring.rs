//! Toolweir's entries in the operating system's keyring.
//!
//! Each function blocks, for as long as a dialog is open if the keyring is locked.

use std::sync::Arc;

use keyring::Entry;

use crate::error::KeyringError;

/// Returns `None` if the keyring has no such entry.
pub fn keyring_get(name: &str) -> Result<Option<String>, KeyringError> {
    with_entry(name, |entry| match entry.get_password() {
        Err(keyring::Error::NoEntry) => Ok(None),
        outcome => outcome.map(Some),
    })
}

pub fn keyring_set(name: &str, value: &str) -> Result<(), KeyringError> {
    with_entry(name, |entry| entry.set_password(value))
}

pub fn keyring_remove(name: &str) -> Result<(), KeyringError> {
    with_entry(name, Entry::delete_credential)
}

fn with_entry<T>(name: &str, work: impl FnOnce(&Entry) -> keyring::Result<T>) -> Result<T, KeyringError> {
    Entry::new("toolweir", name).and_then(|entry| work(&entry)).map_err(|error| KeyringError(Arc::new(error)))
}
