//! Works out the copy of the user's git settings that a sandbox gets, and the files that those settings need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use toolweir_paths::absolute;
use toolweir_wire::Digest;

use super::config::{self, ConfigEntry, UnreadableConfig};
use super::credentials::{self, Sensitivity};
use super::programs::{Author, HookPrograms};
use super::role::{SettingRole, holds_only_hooks};
use super::search::Repository;
use super::sources::GitSources;
use crate::untrusted::read_untrusted;

pub const MAIN_FILE: &str = "config";

const WITHHELD_COMMAND: &str = "echo Toolweir withheld this git command, since it holds a credential. >&2; false";
const SYSTEM_FILES: [&str; 2] = ["/etc/gitconfig", "/etc/gitattributes"];
const LONGEST_FILE: u64 = 16 << 20;
/// Git's own limit.
const DEEPEST_INCLUDE: usize = 10;

#[derive(Default)]
pub struct GitSnapshot {
    /// The copies, by name.
    pub files: BTreeMap<String, Vec<u8>>,
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// The user's configs, hooks and templates. Whoever changes one chooses what git runs and what a sandbox is shown.
    pub code: Vec<PathBuf>,
    /// A change to one of these outdates the snapshot.
    pub watched: Vec<PathBuf>,
    /// What the repositories add to the user's settings: their filters made required, and reasons for git to stop.
    pub for_repositories: Vec<ConfigEntry>,
    /// Where the user's settings have git look for hooks, relative to a repository's top. `None` is the usual place.
    hook_folders: BTreeSet<Option<String>>,
}

/// Why git must stop, since it could not do in the sandbox what it does outside.
enum GitObstacle {
    BrokenConfig,
    NoGit,
    LinkedElsewhere,
    /// The setting of this name needs a file that the server may not see.
    NotGranted(String),
}

impl GitObstacle {
    /// Git's error names the config file that it cannot parse, so that file's name is the message.
    fn file_name(&self) -> String {
        match self {
            Self::BrokenConfig => "your-git-config-has-an-error-which-git-config---list-shows".into(),
            Self::NoGit => "toolweir-needs-git-in-a-folder-such-as-usr-bin-to-read-your-git-settings".into(),
            Self::LinkedElsewhere => "a-file-in-your-git-settings-is-a-link-to-one-whose-name-is-not-for-git".into(),
            Self::NotGranted(setting) => {
                format!("this-repository-has-a-setting-that-needs-a-read-grant-in-toolweir-{setting}")
            }
        }
    }
}

impl GitSnapshot {
    /// Reads the user's settings and those of the known repositories. `folder` is where the copies will lie.
    pub fn take(sources: &GitSources, folder: &Path) -> Self {
        let snapshot = Self { watched: sources.configs.clone(), code: sources.configs.clone(), ..Self::default() };
        let mut builder = SnapshotBuilder::new(sources, folder, snapshot);
        let entries = builder.all_entries();
        let mut snapshot = builder.finish();
        snapshot.files.insert(MAIN_FILE.into(), config::to_text(&entries).into());
        let system = SYSTEM_FILES.into_iter().map(PathBuf::from).filter(|file| !snapshot.hidden.contains(file));
        snapshot.read_only.extend(system.filter(|file| file.exists() && !sources.grants.contains_target_of(file)));
        // A project that tracks the file, such as a repository of dotfiles, was granted with it.
        let is_in_project = |file: &Path| {
            sources.grants.0.iter().any(|grant| file.starts_with(grant) && !sources.home.starts_with(grant))
        };
        snapshot.hidden = snapshot.hidden.iter().filter_map(|file| file.canonicalize().ok()).collect();
        snapshot.hidden.retain(|file| !is_in_project(file));
        snapshot.code.retain(|path| !path.starts_with("/dev") && !sources.grants.has_one_in(path));
        for paths in [&mut snapshot.read_only, &mut snapshot.hidden, &mut snapshot.watched] {
            paths.sort();
            paths.dedup();
        }
        snapshot
    }

    /// Reads one repository's settings and hooks alone, to learn what it needs beyond the user's settings in `self`.
    pub fn needs_of(&self, repository: &Repository, sources: &GitSources, folder: &Path) -> Self {
        let start = Self { hook_folders: self.hook_folders.clone(), ..Self::default() };
        let mut builder = SnapshotBuilder::new(sources, folder, start);
        builder.add_repository(repository);
        let mut needs = builder.finish();
        // Every sandbox has the system's programs.
        needs.read_only.retain(|path| {
            !(path.starts_with("/usr") && path.canonicalize().is_ok_and(|real| real.starts_with("/usr")))
        });
        needs
    }
}

struct SnapshotBuilder<'a> {
    sources: &'a GitSources,
    folder: &'a Path,
    snapshot: GitSnapshot,
    programs: HookPrograms<'a>,
    filters: BTreeSet<String>,
    /// Those of the present repository that have been read.
    local_configs: BTreeSet<PathBuf>,
}

impl<'a> SnapshotBuilder<'a> {
    fn new(sources: &'a GitSources, folder: &'a Path, mut snapshot: GitSnapshot) -> Self {
        snapshot.hook_folders.insert(None);
        let programs = HookPrograms::new(&sources.home, &sources.search_path, &sources.grants);
        Self { sources, folder, snapshot, programs, filters: BTreeSet::new(), local_configs: BTreeSet::new() }
    }

    fn finish(self) -> GitSnapshot {
        let Self { mut snapshot, programs, sources, .. } = self;
        snapshot.read_only.extend(programs.paths);
        // A grant already shows these, and a rule of their own would make them read-only.
        snapshot
            .read_only
            .retain(|path| path.canonicalize().is_ok_and(|real| !sources.grants.contains(&real) || real != *path));
        snapshot.watched.extend(programs.scripts);
        snapshot
    }

    fn all_entries(&mut self) -> Vec<ConfigEntry> {
        let sources = self.sources;
        let mut entries = Vec::new();
        for (name, file) in [("excludesfile", "ignore"), ("attributesfile", "attributes")] {
            let default = ConfigEntry::new("core", None, name, sources.user_folder.join(file).display());
            entries.push(self.copy_file(default));
        }
        if sources.has_config() {
            entries.extend(self.copy_config(None, 0));
        }
        let template = env::var("GIT_TEMPLATE_DIR").map(|folder| ConfigEntry::new("init", None, "templatedir", folder));
        entries.extend(template.ok().and_then(|entry| self.copy_entry(entry, 0)));
        for repository in &sources.repositories {
            let (watched, scripts) = (self.snapshot.watched.len(), self.programs.scripts.len());
            self.add_repository(repository);
            // Other repositories' hooks may have used up the limit. Git would then be stopped here after every start.
            if self.programs.has_reached_limit() && sources.is_remembered(repository) {
                let needs = self.snapshot.needs_of(repository, sources, self.folder);
                self.snapshot.read_only.extend(needs.read_only);
            }
            // Checking every repository of a wide grant would slow each call. The others are checked when git opens
            // them.
            if !repository.is_around_grant {
                self.snapshot.watched.truncate(watched);
                self.programs.scripts.truncate(scripts);
            }
        }
        entries.extend(self.snapshot.for_repositories.iter().cloned());
        // A required filter needs both directions.
        let filters = || self.filters.iter().map(String::as_str);
        let defaults = filters()
            .flat_map(|name| ["clean", "smudge"].map(|way| ConfigEntry::new("filter", Some(name), way, "cat")));
        defaults.chain(entries).chain(filters().map(required)).collect()
    }

    fn copy_config(&mut self, file: Option<&Path>, depth: usize) -> Vec<ConfigEntry> {
        match config::list(self.sources.git.as_deref(), file) {
            Ok(entries) if depth <= DEEPEST_INCLUDE => {
                entries.into_iter().filter_map(|entry| self.copy_entry(entry, depth)).collect()
            }
            Ok(_) | Err(UnreadableConfig::Broken) => vec![self.stop_git(GitObstacle::BrokenConfig)],
            Err(UnreadableConfig::NoGit) => vec![self.stop_git(GitObstacle::NoGit)],
        }
    }

    /// The entry as the sandbox gets it, if it does.
    fn copy_entry(&mut self, mut entry: ConfigEntry, depth: usize) -> Option<ConfigEntry> {
        let role = SettingRole::of(&entry);
        self.snapshot.watched.extend(entry.file.clone());
        self.filters.extend(filter_in(&entry).map(Into::into));
        match credentials::of(&entry) {
            // These give a path. Leaving one out would change what git does.
            Sensitivity::HoldsCredential if !matches!(role, SettingRole::Command | SettingRole::Other) => {
                self.snapshot.hidden.extend(entry.file.clone());
            }
            Sensitivity::Plain => {}
            Sensitivity::SignsIn => return None,
            Sensitivity::NamesFile(file) => {
                self.snapshot.hidden.push(absolute(&file, &self.sources.home));
                return None;
            }
            Sensitivity::HoldsCredential => {
                self.snapshot.hidden.extend(entry.file.clone());
                return matches!(role, SettingRole::Command)
                    .then(|| ConfigEntry { value: Some(WITHHELD_COMMAND.into()), ..entry });
            }
        }
        let beside = entry.file.as_deref().and_then(Path::parent).unwrap_or(Path::new("/"));
        let (path, is_absolute) = (absolute(entry.text(), beside), entry.text().starts_with(['/', '~']));
        match role {
            SettingRole::Include => {
                entry.subsection = entry.subsection.as_ref().map(|condition| self.condition(condition, &entry));
                entry.value = Some(self.copy_include(&path, depth + 1));
            }
            SettingRole::File(_) if is_absolute => return Some(self.copy_file(entry)),
            SettingRole::Hooks | SettingRole::Template if is_absolute => {
                let is_hooks = matches!(role, SettingRole::Hooks);
                let hooks = if is_hooks { path.clone() } else { path.join("hooks") };
                if self.add_hooks(&hooks, Author::User).is_err() || self.sources.home.starts_with(&path) {
                    return Some(self.stop_git(GitObstacle::NotGranted(format!("{}.{}", entry.section, entry.name))));
                }
                entry.value = Some(path.display().to_string());
                self.snapshot.code.push(path.clone());
                self.snapshot.read_only.push(path);
            }
            SettingRole::Hooks => _ = self.snapshot.hook_folders.insert(entry.value.clone()),
            SettingRole::Command => self.programs.add_named_in(entry.text(), Author::User),
            SettingRole::Other if entry.key() == ("safe", "directory") && is_absolute => {
                entry.value = Some(path.display().to_string());
            }
            SettingRole::File(_) | SettingRole::Template | SettingRole::Other => {}
        }
        Some(entry)
    }

    /// An `includeIf` condition that means the same in another file and under another home.
    fn condition(&self, condition: &str, entry: &ConfigEntry) -> String {
        let rebased =
            condition.split_once(':').filter(|(kind, _)| kind.starts_with("gitdir")).and_then(|(kind, pattern)| {
                let (base, rest) = match pattern.split_once('/')? {
                    ("~", rest) => (self.sources.home.canonicalize().ok()?, rest),
                    (".", rest) => (entry.file.as_ref()?.canonicalize().ok()?.parent()?.into(), rest),
                    _ => return None,
                };
                Some(format!("{kind}:{}/{rest}", as_pattern(&base)))
            });
        // A condition on a remote's address may spell out its login.
        let anonymous = || {
            let (start, rest) = condition.split_once("://")?;
            let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
            Some(format!("{start}://*{}", &rest[login.len()..]))
        };
        rebased.or_else(anonymous).unwrap_or_else(|| condition.into())
    }

    fn copy_include(&mut self, file: &Path, depth: usize) -> String {
        let (name, path) = self.name_for(file);
        self.snapshot.code.push(file.into());
        // The empty copy ends a circle of includes here. Git then finds the circle itself.
        if file.exists() && !self.snapshot.files.contains_key(&name) {
            self.snapshot.files.insert(name.clone(), Vec::new());
            let text = config::to_text(&self.copy_config(Some(file), depth));
            self.snapshot.files.insert(name, text.into());
        }
        path
    }

    /// `entry` with a copy in the place of the file that it names.
    fn copy_file(&mut self, entry: ConfigEntry) -> ConfigEntry {
        let file = absolute(entry.text(), Path::new("/"));
        let (name, path) = self.name_for(&file);
        if let Some(real) = file.canonicalize().ok().filter(|real| real.is_file()) {
            // A server that is granted the user's dotfiles could put a link to a key there.
            if real.file_name() != file.file_name() && !SettingRole::of(&entry).suits(&real) {
                return self.stop_git(GitObstacle::LinkedElsewhere);
            }
            self.snapshot.files.extend(read_untrusted(&real, LONGEST_FILE).map(|bytes| (name, bytes)));
        }
        ConfigEntry { value: Some(path), ..entry }
    }

    /// The name and the path of a file's copy.
    fn name_for(&mut self, file: &Path) -> (String, String) {
        self.snapshot.watched.push(file.into());
        let name = Digest::of(&[file.as_os_str().as_encoded_bytes()]).short(12);
        let path = self.folder.join(&name).display().to_string();
        (name, path)
    }

    /// An entry that includes a config which git refuses.
    fn stop_git(&mut self, obstacle: GitObstacle) -> ConfigEntry {
        self.snapshot.files.insert(obstacle.file_name(), b"!\n".into());
        ConfigEntry::new("include", None, "path", self.folder.join(obstacle.file_name()).display())
    }

    fn add_hooks(&mut self, folder: &Path, author: Author) -> Result<(), GitObstacle> {
        self.snapshot.watched.push(folder.into());
        if self.programs.add_hooks(folder, author) { Ok(()) } else { Err(GitObstacle::NotGranted("hooks".into())) }
    }

    /// Opens what a repository's own settings and hooks need. Where that is not safe, it has git stop in that
    /// repository.
    fn add_repository(&mut self, repository: &Repository) {
        let outcome =
            if repository.is_protected { self.open_needs(repository) } else { self.check_has_no_needs(repository) };
        if let Err(obstacle) = outcome {
            let (stop, common) = (self.stop_git(obstacle), as_pattern(&repository.common));
            let include =
                |end| ConfigEntry::new("includeIf", Some(&format!("gitdir:{common}{end}")), "path", stop.text());
            self.snapshot.for_repositories.extend([include(""), include("/worktrees/")]);
        }
    }

    fn open_needs(&mut self, repository: &Repository) -> Result<(), GitObstacle> {
        self.local_configs.clear();
        let common = &repository.common;
        let worktrees = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten().map(|own| own.path());
        let of_worktrees = worktrees.chain([common.clone()]).map(|own| own.join("config.worktree"));
        for file in [common.join("config")].into_iter().chain(of_worktrees.filter(|file| file.exists())) {
            self.add_local_config(&file, repository, 0)?;
        }
        for folder in self.snapshot.hook_folders.clone() {
            let folder = folder.map_or_else(|| common.join("hooks"), |folder| repository.top.join(folder));
            self.add_hooks(&folder, Author::Repository)?;
            // The folder itself may be a link to hooks that several repositories share.
            match folder.canonicalize() {
                Ok(real) if !real.is_dir() || !folder.is_symlink() || self.sources.grants.contains(&real) => {}
                Ok(real) if holds_only_hooks(&real) => self.snapshot.read_only.push(folder),
                Ok(_) => return Err(GitObstacle::NotGranted("hooks".into())),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// For a repository whose settings a server may have written.
    fn check_has_no_needs(&mut self, repository: &Repository) -> Result<(), GitObstacle> {
        let as_if_protected = Repository { is_protected: true, ..repository.clone() };
        let needs = self.snapshot.needs_of(&as_if_protected, self.sources, self.folder);
        self.snapshot.watched.extend(needs.watched);
        self.snapshot.files.extend(needs.files);
        let filters = needs.for_repositories.iter().filter(|entry| entry.section == "filter");
        self.filters.extend(filters.filter_map(|entry| entry.subsection.clone()));
        self.snapshot.for_repositories.extend(needs.for_repositories);
        if needs.read_only.is_empty() { Ok(()) } else { Err(GitObstacle::NotGranted("hooks-or-config".into())) }
    }

    fn add_local_config(&mut self, file: &Path, repository: &Repository, depth: usize) -> Result<(), GitObstacle> {
        /// Most configs have none of these, and need not be given to git.
        const RELEVANT: [&str; 8] = ["include", "file ", "file\t", "file=", "hook", "template", "filter", "driver"];
        self.snapshot.watched.push(file.into());
        let text = String::from_utf8_lossy(&read_untrusted(file, LONGEST_FILE).unwrap_or_default()).to_lowercase();
        let is_relevant = depth > 0 || RELEVANT.iter().any(|word| text.contains(word));
        if depth > DEEPEST_INCLUDE || !is_relevant || !self.local_configs.insert(file.into()) {
            return Ok(());
        }
        let is_private = depth > 0 && !self.sources.grants.contains(file);
        let entries = match config::list(self.sources.git.as_deref(), Some(file)) {
            Ok(entries) => entries,
            // Git in the sandbox refuses it too.
            Err(UnreadableConfig::Broken) => Vec::new(),
            Err(UnreadableConfig::NoGit) => return Err(GitObstacle::NoGit),
        };
        // Git accepts a file that holds only a token, as a name without a section.
        let is_blank = text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with(['#', ';', '[']));
        if is_private && entries.is_empty() && !is_blank {
            return Err(GitObstacle::NotGranted("include.path".into()));
        }
        for entry in entries {
            if is_private && matches!(credentials::of(&entry), Sensitivity::HoldsCredential) {
                return Err(GitObstacle::NotGranted("include.path".into()));
            }
            if let Some(name) = filter_in(&entry) {
                self.filters.insert(name.into());
                self.snapshot.for_repositories.push(required(name));
            }
            let role = SettingRole::of(&entry);
            let base = match role {
                SettingRole::Include => file.parent().unwrap_or(file),
                SettingRole::File(_) | SettingRole::Hooks => &repository.top,
                SettingRole::Command => {
                    self.programs.add_named_in(entry.text(), Author::Repository);
                    continue;
                }
                SettingRole::Template | SettingRole::Other => continue,
            };
            let path = absolute(entry.text(), base);
            let Some(real) = fs::canonicalize(&path).ok().filter(|real| real.is_file() || real.is_dir()) else {
                continue;
            };
            // A repository may be a stranger's, so its settings open only what is plainly meant for git.
            let is_needed = !real.starts_with(&repository.top) && !self.sources.grants.contains(&real);
            if is_needed && !role.suits(&real) {
                return Err(GitObstacle::NotGranted(format!("{}.{}", entry.section, entry.name)));
            }
            match role {
                SettingRole::Include => self.add_local_config(&real, repository, depth + 1)?,
                // Husky's own folder of stubs lies inside the folder of the user's hooks.
                SettingRole::Hooks if real.ends_with("_") => {
                    self.add_hooks(real.parent().unwrap_or(&real), Author::Repository)?
                }
                SettingRole::Hooks => self.add_hooks(&real, Author::Repository)?,
                _ => self.snapshot.watched.push(real),
            }
            self.snapshot.read_only.extend(is_needed.then_some(path));
        }
        Ok(())
    }
}

/// The name of the filter that `entry` gives a command for.
fn filter_in(entry: &ConfigEntry) -> Option<&str> {
    entry
        .subsection
        .as_deref()
        .filter(|_| entry.section == "filter" && matches!(SettingRole::of(entry), SettingRole::Command))
}

/// Git goes on unfiltered when a filter that is not required fails.
fn required(filter: &str) -> ConfigEntry {
    ConfigEntry::new("filter", Some(filter), "required", true)
}

/// A pattern that matches only this path.
fn as_pattern(path: &Path) -> String {
    let escape = |character: char| "*?[\\".contains(character).then_some('\\').into_iter().chain([character]);
    path.to_string_lossy().chars().flat_map(escape).collect()
}
