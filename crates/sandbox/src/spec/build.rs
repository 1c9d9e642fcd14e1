//! Works a view out from a server's grants and runtime.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use toolweir_policy::protected::{ProtectedPlace, Protection};
use toolweir_store::{Places, program, resolve_path};

use super::system::{SYSTEM, SYSTEM_UNCONTAINED};
use super::{Access, FileView, Mediation, Origin, Rule, is_within, mounts};
use crate::backend::Mode;
use crate::error::LaunchError;
use crate::git::repository;

/// What databases and lock libraries add to a file's name, for the files that they keep beside it.
const COMPANIONS: [&str; 8] = ["-wal", "-shm", "-journal", "-lock", ".wal", ".lock", ".tmp", ".new"];

/// Even reading one of these needs its companions.
const DATABASE_ENDINGS: [&str; 5] = ["db", "db3", "sqlite", "sqlite3", "duckdb"];

/// Absolute paths, as the user or the runtime names them.
#[derive(Debug, Clone, Default)]
pub struct PathGrants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Read-only, and may lie inside Toolweir's state.
    pub runtime: Vec<PathBuf>,
    pub listed: Vec<PathBuf>,
    /// Parts of the runtime that must also be found under the server's `~`.
    pub linked: Vec<PathBuf>,
    /// Writable, and may lie inside Toolweir's state.
    pub private: Vec<PathBuf>,
    /// Credentials that the user's settings name. Only a grant of such a file's own name shows it.
    pub hidden: Vec<PathBuf>,
    /// What the user's settings have their own programs run or obey.
    pub code: Vec<PathBuf>,
    /// The server could connect to any socket that it sees, so it is shown no folder beyond its grants.
    pub reaches_visible_sockets: bool,
}

impl PathGrants {
    /// The grants that are of a file or folder as it is now. The others are of a name.
    pub fn held(&self) -> impl Iterator<Item = &PathBuf> {
        let read = self.read.iter().filter(|path| !is_data_file(path, Access::Read));
        read.chain(self.write.iter().filter(|path| !is_data_file(path, Access::Write)))
    }

    /// Each grant, followed by the companions that it covers.
    pub fn with_companions(&self) -> impl Iterator<Item = PathBuf> {
        let named = [(&self.read, Access::Read), (&self.write, Access::Write)];
        let named = named.into_iter().flat_map(|(paths, access)| paths.iter().map(move |path| (path, access)));
        named.flat_map(|(path, access)| {
            let endings = COMPANIONS.iter().filter(move |_| is_data_file(path, access));
            std::iter::once(&"").chain(endings).map(move |ending| with_ending(path, ending))
        })
    }
}

impl FileView {
    pub fn new(path_grants: &PathGrants, home: &Path, places: &Places, mode: Mode) -> Result<Self, LaunchError> {
        let mut builder = Builder { mode, rules: BTreeMap::new(), view: Self { home: home.into(), ..Self::default() } };
        let uncontained = SYSTEM_UNCONTAINED.iter().filter(|_| mode == Mode::Landlock);
        for path in
            SYSTEM.iter().chain(uncontained).map(Path::new).chain(path_grants.runtime.iter().map(PathBuf::as_path))
        {
            builder.allow(path, Access::Read, Origin::Runtime);
        }
        for path in path_grants.listed.iter().filter(|_| mode == Mode::Landlock) {
            builder.allow(path, Access::List, Origin::Runtime);
        }
        for path in &path_grants.private {
            builder.allow(path, Access::Write, Origin::Private);
        }
        for (paths, access) in [(&path_grants.read, Access::Read), (&path_grants.write, Access::Write)] {
            paths.iter().for_each(|path| builder.grant(path, access, path_grants));
        }
        let Builder { rules, mut view, .. } = builder;
        view.rules = rules.into_iter().map(|(path, (access, origin))| Rule { path, access, origin }).collect();
        view.protect(places, path_grants)?;
        if mode == Mode::Landlock {
            view.mediation = view.mediation.max(Mediation::Attributes);
        } else if mode == Mode::Namespaces {
            mounts::plan(&mut view, &places.home);
        }
        Ok(view)
    }

    fn protect(&mut self, places: &Places, path_grants: &PathGrants) -> Result<(), LaunchError> {
        let home = resolve_path(&places.home)?;
        let mut fixed = ProtectedPlace::fixed(&home, |name| std::env::var_os(name));
        fixed.extend(
            path_grants.hidden.iter().map(|path| ProtectedPlace { path: path.clone(), kind: Protection::Credential }),
        );
        let own = [&places.config, &places.lock, &places.state];
        fixed.extend(
            own.map(|path| ProtectedPlace {
                path: resolve_path(path).unwrap_or(path.clone()),
                kind: Protection::Closed,
            }),
        );
        // Most servers have no grant, and need not pay for looking through the home.
        if self.grants().next().is_none() {
            fixed.retain(|place| place.kind >= Protection::Credential && self.shows(place));
            if fixed.is_empty() {
                return Ok(());
            }
        } else {
            fixed.extend(own.map(|path| ProtectedPlace { path: path.clone(), kind: Protection::Closed }));
            let code = program::installed_path().into_iter().chain(repository::named_by_global_config(&home));
            fixed.extend(
                code.chain(path_grants.code.iter().cloned())
                    .map(|path| ProtectedPlace { path, kind: Protection::Code }),
            );
        }
        self.protected = with_real_paths(fixed);
        self.mediation = self.mediation.max(Mediation::Files);
        for place in self.protected.iter().filter(|place| place.kind == Protection::Closed) {
            if let Some(grant) = self.grants().find(|grant| place.holds(&grant.path)) {
                return Err(LaunchError::Exposes { grant: grant.path.clone(), exposed: place.path.clone() });
            }
        }
        Ok(())
    }

    /// Whether a rule for a folder above `place` would let the server read it.
    pub fn shows(&self, place: &ProtectedPlace) -> bool {
        self.rule_for(&place.path, Access::Read).is_some_and(|rule| rule.path != place.path)
    }
}

/// Adds where each place's folder leads and where the place itself leads, if a symbolic link is on the way.
pub fn with_real_paths(mut places: Vec<ProtectedPlace>) -> Vec<ProtectedPlace> {
    let (mut folders, mut added) = (BTreeMap::new(), Vec::new());
    for ProtectedPlace { path, kind } in &places {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { continue };
        let Some(folder) = folders.entry(folder).or_insert_with(|| resolve_path(folder).ok()) else { continue };
        let entry = folder.join(name);
        let target = entry.is_symlink().then(|| resolve_path(&entry).ok()).flatten();
        // A history is switched off by linking it to the null device.
        let paths = target.filter(|target| !target.starts_with("/dev")).into_iter().chain([entry]);
        added.extend(paths.filter(|real| real != path).map(|path| ProtectedPlace { path, kind: *kind }));
    }
    for place in added {
        if !places.contains(&place) {
            places.push(place);
        }
    }
    places
}

struct Builder {
    mode: Mode,
    rules: BTreeMap<PathBuf, (Access, Origin)>,
    view: FileView,
}

impl Builder {
    /// A path that does not exist is passed over.
    fn allow(&mut self, path: &Path, access: Access, origin: Origin) {
        let Ok(real) = fs::canonicalize(path) else { return };
        if real != path {
            self.note_links(path, 0);
        }
        self.insert(real, access, origin);
    }

    fn insert(&mut self, real: PathBuf, access: Access, origin: Origin) {
        if self.mode != Mode::Namespaces || !(real.starts_with("/proc") || real.starts_with("/dev")) {
            let known = self.rules.entry(real).or_insert((access, origin));
            *known = (access, origin).max(*known);
        }
    }

    /// A data file, and a place that the server is still to make, are granted by name in their real folder.
    fn grant(&mut self, path: &Path, access: Access, path_grants: &PathGrants) {
        let Ok(real) = resolve_path(path) else { return };
        self.note_links(path, 0);
        self.view.granted.push(real.clone());
        if !is_data_file(&real, access) {
            return self.allow(&real, access, Origin::Grant);
        }
        self.view.granted.extend(COMPANIONS.map(|ending| with_ending(&real, ending)));
        let folder = real.ancestors().skip(1).find(|above| above.is_dir()).unwrap_or(Path::new("/")).to_owned();
        // Mounting one of these two would cover the sandbox's own settings for looking up names.
        let can_show = !path_grants.reaches_visible_sockets && !is_within(Path::new("/etc"), &folder);
        if self.mode == Mode::Namespaces && can_show {
            self.insert(folder, Access::Lookup, Origin::Grant);
        } else if self.mode == Mode::Namespaces && access == Access::Write && has_data_ending(&real) {
            // Only a file that exists can be mounted alone.
            let _ = fs::File::create_new(&real);
        }
        for ending in std::iter::once("").chain(COMPANIONS) {
            self.insert(with_ending(&real, ending), access, Origin::Grant);
        }
        self.view.data_files.extend((access == Access::Write).then_some(real));
        self.view.mediation = Mediation::Folders;
    }

    fn note_links(&mut self, path: &Path, depth: usize) {
        let mut real = PathBuf::new();
        for part in path.components() {
            let next =
                if part == Component::ParentDir { real.parent().unwrap_or(&real).into() } else { real.join(part) };
            if let Some(target) = fs::read_link(&next).ok().filter(|_| depth < 16) {
                self.note_links(&real.join(&target), depth + 1);
                self.view.links.insert(next.clone(), target);
            }
            real = fs::canonicalize(&next).unwrap_or(next);
        }
    }
}

/// A place that does not exist yet may become one.
fn is_data_file(path: &Path, access: Access) -> bool {
    let path = &resolve_path(path).unwrap_or(path.into());
    let is_database = || has_data_ending(path) || COMPANIONS.iter().any(|ending| with_ending(path, ending).exists());
    path.metadata().map_or(true, |file| file.is_file()) && (access == Access::Write || is_database())
}

fn has_data_ending(path: &Path) -> bool {
    path.extension().is_some_and(|ending| DATABASE_ENDINGS.iter().any(|known| ending == *known))
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}
