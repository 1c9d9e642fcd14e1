//! This machine, and the best confinement that has proved itself on it.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::container::Container;
use toolweir_store::program::running_image;
use toolweir_store::{Places, create_private_folder, replace_file};
use toolweir_wire::Digest;

use crate::backend::Backend;
use crate::error::LaunchError;

/// How long the self-test of any back end but the strongest is believed.
const WEAKER_PROOF: Duration = Duration::from_secs(10 * 60);

/// The machine that servers are started on.
pub struct LocalMachine {
    pub(crate) places: Places,
    backend: Cell<Option<Backend>>,
}

/// What is in force around a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    Sandbox(Backend),
    Container,
    Unconfined,
}

impl Isolation {
    /// The back end that confines the server, if Toolweir does.
    pub fn backend(self) -> Option<Backend> {
        if let Self::Sandbox(backend) = self { Some(backend) } else { None }
    }
}

impl LocalMachine {
    pub fn new(places: Places) -> Self {
        Self { places, backend: Cell::new(None) }
    }

    pub fn places(&self) -> &Places {
        &self.places
    }

    /// Each candidate back end with the outcome of its self-test, up to the first that passes.
    pub async fn test_backends(&self) -> Vec<(Backend, Result<(), LaunchError>)> {
        let mut outcomes = Vec::new();
        for &backend in Backend::CANDIDATES {
            outcomes.push((backend, backend.prove(self).await));
            if outcomes.last().is_some_and(|(_, outcome)| outcome.is_ok()) {
                self.backend.set(Some(backend));
                let (path, proof) = (self.proof_path(), self.proof_of(backend));
                // Without the file, the next process only tests again.
                let _ = tokio::task::spawn_blocking(move || replace_file(&path, proof.as_bytes())).await;
                return outcomes;
            }
            self.forget_backend();
        }
        outcomes
    }

    /// The strongest back end that has passed its self-test here. It is tested now if there is no proof on file.
    pub async fn backend(&self) -> Result<Backend, LaunchError> {
        if self.backend.get().is_none() {
            create_private_folder(&self.places.state)?;
            let proof = fs::read_to_string(self.proof_path()).unwrap_or_default();
            // The best back end may have failed for a passing reason, so a weaker one's proof does not last.
            let age = fs::metadata(self.proof_path())
                .and_then(|file| file.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            let backends =
                if age.is_some_and(|age| age < WEAKER_PROOF) { Backend::CANDIDATES } else { &Backend::CANDIDATES[..1] };
            self.backend.set(backends.iter().copied().find(|backend| self.proof_of(*backend) == proof));
            if self.backend.get().is_none() {
                Box::pin(self.test_backends()).await;
            }
        }
        self.backend.get().ok_or(LaunchError::NoSandbox)
    }

    /// Has the next start test the machine again, since it may have changed.
    pub(crate) fn forget_backend(&self) {
        self.backend.set(None);
        let _ = fs::remove_file(self.proof_path());
    }

    fn proof_path(&self) -> PathBuf {
        self.places.state.join("sandbox-proof")
    }

    /// A self-test holds for one binary, one boot and one enclosing sandbox. The settings that bar namespaces count
    /// too, so that a mended machine gets full mode at once.
    fn proof_of(&self, backend: Backend) -> String {
        let program = running_image().and_then(fs::metadata).map(|file| format!("{} {}", file.ino(), file.ctime()));
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let status = read("/proc/self/status");
        let facts = [
            &program.unwrap_or_default(),
            &backend.to_string(),
            status.lines().find(|line| line.starts_with("Seccomp_filters")).unwrap_or_default(),
            &read("/proc/sys/kernel/random/boot_id"),
            &read("/proc/self/uid_map"),
            &read("/proc/self/attr/current"),
            &read("/proc/sys/user/max_user_namespaces"),
            &read("/proc/sys/kernel/unprivileged_userns_clone"),
            &read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns"),
        ];
        Digest::of(&facts.map(str::as_bytes)).to_string()
    }

    pub async fn isolation(&self, settings: &ServerConfig) -> Result<Isolation, LaunchError> {
        Ok(match Container::read(settings) {
            Some(_) => Isolation::Container,
            None if settings.sandbox.danger_unconfined => Isolation::Unconfined,
            None => Isolation::Sandbox(self.backend().await?),
        })
    }
}
