//! Reads a client's config file, and works out which project and which of Toolweir's configs it belongs to.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use toolweir_clients::{ClientApp, ClientFile, FileFormat, Obstacle, PROJECT_CONFIG, ServerEntry};
use toolweir_packages as packages;
use toolweir_policy::config::ServerConfig;
use toolweir_sandbox::find_program;
use toolweir_store::{Places, StoreError, read_text};

use super::project;

/// One client's file as it was read, with its entries for servers.
pub struct ClientConfig {
    pub file: ClientFile,
    pub text: String,
    pub content: Value,
    pub entries: Vec<ServerEntry>,
    project: Option<PathBuf>,
    /// The project, if git tracks the file. It then has a config of its own, which must work for a teammate too.
    pub shared: Option<PathBuf>,
}

impl ClientConfig {
    /// Reads the file at `path`. Without `client`, its place and content tell whose it is.
    pub fn read(places: &Places, path: &Path, client: Option<&'static ClientApp>) -> Result<Self> {
        let (text, content) = read_and_parse(path)?;
        let text = text.with_context(|| format!("there is no file {}", path.display()))?;
        let client = client.or(ClientApp::of_file(path, &content));
        let client = client
            .with_context(|| format!("cannot tell whose file {} is. Name its client with --client", path.display()))?;
        Ok(Self::new(places, ClientFile { client, path: path.into() }, text, content))
    }

    /// Reads `text` as if it were the file at `path`.
    pub fn of_text(places: &Places, path: &Path, client: &'static ClientApp, text: String) -> Result<Self> {
        let content = FileFormat::of(path).parse(&text)?;
        Ok(Self::new(places, ClientFile { client, path: path.into() }, text, content))
    }

    fn new(places: &Places, file: ClientFile, text: String, content: Value) -> Self {
        let project = file.project(&places.home).map(Path::to_owned);
        let shared = project.clone().filter(|_| is_tracked(&file.path));
        let mut found = Self { file, text, content, entries: Vec::new(), project, shared };
        found.entries = found.entries_in(&found.content);
        found
    }

    /// Reads every client's file that the user or this project has.
    pub fn all(places: &Places) -> Result<Vec<Result<Self>>> {
        let files = ClientFile::find(&places.home, &project::folders(&places.home)?);
        Ok(files.into_iter().map(|file| Self::read(places, &file.path, Some(file.client))).collect())
    }

    /// The entries that this file would have with another content.
    pub fn entries_in(&self, content: &Value) -> Vec<ServerEntry> {
        let project = if self.shared.is_some() { Some(Path::new(".")) } else { self.project.as_deref() };
        let mut entries = self.file.entries(content, project);
        for entry in entries.iter_mut().filter(|entry| entry.obstacle.is_none()) {
            // Review would refuse these, and the client would be left without the server.
            let invalid =
                entry.settings.problem(entry.name()).map(|problem| Obstacle::InvalidSettings(problem.to_string()));
            entry.obstacle =
                invalid.or_else(|| Some(Obstacle::Unpinnable(packages::request(&entry.settings).err()?.to_string())));
        }
        entries
    }

    /// The entries that `init` would point at Toolweir.
    pub fn to_guard(&self) -> impl Iterator<Item = &ServerEntry> {
        self.entries.iter().filter(|entry| !entry.is_guarded() && entry.obstacle.is_none())
    }

    /// The entries that cannot be guarded, and why.
    pub fn left_alone(&self) -> impl Iterator<Item = (&ServerEntry, String)> {
        let unguarded = self.entries.iter().filter(|entry| !entry.is_guarded());
        unguarded.filter_map(|entry| Some((entry, entry.obstacle.as_ref()?.to_string())))
    }

    /// The entries that start Toolweir.
    pub fn gateways(&self) -> impl Iterator<Item = &ServerEntry> {
        self.entries.iter().filter(|entry| entry.is_guarded())
    }

    /// The config into which this file's servers go.
    pub fn config(&self, places: &Places) -> Result<Places> {
        let Some(project) = &self.shared else { return Ok(places.clone()) };
        Ok(Places::find(Some(project.join(PROJECT_CONFIG)))?)
    }

    /// The name of the server behind a guarded entry, and the config that has it.
    pub fn served_by<'a>(&self, places: &Places, entry: &'a ServerEntry) -> Result<(&'a str, Places)> {
        let Some(target) = entry.target() else { return Ok((entry.name(), self.config(places)?)) };
        let Some(config) = target.config else { return Ok((target.server, places.clone())) };
        Ok((target.server, Places::find(Some(self.project.clone().unwrap_or_default().join(config)))?))
    }

    /// Says so if a guarded entry names a Toolweir that is not there.
    pub fn missing_program(&self, entry: &ServerEntry) -> Option<String> {
        let command =
            entry.settings.command.as_deref().filter(|command| entry.is_guarded() && !command.contains('$'))?;
        let folder = self.project.as_deref().unwrap_or(Path::new("."));
        find_program(command, &std::env::var("PATH").unwrap_or_default(), folder).err()?;
        Some(format!(
            "{} cannot start, since `{command}` is not found. Install Toolweir there, or on your PATH.",
            entry.name()
        ))
    }

    /// Whether the user has yet to trust this entry in the client. Claude Code starts a server from a project's file only
    /// once the user has agreed, so `init` must not start it either.
    pub fn awaits_approval(&self, places: &Places, entry: &ServerEntry) -> bool {
        let Some((project, file)) = self.project.as_ref().zip(self.file.approvals(&places.home)) else { return false };
        let own = read_and_parse(&file).unwrap_or_default().1;
        let approved = own["projects"][&*project.to_string_lossy()]["enabledMcpjsonServers"].as_array();
        !approved.is_some_and(|names| names.iter().any(|name| name == entry.name()))
    }
}

/// A server's settings as a config has them. `None` if there is no such config or server.
pub fn configured_settings(places: &Places, server: &str) -> Result<Option<ServerConfig>> {
    match places.read_config() {
        Err(StoreError::NoConfig(_)) => Ok(None),
        config => Ok(config?.servers.get(server).map(|settings| settings.get_ref().clone())),
    }
}

/// Returns the file's text, if there is such a file, and its parsed content.
pub fn read_and_parse(path: &Path) -> Result<(Option<String>, Value)> {
    let text = read_text(path)?;
    let content = FileFormat::of(path).parse(text.as_deref().unwrap_or_default());
    Ok((text, content.map_err(|why| anyhow!("cannot read {}: {why}", path.display()))?))
}

/// Whether git tracks the file.
pub fn is_tracked(path: &Path) -> bool {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "ls-files", "--error-unmatch", "--"])
        .arg(path)
        .current_dir(path.parent().unwrap_or(path));
    git.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}
