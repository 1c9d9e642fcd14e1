//! Works out the copy of the user's git settings that a sandbox gets, and the files that those settings need.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toolweir_wire::Digest;

use super::config::{self, Entry, Unreadable};
use super::credentials::{self, Sensitivity};
use super::programs::{Author, Programs};
use super::search::Repository;
use crate::program::invocation::{absolute, find_program};
use crate::program::tools::{is_tools_folder, leads_through};
use crate::untrusted::read_untrusted;

pub const MAIN_FILE: &str = "config";

/// Git's error names the file that it cannot parse, so these names are messages.
const BROKEN: &str = "your-git-config-has-an-error-which-git-config---list-shows";
const NOT_GRANTED: &str = "this-repository-has-a-setting-that-needs-a-read-grant-in-toolweir";

const LINKED_ELSEWHERE: &str = "a-file-in-your-git-settings-is-a-link-to-one-whose-name-is-not-for-git";

const WITHHELD_COMMAND: &str = "echo Toolweir withheld this git command, since it holds a credential. >&2; false";
const SYSTEM_FILES: [&str; 2] = ["/etc/gitconfig", "/etc/gitattributes"];
const LONGEST_FILE: u64 = 16 << 20;
/// Git's own limit.
const DEEPEST_INCLUDE: usize = 10;

/// Where the settings come from.
pub struct Sources {
    git: PathBuf,
    home: PathBuf,
    search_path: String,
    /// The files that git reads if they exist.
    configs: Vec<PathBuf>,
    /// Holds the default `ignore` and `attributes`.
    user_folder: PathBuf,
    grants: Vec<PathBuf>,
    repositories: Vec<Repository>,
}

impl Sources {
    pub fn find<'a>(grants: impl IntoIterator<Item = &'a PathBuf>, home: &Path, search_path: &str) -> Option<Self> {
        let grants: Vec<_> = grants.into_iter().filter_map(|grant| grant.canonicalize().ok()).collect();
        grants.iter().find(|grant| grant.is_dir())?;
        // This git runs outside the sandbox, and the `PATH` may hold a folder of any server's project, such as `.venv/bin`.
        let own_path = env::var("PATH").unwrap_or_default();
        // A profile, as Nix makes them, is a link to a tools folder.
        let folders = env::split_paths(&own_path)
            .filter_map(|folder| if is_tools_folder(&folder) { Some(folder) } else { folder.canonicalize().ok() })
            .filter(|folder| is_tools_folder(folder) && !leads_through(folder, &grants))
            .filter_map(|folder| folder.into_os_string().into_string().ok().filter(|folder| !folder.contains(':')));
        let own_path = folders.chain(["/usr/bin".into()]).collect::<Vec<_>>().join(":");
        let git = find_program("git", &own_path, Path::new("/")).ok()?;
        let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let user_folder = variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git");
        let mut configs = vec!["/etc/gitconfig".into(), home.join(".gitconfig"), user_folder.join("config")];
        configs.extend(git.ancestors().nth(2).map(|prefix| prefix.join("etc/gitconfig")).filter(|file| file.exists()));
        configs.extend(["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].into_iter().filter_map(variable));
        let mut repositories: Vec<_> = grants.iter().flat_map(|grant| Repository::near(grant)).collect();
        repositories.dedup();
        let has_any = !repositories.is_empty() || user_folder.exists() || configs.iter().any(|file| file.exists());
        let (home, search_path) = (home.into(), search_path.into());
        has_any.then_some(Self { git, home, search_path, configs, user_folder, grants, repositories })
    }

    pub fn has_repository(&self) -> bool {
        !self.repositories.is_empty()
    }

    fn is_granted(&self, path: &Path) -> bool {
        self.grants.iter().any(|grant| path.starts_with(grant))
    }
}

#[derive(Default)]
pub struct Snapshot {
    /// The copies, by name.
    pub files: BTreeMap<String, Vec<u8>>,
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// The user's configs, hooks and templates. Whoever changes one chooses what git runs and what a sandbox is shown.
    pub code: Vec<PathBuf>,
    /// A change to one of these outdates the snapshot.
    pub watched: Vec<PathBuf>,
}

impl Snapshot {
    /// `folder` is where the copies will lie.
    pub fn take(sources: &Sources, folder: &Path) -> Self {
        let mut builder = Builder {
            snapshot: Self { watched: sources.configs.clone(), code: sources.configs.clone(), ..Self::default() },
            programs: Programs::new(&sources.home, &sources.search_path, &sources.grants),
            filters: BTreeSet::new(),
            local_configs: BTreeSet::new(),
            hook_folders: BTreeSet::from([None]),
            sources,
            folder,
        };
        let entries = builder.all_entries();
        let Builder { mut snapshot, programs, .. } = builder;
        snapshot.files.insert(MAIN_FILE.into(), config::to_text(&entries).into());
        let system = SYSTEM_FILES.into_iter().map(PathBuf::from).filter(|file| !snapshot.hidden.contains(file));
        snapshot.read_only.extend(programs.paths.into_iter().chain(system));
        // A grant already shows these, and a rule of their own would make them read-only.
        snapshot
            .read_only
            .retain(|path| path.canonicalize().is_ok_and(|real| !sources.is_granted(&real) || real != *path));
        snapshot.watched.extend(programs.scripts);
        // A project that tracks the file, such as a repository of dotfiles, was granted with it.
        let is_in_project = |file: &Path| {
            sources.grants.iter().any(|grant| file.starts_with(grant) && !sources.home.starts_with(grant))
        };
        snapshot.hidden = snapshot.hidden.iter().filter_map(|file| file.canonicalize().ok()).collect();
        snapshot.hidden.retain(|file| !is_in_project(file));
        snapshot
            .code
            .retain(|path| !path.starts_with("/dev") && !sources.grants.iter().any(|grant| grant.starts_with(path)));
        for paths in [&mut snapshot.read_only, &mut snapshot.hidden, &mut snapshot.watched] {
            paths.sort();
            paths.dedup();
        }
        snapshot
    }
}

/// What a setting's value is to git.
enum Role {
    Include,
    /// A file that git reads. A repository may name one only if its name has one of these words.
    File(&'static [&'static str]),
    Hooks,
    Template,
    Command,
    Other,
}

impl Role {
    fn of(entry: &Entry) -> Self {
        match entry.key() {
            ("include" | "includeif", "path") => Self::Include,
            ("core", "excludesfile") => Self::File(&["ignore", "exclude"]),
            ("core", "attributesfile") => Self::File(&["attributes"]),
            ("commit", "template") => Self::File(&["message", "template"]),
            ("mailmap", "file") => Self::File(&["mailmap"]),
            ("blame", "ignorerevsfile") => Self::File(&["revs"]),
            ("diff", "orderfile") => Self::File(&["order"]),
            ("gpg", "allowedsignersfile" | "revocationfile") => Self::File(&["signers", "revo"]),
            ("core", "hookspath") => Self::Hooks,
            ("init", "templatedir") => Self::Template,
            ("filter", "clean" | "smudge" | "process")
            | ("diff", "textconv" | "command" | "external")
            | ("merge", "driver")
            | ("hook", "command") => Self::Command,
            _ => Self::Other,
        }
    }

    /// Whether the name of what is at a real path shows that it is meant for this role.
    fn suits(&self, real: &Path) -> bool {
        let lower = |name: Option<&OsStr>| name.unwrap_or_default().to_string_lossy().to_lowercase();
        let (name, folder) = (lower(real.file_name()), lower(real.parent().and_then(Path::file_name)));
        match self {
            Self::Include => real.is_file() && ["git", ".inc"].iter().any(|word| name.contains(word)),
            Self::Hooks => name.contains("hook") && holds_only_hooks(real),
            // The word alone would also fit `orders.csv` or `messages.db`.
            Self::File(words) => {
                let is_setting =
                    name.starts_with('.') || name.contains("git") || folder.ends_with("git") || !name.contains('.');
                real.is_file() && is_setting && words.iter().any(|word| name.contains(word))
            }
            Self::Template | Self::Command | Self::Other => false,
        }
    }
}

struct Builder<'a> {
    sources: &'a Sources,
    folder: &'a Path,
    snapshot: Snapshot,
    programs: Programs<'a>,
    filters: BTreeSet<String>,
    /// Those of the present repository that have been read.
    local_configs: BTreeSet<PathBuf>,
    /// Where a repository's hooks may be, relative to its top. `None` is the usual place.
    hook_folders: BTreeSet<Option<String>>,
}

impl Builder<'_> {
    fn all_entries(&mut self) -> Vec<Entry> {
        let sources = self.sources;
        let mut entries = Vec::new();
        for (name, file) in [("excludesfile", "ignore"), ("attributesfile", "attributes")] {
            let default = Entry::new("core", None, name, sources.user_folder.join(file).display());
            entries.push(self.copy_file(default));
        }
        if sources.configs.iter().any(|file| file.exists()) || env::var_os("GIT_CONFIG_COUNT").is_some() {
            entries.extend(self.copy_config(None, 0));
        }
        let template = env::var("GIT_TEMPLATE_DIR").map(|folder| Entry::new("init", None, "templatedir", folder));
        entries.extend(template.ok().and_then(|entry| self.copy_entry(entry, 0)));
        for repository in &sources.repositories {
            entries.extend(self.add_repository(repository));
        }
        // Git goes on unfiltered when a filter that is not required fails. A required one needs both directions.
        let filters = || self.filters.iter().map(|name| Some(name.as_str()));
        let defaults = filters().flat_map(|name| ["clean", "smudge"].map(|way| Entry::new("filter", name, way, "cat")));
        defaults.chain(entries).chain(filters().map(|name| Entry::new("filter", name, "required", true))).collect()
    }

    fn copy_config(&mut self, file: Option<&Path>, depth: usize) -> Vec<Entry> {
        match config::list(&self.sources.git, file) {
            Ok(entries) if depth <= DEEPEST_INCLUDE => {
                entries.into_iter().filter_map(|entry| self.copy_entry(entry, depth)).collect()
            }
            _ => vec![Entry::new("include", None, "path", self.failure(BROKEN))],
        }
    }

    /// The entry as the sandbox gets it, if it does.
    fn copy_entry(&mut self, mut entry: Entry, depth: usize) -> Option<Entry> {
        let role = Role::of(&entry);
        self.snapshot.watched.extend(entry.file.clone());
        self.note_filter(&entry);
        match credentials::of(&entry) {
            // These give a path. Leaving one out would change what git does.
            Sensitivity::HoldsCredential if !matches!(role, Role::Command | Role::Other) => {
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
                return matches!(role, Role::Command).then(|| Entry { value: Some(WITHHELD_COMMAND.into()), ..entry });
            }
        }
        let beside = entry.file.as_deref().and_then(Path::parent).unwrap_or(Path::new("/"));
        let (path, is_absolute) = (absolute(entry.text(), beside), entry.text().starts_with(['/', '~']));
        match role {
            Role::Include => {
                entry.subsection = entry.subsection.as_ref().map(|condition| self.condition(condition, &entry));
                entry.value = Some(self.copy_include(&path, depth + 1));
            }
            Role::File(_) if is_absolute => return Some(self.copy_file(entry)),
            Role::Hooks | Role::Template if is_absolute => {
                let is_hooks = matches!(role, Role::Hooks);
                self.add_hooks(&if is_hooks { path.clone() } else { path.join("hooks") }, Author::User);
                if self.sources.home.starts_with(&path) {
                    return Some(Entry::new("include", None, "path", self.failure(NOT_GRANTED)));
                }
                entry.value = Some(path.display().to_string());
                self.snapshot.code.push(path.clone());
                self.snapshot.read_only.push(path);
            }
            Role::Hooks => _ = self.hook_folders.insert(entry.value.clone()),
            Role::Command => self.programs.add_named_in(entry.text(), Author::User),
            Role::Other if entry.key() == ("safe", "directory") && is_absolute => {
                entry.value = Some(path.display().to_string());
            }
            Role::File(_) | Role::Template | Role::Other => {}
        }
        Some(entry)
    }

    /// An `includeIf` condition that means the same in another file and under another home.
    fn condition(&self, condition: &str, entry: &Entry) -> String {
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
    fn copy_file(&mut self, entry: Entry) -> Entry {
        let file = absolute(entry.text(), Path::new("/"));
        let (name, path) = self.name_for(&file);
        if let Some(real) = file.canonicalize().ok().filter(|real| real.is_file()) {
            // A server that is granted the user's dotfiles could put a link to a key there.
            if real.file_name() != file.file_name() && !Role::of(&entry).suits(&real) {
                return Entry::new("include", None, "path", self.failure(LINKED_ELSEWHERE));
            }
            self.snapshot.files.extend(read_untrusted(&real, LONGEST_FILE).map(|bytes| (name, bytes)));
        }
        Entry { value: Some(path), ..entry }
    }

    /// The name and the path of a file's copy.
    fn name_for(&mut self, file: &Path) -> (String, String) {
        self.snapshot.watched.push(file.into());
        let name = Digest::of(&[file.as_os_str().as_encoded_bytes()]).short(12);
        let path = self.folder.join(&name).display().to_string();
        (name, path)
    }

    /// The path of a config that git refuses.
    fn failure(&mut self, name: &str) -> String {
        self.snapshot.files.insert(name.into(), b"!\n".into());
        self.folder.join(name).display().to_string()
    }

    fn note_filter(&mut self, entry: &Entry) {
        if entry.section == "filter" && matches!(Role::of(entry), Role::Command) {
            self.filters.extend(entry.subsection.clone());
        }
    }

    fn add_hooks(&mut self, folder: &Path, author: Author) {
        self.snapshot.watched.push(folder.into());
        self.programs.add_hooks(folder, author);
    }

    /// Opens what a repository's own settings and hooks need. Where that is not safe, the entries make git fail there.
    fn add_repository(&mut self, repository: &Repository) -> Vec<Entry> {
        let (watched, scripts) = (self.snapshot.watched.len(), self.programs.scripts.len());
        self.local_configs.clear();
        let mut outcome = self.add_local_config(&repository.common.join("config"), repository, 0);
        for folder in self.hook_folders.clone() {
            let folder = folder.map_or_else(|| repository.common.join("hooks"), |folder| repository.top.join(folder));
            self.add_hooks(&folder, Author::Repository);
            // The folder itself may be a link to hooks that several repositories share.
            match folder.canonicalize() {
                Ok(real) if !real.is_dir() || !folder.is_symlink() || self.sources.is_granted(&real) => {}
                Ok(real) if holds_only_hooks(&real) => self.snapshot.read_only.push(folder),
                Ok(_) => outcome = Err("hooks".into()),
                Err(_) => {}
            }
        }
        // Checking every repository of a wide grant would slow each call.
        if !repository.is_around_grant {
            self.snapshot.watched.truncate(watched);
            self.programs.scripts.truncate(scripts);
        }
        let Err(name) = outcome else { return Vec::new() };
        let (failure, common) = (self.failure(&format!("{NOT_GRANTED}-{name}")), as_pattern(&repository.common));
        let include = |end| Entry::new("includeIf", Some(&format!("gitdir:{common}{end}")), "path", &failure);
        vec![include(""), include("/worktrees/")]
    }

    /// The error is the name of a setting whose file the server may not see.
    fn add_local_config(&mut self, file: &Path, repository: &Repository, depth: usize) -> Result<(), String> {
        const RELEVANT: [&str; 7] = ["include", "file ", "file=", "hook", "template", "filter", "driver"];
        self.snapshot.watched.push(file.into());
        let text = String::from_utf8_lossy(&read_untrusted(file, LONGEST_FILE).unwrap_or_default()).to_lowercase();
        let is_relevant = depth > 0 || RELEVANT.iter().any(|word| text.contains(word));
        if depth > DEEPEST_INCLUDE || !is_relevant || !self.local_configs.insert(file.into()) {
            return Ok(());
        }
        let is_private = depth > 0 && !self.sources.is_granted(file);
        let entries = config::list(&self.sources.git, Some(file)).unwrap_or_else(|Unreadable| Vec::new());
        // Git accepts a file that holds only a token, as a name without a section.
        let is_blank = text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with(['#', ';', '[']));
        if is_private && entries.is_empty() && !is_blank {
            return Err("include.path".into());
        }
        for entry in entries {
            if is_private && matches!(credentials::of(&entry), Sensitivity::HoldsCredential) {
                return Err("include.path".into());
            }
            self.note_filter(&entry);
            let role = Role::of(&entry);
            let base = match role {
                Role::Include => file.parent().unwrap_or(file),
                Role::File(_) | Role::Hooks => &repository.top,
                Role::Command => {
                    self.programs.add_named_in(entry.text(), Author::Repository);
                    continue;
                }
                Role::Template | Role::Other => continue,
            };
            let path = absolute(entry.text(), base);
            let Some(real) = fs::canonicalize(&path).ok().filter(|real| real.is_file() || real.is_dir()) else {
                continue;
            };
            // A repository may be a stranger's, so its settings open only what is plainly meant for git.
            let is_needed = !real.starts_with(&repository.top) && !self.sources.is_granted(&real);
            if is_needed && !role.suits(&real) {
                return Err(format!("{}.{}", entry.section, entry.name));
            }
            match role {
                Role::Include => self.add_local_config(&real, repository, depth + 1)?,
                // Husky's own folder of stubs lies inside the folder of the user's hooks.
                Role::Hooks if real.ends_with("_") => {
                    self.add_hooks(real.parent().unwrap_or(&real), Author::Repository)
                }
                Role::Hooks => self.add_hooks(&real, Author::Repository),
                _ => self.snapshot.watched.push(real),
            }
            self.snapshot.read_only.extend(is_needed.then_some(path));
        }
        Ok(())
    }
}

/// Tells a folder of git hooks from a project that has "hook" in its name.
fn holds_only_hooks(folder: &Path) -> bool {
    const STARTS: [&str; 9] =
        ["pre-", "post-", "prepare-", "commit-", "applypatch-", "update", "reference-", "push-", "README"];
    let is_hook = |name: &str| name.ends_with(".sample") || STARTS.iter().any(|start| name.starts_with(start));
    fs::read_dir(folder)
        .is_ok_and(|entries| entries.flatten().all(|entry| is_hook(&entry.file_name().to_string_lossy())))
}

/// A pattern that matches only this path.
fn as_pattern(path: &Path) -> String {
    let escape = |character: char| "*?[\\".contains(character).then_some('\\').into_iter().chain([character]);
    path.to_string_lossy().chars().flat_map(escape).collect()
}
