//! This machine, and the best confinement that has proved itself on it.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use toolweir_egress::{EgressEvent, RequestRefusal};
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::container::Container;
use toolweir_store::program::running_image;
use toolweir_store::{Places, create_private_folder, replace_file};
use toolweir_wire::Digest;

use crate::backend::Mode;
use crate::error::LaunchError;
use crate::home::contents::SetAside;

const WEAKER_PROOF: Duration = Duration::from_secs(10 * 60);

pub struct Host {
    pub(crate) places: Places,
    mode: Cell<Option<Mode>>,
}

/// Something that the user should hear of. Its text is made of checked names only.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Event {
    /// A connection that this grant would have allowed.
    HostRefused(String),
    /// The same, when the user has heard of this host already, or of too many.
    HostRefusedAgain(String),
    /// A request that no grant would have allowed.
    RequestRefused {
        host: String,
        why: RequestRefusal,
    },
    SetAside(SetAside),
}

impl From<EgressEvent> for Event {
    fn from(event: EgressEvent) -> Self {
        match event {
            EgressEvent::HostRefused(host) => Self::HostRefused(host),
            EgressEvent::HostRefusedAgain(host) => Self::HostRefusedAgain(host),
            EgressEvent::RequestRefused { host, why } => Self::RequestRefused { host, why },
        }
    }
}

/// What is in force around a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    Sandbox(Mode),
    Container,
    Unconfined,
}

impl Host {
    pub fn new(places: Places) -> Self {
        Self { places, mode: Cell::new(None) }
    }

    pub fn places(&self) -> &Places {
        &self.places
    }

    /// Each candidate mode with the outcome of its self-test, up to the first that passes.
    pub async fn test_modes(&self) -> Vec<(Mode, Result<(), LaunchError>)> {
        let mut outcomes = Vec::new();
        for &mode in Mode::CANDIDATES {
            outcomes.push((mode, mode.prove(self).await));
            if outcomes.last().is_some_and(|(_, outcome)| outcome.is_ok()) {
                self.mode.set(Some(mode));
                let _ = replace_file(&self.proof_path(), self.proof_of(mode).as_bytes());
                return outcomes;
            }
            self.forget_mode();
        }
        outcomes
    }

    pub async fn mode(&self) -> Result<Mode, LaunchError> {
        if self.mode.get().is_none() {
            create_private_folder(&self.places.state)?;
            let proof = fs::read_to_string(self.proof_path()).unwrap_or_default();
            // The best mode may have failed for a passing reason, so a weaker one's proof does not last.
            let age = fs::metadata(self.proof_path())
                .and_then(|file| file.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            let modes =
                if age.is_some_and(|age| age < WEAKER_PROOF) { Mode::CANDIDATES } else { &Mode::CANDIDATES[..1] };
            self.mode.set(modes.iter().copied().find(|mode| self.proof_of(*mode) == proof));
            if self.mode.get().is_none() {
                Box::pin(self.test_modes()).await;
            }
        }
        self.mode.get().ok_or(LaunchError::NoSandbox)
    }

    /// The machine may have changed, so the next start tests it again.
    pub(crate) fn forget_mode(&self) {
        self.mode.set(None);
        let _ = fs::remove_file(self.proof_path());
    }

    fn proof_path(&self) -> PathBuf {
        self.places.state.join("sandbox-proof")
    }

    /// A self-test holds for one binary, one boot and one enclosing sandbox. The settings that bar namespaces count too, so
    /// that a mended machine gets full mode at once.
    fn proof_of(&self, mode: Mode) -> String {
        let program = running_image().and_then(fs::metadata).map(|file| (file.ino(), file.ctime())).ok();
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let status = read("/proc/self/status");
        let filters = status.lines().find(|line| line.starts_with("Seccomp_filters"));
        let facts = (
            program,
            read("/proc/sys/kernel/random/boot_id"),
            mode,
            read("/proc/self/uid_map"),
            read("/proc/self/attr/current"),
            read("/proc/sys/user/max_user_namespaces"),
            read("/proc/sys/kernel/unprivileged_userns_clone"),
            read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns"),
            filters,
        );
        Digest::of(&[format!("{facts:?}").as_bytes()]).to_string()
    }

    pub async fn protection(&self, settings: &ServerConfig) -> Result<Protection, LaunchError> {
        Ok(match Container::read(settings) {
            Some(_) => Protection::Container,
            None if settings.sandbox.danger_unconfined => Protection::Unconfined,
            None => Protection::Sandbox(self.mode().await?),
        })
    }
}
