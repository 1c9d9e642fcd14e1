//! Finds the local file that a server means by a path.

use std::cell::LazyCell;
use std::env;
use std::path::{Path, PathBuf};

use toolweir_paths::{GrantedPaths, expand, granted_paths};
use toolweir_policy::config::container::Container;
use toolweir_policy::protected::{ProtectedPlace, Protection};
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::tidied;

/// How a server's paths lead to this machine's files.
pub enum ServerFiles {
    /// The server runs here. A relative path may start at any of these folders.
    Local {
        folders: Vec<PathBuf>,
        is_confined: bool,
    },
    /// Each folder in the container, with the local one that is mounted there.
    Container {
        mounts: Vec<[PathBuf; 2]>,
    },
    Remote,
}

/// A file or folder that exists on this machine.
#[derive(PartialEq, Eq)]
pub struct LocatedFile {
    pub local: PathBuf,
    /// Its path for the server, which a question shows.
    pub named: PathBuf,
}

impl ServerFiles {
    pub fn of(server: &Server) -> Self {
        Self::with_roots(server, None)
    }

    /// `roots` are the client's folders. Where those are not known, the working directory stands for them.
    pub fn with_roots(server: &Server, roots: Option<Vec<PathBuf>>) -> Self {
        if server.settings.url.is_some() {
            return Self::Remote;
        }
        if let Some(container) = Container::read(&server.settings) {
            let mounts = container.mounts.iter().filter_map(|mount| {
                let [inside, local] = [&mount.target, &mount.source].map(|path| expand(path).ok().map(PathBuf::from));
                // Any other source is the name of a volume, which only the container engine can open.
                Some([inside?, local.filter(|local| local.is_absolute() || local.starts_with("."))?])
            });
            return Self::Container { mounts: mounts.collect() };
        }
        let roots = roots.unwrap_or_else(|| Vec::from_iter(env::current_dir()));
        let folders = granted_paths(&server.settings, &roots).unwrap_or_default();
        Self::Local { folders, is_confined: !server.settings.sandbox.danger_unconfined }
    }

    /// Returns everything that the server could mean by `path`.
    pub fn locate(&self, path: &Path) -> Vec<LocatedFile> {
        let path = path.to_str().and_then(|text| text.strip_prefix("file://")).map_or(path, Path::new);
        // Many servers drop `x/..` and a final slash before they look at the disk.
        let readings = |path: PathBuf| [tidied(&path), path];
        let here = |path: PathBuf| LocatedFile { named: path.clone(), local: path };
        let mut files: Vec<_> = match self {
            Self::Local { .. } if path.is_absolute() => readings(path.into()).map(here).into(),
            Self::Local { folders, .. } => {
                folders.iter().flat_map(|base| readings(base.join(path))).map(here).collect()
            }
            Self::Container { mounts } => {
                let in_mount = |[inside, local]: &[PathBuf; 2]| {
                    let named = tidied(&inside.join(path));
                    Some(LocatedFile { local: tidied(&local.join(named.strip_prefix(inside).ok()?)), named })
                };
                mounts.iter().filter_map(in_mount).collect()
            }
            Self::Remote => Vec::new(),
        };
        files.dedup();
        files.retain(|file| file.local.exists());
        files
    }

    /// The real paths under which the server can open the user's files.
    pub fn grants(&self) -> GrantedPaths {
        match self {
            Self::Local { is_confined: false, .. } => GrantedPaths(vec!["/".into()]),
            _ => GrantedPaths(self.folders().iter().filter_map(|folder| folder.canonicalize().ok()).collect()),
        }
    }

    /// Returns a test of whether the server can read a file: it lies in a grant, and no protected place may hide it.
    pub fn shown_files(&self) -> impl Fn(&Path) -> bool {
        let (grants, is_confined) = (self.grants(), matches!(self, Self::Local { is_confined: true, .. }));
        let real_places = |places: Vec<ProtectedPlace>| {
            let hiding = places.into_iter().filter(|place| place.kind >= Protection::Settings);
            Vec::from_iter(hiding.map(|it| ProtectedPlace { path: it.path.canonicalize().unwrap_or(it.path), ..it }))
        };
        let fixed = LazyCell::new(move || {
            real_places(ProtectedPlace::fixed(&env::home_dir().unwrap_or_default(), |name| env::var_os(name)))
        });
        move |path| {
            let Some(real) = path.canonicalize().ok().filter(|real| grants.contains(real)) else { return false };
            let by_name = real_places([path, &real].into_iter().flat_map(ProtectedPlace::around).collect());
            let is_open = |place: &ProtectedPlace| place.kind != Protection::Closed && grants.has_one_in(&place.path);
            !is_confined || fixed.iter().chain(&by_name).filter(|place| place.holds(&real)).all(is_open)
        }
    }

    /// The local folders that the server may be able to write to.
    pub fn folders(&self) -> Vec<PathBuf> {
        match self {
            Self::Local { folders, .. } => folders.clone(),
            Self::Container { mounts } => mounts.iter().map(|[_, local]| local.clone()).collect(),
            Self::Remote => Vec::new(),
        }
    }
}
