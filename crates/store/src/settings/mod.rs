//! Reads and changes the config and the lock.

pub mod edits;

use std::fs;
use std::os::unix::fs::MetadataExt;

use toml_edit::DocumentMut;
use toolweir_policy::config::{Config, ConfigError};
use toolweir_policy::pins::lock::Lock;
use toolweir_policy::servers::catalog::Catalog;

use crate::error::{EditError, StoreError};
use crate::files::places::Places;
use crate::files::{lock_folder, read_text, replace_file};

/// Differs whenever the config or the lock has been written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SettingsStamp([Option<(u64, u64, i64, i64)>; 2]);

impl Places {
    pub fn stamp(&self) -> SettingsStamp {
        let of = |path| fs::metadata(path).ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
        SettingsStamp([of(&self.config), of(&self.lock)])
    }

    pub fn catalog(&self) -> Result<Catalog, StoreError> {
        let (config, mut lock) = (self.read_config()?, self.read_lock()?);
        lock.follow_to(&std::env::current_dir().unwrap_or_default());
        Ok(Catalog::new(config, &lock, &self.home))
    }

    pub fn read_config(&self) -> Result<Config, StoreError> {
        self.read_config_with(Config::parse)
    }

    pub fn read_config_with(&self, parse: fn(&str) -> Result<Config, ConfigError>) -> Result<Config, StoreError> {
        let text = read_text(&self.config)?.ok_or_else(|| StoreError::NoConfig(self.config.clone()))?;
        let mut config = parse(&text).map_err(|error| StoreError::Config(self.config.clone(), error))?;
        for file in config.profiles.files.clone() {
            let path =
                file.strip_prefix("~/").map_or_else(|| self.config.with_file_name(&file), |it| self.home.join(it));
            // A server may be able to write there, and a pipe in the file's place would never end.
            let text = if path.is_file() { read_text(&path)? } else { None };
            let text = text.ok_or_else(|| StoreError::NoProfile(path.clone()))?;
            config.profiles.add_file(&file, &text).map_err(|error| StoreError::Config(path, error))?;
        }
        Ok(config)
    }

    pub fn read_lock(&self) -> Result<Lock, StoreError> {
        let Some(text) = read_text(&self.lock)? else { return Ok(Lock::default()) };
        Lock::parse(&text).map_err(|error| StoreError::Lock(self.lock.clone(), error))
    }

    /// Reads, changes and writes in one turn, so that two reviews cannot lose each other's pins.
    pub fn change_lock(&self, change: impl FnOnce(&mut Lock)) -> Result<(), StoreError> {
        let _turn = self.take_turn()?;
        let mut lock = self.read_lock()?;
        let before = lock.to_text();
        change(&mut lock);
        let after = lock.to_text();
        if after == before { Ok(()) } else { replace_file(&self.lock, after.as_bytes()) }
    }

    /// Edits the config. It keeps comments, order, line ends and a byte order mark, and writes nothing that would not load.
    pub fn change_config(
        &self,
        change: impl FnOnce(&mut DocumentMut) -> Result<(), EditError>,
    ) -> Result<(), StoreError> {
        let _turn = self.take_turn()?;
        let before = read_text(&self.config)?.unwrap_or_default();
        Config::parse(&before).map_err(|error| StoreError::Config(self.config.clone(), error))?;
        let failed = |why: EditError| StoreError::Edit(self.config.clone(), why);
        let mut document: DocumentMut = before.parse().map_err(|error| failed(EditError::Syntax(Box::new(error))))?;
        change(&mut document).map_err(failed)?;
        let mut after = document.to_string();
        if before.contains("\r\n") {
            after = after.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        if before.starts_with('\u{feff}') && !after.starts_with('\u{feff}') {
            after.insert(0, '\u{feff}');
        }
        Config::parse(&after).map_err(|error| failed(EditError::WouldNotLoad(error)))?;
        replace_file(&self.config, after.as_bytes())
    }

    /// Holds other Toolweir processes off the config and the lock until the value is dropped.
    fn take_turn(&self) -> Result<fs::File, StoreError> {
        lock_folder(self.config.parent().unwrap_or(&self.config))
    }
}
