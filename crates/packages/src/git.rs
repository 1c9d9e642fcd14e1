//! Copies the git repositories that a server's command names, for the installer to take its packages from.
//!
//! The user's own git fetches them outside the sandbox, where their SSH keys and credential helpers are. It checks
//! nothing out, so it runs nothing of the repository's. An address that only a package names never gets here.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::Command;
use toolweir_policy::config::package::registry::without_logins;
use toolweir_policy::config::package::{Repository, is_commit};
use toolweir_sandbox::find_program;

use crate::error::{PackageError, PinObstacle};

/// Holds a bare copy of each of a request's repositories, under its number.
pub struct Mirrors(TempDir);

impl Mirrors {
    /// `expand` fills in the variables in a login. The copies lie in `state`, where no server's grant reaches.
    pub async fn fetch(
        repositories: &[Repository],
        state: &Path,
        expand: impl Fn(&str) -> Result<String, PackageError>,
    ) -> Result<Self, PackageError> {
        toolweir_store::create_private_folder(state)?;
        let mirrors = Self(tempfile::Builder::new().prefix("installer-").tempdir_in(state.canonicalize()?)?);
        for (number, repository) in repositories.iter().enumerate() {
            let (copy, step) = (mirrors.copy(number), format!("fetching {}", repository.name()));
            let copy = copy.to_string_lossy();
            let clone = async |address: &str| {
                git(&step, &["clone", "--bare", "--quiet", "--template=", "--origin=origin", "--", address, &copy])
                    .await
            };
            match (clone(&expand(&repository.address)?).await, &repository.ssh_address) {
                (Err(error), Some(address)) => clone(address).await.map_err(|_| error)?,
                (outcome, _) => outcome?,
            };
            // The address may hold a login, and a build can read this copy.
            git(&step, &["--git-dir", &copy, "config", "--remove-section", "remote.origin"]).await?;
        }
        Ok(mirrors)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn copy(&self, number: usize) -> PathBuf {
        self.folder().join(format!("{number}.git"))
    }

    /// The commit that `revision` means in the copy of `repository`, which has this `number`.
    pub async fn commit(&self, number: usize, repository: &Repository, revision: &str) -> Result<String, PackageError> {
        let (copy, wanted) = (self.copy(number), format!("{revision}^{{commit}}"));
        let found = git("", &["--git-dir", &copy.to_string_lossy(), "rev-parse", "--verify", &wanted]).await.ok();
        let missing = || PinObstacle::NoRevision { repository: repository.name(), revision: revision.into() };
        let is_right =
            |found: &String| is_commit(found) && (!is_commit(revision) || found.eq_ignore_ascii_case(revision));
        Ok(found.filter(is_right).ok_or_else(missing)?)
    }

    /// The variables that lead an installer's git from each of `repositories` to its copy.
    pub fn variables(&self, repositories: &[Repository]) -> Vec<(String, String)> {
        let rules = repositories.iter().enumerate().flat_map(|(number, repository)| {
            // Git replaces the start of an address, and finds a copy with or without `.git` at the end.
            let copy = format!("url.file://{}.insteadOf", self.copy(number).with_extension("").display());
            let address = without_logins(&repository.address).trim_end_matches('/').trim_end_matches(".git").into();
            [(format!("GIT_CONFIG_KEY_{number}"), copy), (format!("GIT_CONFIG_VALUE_{number}"), address)]
        });
        let more = [("GIT_CONFIG_COUNT", repositories.len().to_string()), ("UV_NO_GITHUB_FAST_PATH", "1".into())];
        rules.chain(more.map(|(name, value)| (name.into(), value))).collect()
    }
}

async fn git(step: &str, args: &[&str]) -> Result<String, PackageError> {
    let mut command = Command::new(find_program("git", &env::var("PATH").unwrap_or_default(), Path::new("/"))?);
    command.args(args).envs([("GIT_ALLOW_PROTOCOL", "https:http:ssh"), ("GIT_TERMINAL_PROMPT", "0")]);
    let answer = command.current_dir("/").stdin(Stdio::null()).kill_on_drop(true).output().await?;
    if !answer.status.success() {
        let output = without_logins(&String::from_utf8_lossy(&answer.stderr));
        return Err(PackageError::InstallerFailed { step: step.into(), output });
    }
    Ok(String::from_utf8_lossy(&answer.stdout).trim().into())
}
