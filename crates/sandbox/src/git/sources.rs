//! Finds the user's git, their config files, and the repositories in a server's grants.

use std::env;
use std::path::PathBuf;

use toolweir_paths::{GrantedPaths, find_trusted_git};
use toolweir_store::Places;

use super::search::Repository;
use crate::records::PathRecords;

/// Where one server's git settings come from.
pub struct GitSources {
    /// `None` if there is none that is safe to run outside the sandbox.
    pub git: Option<PathBuf>,
    pub home: PathBuf,
    /// The server's `PATH`.
    pub search_path: String,
    /// The files that git reads if they exist.
    pub configs: Vec<PathBuf>,
    /// Holds the default `ignore` and `attributes`.
    pub user_folder: PathBuf,
    pub grants: GrantedPaths,
    pub repositories: Vec<Repository>,
    /// The repositories that git has worked in, and that have turned out to need something.
    remembered: PathRecords,
}

impl GitSources {
    /// `None` if no grant is a folder.
    pub fn find(grants: GrantedPaths, places: &Places, search_path: &str) -> Option<Self> {
        grants.0.iter().find(|grant| grant.is_dir())?;
        let (git, home) = (find_trusted_git(&grants.0), places.home.clone());
        let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let user_folder = variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git");
        let mut configs = vec!["/etc/gitconfig".into(), home.join(".gitconfig"), user_folder.join("config")];
        let prefix = git.as_ref().and_then(|git| git.ancestors().nth(2));
        configs.extend(prefix.map(|prefix| prefix.join("etc/gitconfig")).filter(|file| file.exists()));
        configs.extend(["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].into_iter().filter_map(variable));

        let remembered = PathRecords::new(places, "repositories");
        let mut found: Vec<_> = grants.0.iter().flat_map(|grant| Repository::near(grant)).collect();
        found.dedup();
        let is_missed = |common: &PathBuf| {
            grants.contains(common) && common.is_dir() && found.iter().all(|known| known.common != *common)
        };
        let missed = remembered.values().into_iter().map(|(common, _)| common).filter(is_missed);
        let missed = missed.map(|common| Repository::with_folder(&common));
        let repositories = found.iter().cloned().chain(missed).collect();
        let search_path = search_path.into();
        Some(Self { git, home, search_path, configs, user_folder, grants, repositories, remembered })
    }

    /// Whether the system or the user has a git config.
    pub fn has_config(&self) -> bool {
        self.configs.iter().any(|file| file.exists()) || env::var_os("GIT_CONFIG_COUNT").is_some()
    }

    /// Whether there is nothing to copy, so that git does the same in the sandbox as outside.
    pub fn is_empty(&self) -> bool {
        self.repositories.is_empty() && !self.user_folder.exists() && !self.has_config()
    }

    /// Counts a repository in from now on, also at later starts.
    pub fn remember(&mut self, repository: &Repository) {
        // Without the record, a later start stops git there once more and says why.
        let _ = self.remembered.set(&repository.common, &repository.common);
        if !self.repositories.contains(repository) {
            self.repositories.push(repository.clone());
        }
    }

    pub fn is_remembered(&self, repository: &Repository) -> bool {
        self.remembered.get(&repository.common).is_some()
    }
}
