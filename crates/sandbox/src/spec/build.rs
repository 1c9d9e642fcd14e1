//! Works a file view out from a server's grants and runtime.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use toolweir_policy::protected::{ProtectedPlace, Protection};
use toolweir_store::{Places, program, resolve_path};

use super::guarantees::Guarantees;
use super::paths::{PathGrant, SandboxPaths, Symlink, follow_links, with_companions};
use super::{FileAccess, FileView, Mediation, PathRule, RuleOrigin, is_within, mounts, system};
use crate::error::LaunchError;
use crate::git::repository;

impl FileView {
    pub fn new(
        paths: &SandboxPaths,
        home: &Path,
        places: &Places,
        guarantees: Guarantees,
    ) -> Result<Self, LaunchError> {
        let has_own_root = guarantees.hides_other_files;
        let view = Self { home: home.into(), ..Self::default() };
        let mut builder = ViewBuilder { has_own_root, rules: BTreeMap::new(), view };
        for path in system::readable(has_own_root).chain(paths.runtime.iter().cloned()) {
            builder.allow(&path, FileAccess::Read, RuleOrigin::Runtime);
        }
        // Programs count their own threads and descriptors there. The supervisor keeps other processes' files closed.
        if guarantees.checks_each_file && !has_own_root {
            builder.allow(Path::new("/proc"), FileAccess::List, RuleOrigin::Runtime);
        }
        for path in paths.listed.iter().filter(|_| !has_own_root) {
            builder.allow(path, FileAccess::List, RuleOrigin::Runtime);
        }
        for path in &paths.private {
            builder.allow(path, FileAccess::Write, RuleOrigin::Private);
        }
        for grant in &paths.grants {
            builder.add_grant(grant);
        }
        let ViewBuilder { rules, mut view, .. } = builder;
        view.rules = rules.into_iter().map(|(path, (access, origin))| PathRule { path, access, origin }).collect();
        view.protect(places, paths)?;
        if has_own_root {
            mounts::plan(&mut view, &places.home);
        } else {
            // Landlock cannot tell the server's own processes and terminals from the user's.
            view.mediation = view.mediation.max(Mediation::Files);
        }
        Ok(view)
    }

    /// Lists the protected places that have a fixed path. Fails if a grant lies in one that no grant may open.
    fn protect(&mut self, places: &Places, paths: &SandboxPaths) -> Result<(), LaunchError> {
        let home = resolve_path(&places.home)?;
        let mut fixed = ProtectedPlace::fixed(&home, |name| std::env::var_os(name));
        fixed.extend(
            paths.hidden.iter().map(|path| ProtectedPlace { path: path.clone(), kind: Protection::Credential }),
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
                code.chain(paths.code.iter().cloned()).map(|path| ProtectedPlace { path, kind: Protection::Code }),
            );
        }
        self.protected = with_real_paths(fixed);
        self.mediation = self.mediation.max(Mediation::Files);
        for place in self.protected.iter().filter(|place| place.kind == Protection::Closed) {
            if let Some(grant) = self.grants().find(|grant| place.holds(&grant.path)) {
                return Err(LaunchError::GrantOfClosedPlace { grant: grant.path.clone(), closed: place.path.clone() });
            }
        }
        Ok(())
    }

    /// Whether a rule for a folder above `place` would let the server read it.
    pub fn shows(&self, place: &ProtectedPlace) -> bool {
        self.rule_for(&place.path, FileAccess::Read).is_some_and(|rule| rule.path != place.path)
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

struct ViewBuilder {
    has_own_root: bool,
    rules: BTreeMap<PathBuf, (FileAccess, RuleOrigin)>,
    view: FileView,
}

impl ViewBuilder {
    /// A path that does not exist is passed over.
    fn allow(&mut self, path: &Path, access: FileAccess, origin: RuleOrigin) {
        let Ok(real) = fs::canonicalize(path) else { return };
        if real != path
            && let Some((_, links)) = follow_links(path)
        {
            self.add_links(&links);
        }
        self.insert(real, access, origin);
    }

    fn insert(&mut self, real: PathBuf, access: FileAccess, origin: RuleOrigin) {
        if !self.has_own_root || !(real.starts_with("/proc") || real.starts_with("/dev")) {
            let known = self.rules.entry(real).or_insert((access, origin));
            *known = (access, origin).max(*known);
        }
    }

    /// A data file, and a place that the server is still to make, are granted by name in their real folder.
    fn add_grant(&mut self, grant: &PathGrant) {
        let (real, access) = (&grant.real, grant.access);
        self.add_links(&grant.links);
        if !grant.is_data_file() {
            self.view.granted.push(real.clone());
            if real.exists() {
                self.insert(real.clone(), access, RuleOrigin::Grant);
            }
            return;
        }
        let folder = real.ancestors().skip(1).find(|above| above.is_dir()).unwrap_or(Path::new("/")).to_owned();
        // Mounting `/` or `/etc` would cover the sandbox's own settings for looking up names.
        let can_show = !is_within(Path::new("/etc"), &folder);
        if self.has_own_root && can_show {
            self.insert(folder, FileAccess::Lookup, RuleOrigin::Grant);
        } else if self.has_own_root && access == FileAccess::Write && grant.has_database_ending() {
            // Only a file that exists can be mounted alone.
            let _ = fs::File::create_new(real);
        }
        for path in with_companions(real) {
            self.view.granted.push(path.clone());
            self.insert(path, access, RuleOrigin::Grant);
        }
        self.view.data_files.extend((access == FileAccess::Write).then(|| real.clone()));
        self.view.mediation = Mediation::Folders;
    }

    fn add_links(&mut self, links: &[Symlink]) {
        self.view.links.extend(links.iter().map(|link| (link.path.clone(), link.text.clone())));
    }
}
