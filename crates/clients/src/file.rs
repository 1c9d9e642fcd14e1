//! Finds the files in which clients list their servers, and reads their entries.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{AppId, ClientApp, ServerEntry};

/// A file in which a client lists servers.
#[derive(Debug, Clone)]
pub struct ClientFile {
    pub client: &'static ClientApp,
    pub path: PathBuf,
}

impl ClientFile {
    /// Finds the user's own files, and those in the `folders` of a project.
    pub fn find(home: &Path, folders: &[PathBuf]) -> Vec<Self> {
        let mut found: Vec<Self> = Vec::new();
        for client in ClientApp::ALL {
            let in_project =
                folders.iter().flat_map(|folder| client.project_files.iter().map(|file| folder.join(file)));
            for path in client.user_paths(home).chain(in_project) {
                // A link may lead to the same file, which must be changed only once.
                if path.is_file()
                    && found.iter().all(|known| known.path.canonicalize().ok() != path.canonicalize().ok())
                {
                    found.push(Self { client, path });
                }
            }
        }
        found
    }

    /// Finds the files in one folder of a project.
    pub fn in_folder(folder: &Path) -> impl Iterator<Item = Self> {
        let files = ClientApp::ALL.iter().flat_map(move |client| {
            client.project_files.iter().map(move |file| Self { client, path: folder.join(file) })
        });
        files.filter(|file| file.path.is_file())
    }

    /// The project that the file belongs to, or `None` for one of the user's own files.
    pub fn project(&self, home: &Path) -> Option<&Path> {
        let file = self.client.project_files.iter().find(|file| self.path.ends_with(file))?;
        let project = self.path.ancestors().nth(file.split('/').count());
        project.filter(|project| *project != home && !self.client.is_user_file(home, &self.path))
    }

    /// The user's file in which Claude Code notes what has been approved for each project.
    pub fn approvals(&self, home: &Path) -> Option<PathBuf> {
        self.client.user_paths(home).next().filter(|_| self.client.id == AppId::ClaudeCode)
    }

    /// The copies of this file that its client has made for itself.
    pub fn copies(&self, home: &Path) -> Vec<PathBuf> {
        let Some(folder) = self.path.parent().filter(|_| self.approvals(home).is_some()) else { return Vec::new() };
        let start = format!("{}.backup", self.path.file_name().unwrap_or_default().display());
        let folders = [folder.to_owned(), folder.join("backups"), folder.join(".claude/backups")];
        let files = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
        files.filter(|file| file.file_name().to_string_lossy().starts_with(&start)).map(|file| file.path()).collect()
    }

    /// Reads the servers in `content`, which is this file's. `project` is the folder that they belong to, if any.
    pub fn entries(&self, content: &Value, project: Option<&Path>) -> Vec<ServerEntry> {
        let map = self.client.servers_key;
        let mut maps = vec![(vec![map.to_owned()], &content[map], project)];
        for (project, settings) in
            content["projects"].as_object().into_iter().flatten().filter(|_| self.client.id == AppId::ClaudeCode)
        {
            maps.push((vec!["projects".into(), project.clone(), map.into()], &settings[map], Some(Path::new(project))));
        }
        let is_excluded = |name: &str| {
            content["mcp"]["excluded"].as_array().is_some_and(|names| names.iter().any(|excluded| excluded == name))
        };
        let mut entries = Vec::new();
        for (keys, servers, project) in maps {
            for (name, value) in servers.as_object().into_iter().flatten() {
                let keys = [&keys[..], std::slice::from_ref(name)].concat();
                let entry = ServerEntry::read(self.client, content, keys, value, project);
                entries.extend(entry.map(|entry| ServerEntry { is_off: entry.is_off || is_excluded(name), ..entry }));
            }
        }
        entries
    }
}
