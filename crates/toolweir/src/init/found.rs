//! Clients' files, read, with what follows from where each one lies.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use toolweir_clients::{Client, ClientFile, Entry, Format};
use toolweir_store::{Places, read_text};

pub struct Found {
    pub file: ClientFile,
    pub text: String,
    pub content: Value,
    pub entries: Vec<Entry>,
    /// The project, if git tracks the file. It then has a config of its own, which must work for a teammate too.
    pub shared: Option<PathBuf>,
}

impl Found {
    /// Without `client`, the file's place and content tell whose it is.
    pub fn read(places: &Places, path: &Path, client: Option<&'static Client>) -> Result<Self> {
        let (text, content) = parsed(path)?;
        let text = text.with_context(|| format!("there is no file {}", path.display()))?;
        let client = client.or(Client::of_file(path, &content));
        let client = client.with_context(|| format!("cannot tell whose file {} is. Give --client", path.display()))?;
        let file = ClientFile { client, path: path.into() };
        let project = file.project(&places.home);
        let shared = project.filter(|_| is_tracked(path)).map(Path::to_owned);
        let entries = file.entries(&content, if shared.is_some() { Some(Path::new(".")) } else { project });
        Ok(Self { file, text, content, entries, shared })
    }

    /// Each one that is there for the user and in the working directory.
    pub fn all(places: &Places) -> Result<Vec<Result<Self>>> {
        let files = ClientFile::find(&places.home, &std::env::current_dir()?);
        Ok(files.into_iter().map(|file| Self::read(places, &file.path, Some(file.client))).collect())
    }

    pub fn unguarded(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.is_guarded())
    }

    /// Claude Code starts a server from a project's file only once the user has agreed, and so must we.
    pub fn awaits_approval(&self, places: &Places, entry: &Entry) -> bool {
        let Some(project) = self.file.project(&places.home).filter(|_| self.file.client.name == "claude-code") else {
            return false;
        };
        let own = parsed(&places.home.join(".claude.json")).unwrap_or_default().1;
        let approved = own["projects"][&*project.to_string_lossy()]["enabledMcpjsonServers"].as_array();
        !approved.is_some_and(|names| names.iter().any(|name| name == entry.name()))
    }
}

/// The text, if there is such a file, and what it holds.
pub fn parsed(path: &Path) -> Result<(Option<String>, Value)> {
    let text = read_text(path)?;
    let content = Format::of(path).parse(text.as_deref().unwrap_or_default());
    Ok((text, content.map_err(|why| anyhow!("cannot read {}: {why}", path.display()))?))
}

fn is_tracked(path: &Path) -> bool {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "ls-files", "--error-unmatch", "--"])
        .arg(path)
        .current_dir(path.parent().unwrap_or(path));
    git.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}
