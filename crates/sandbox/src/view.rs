//! Works out what a server sees of the file system, for whichever mode will enforce it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolweir_policy::protected::{
    CREDENTIALS, HOME_CODE, NEVER, PROJECT_CLIENT_CONFIGS, PROJECT_CODE, SYSTEM_CREDENTIALS,
};
use toolweir_store::{Places, resolve_path};

use crate::watch::read_foreign;
use crate::{LaunchError, Mode};

pub const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// What any program needs. Whatever is missing on this system is passed over.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/home/linuxbrew/.linuxbrew",
    "/opt/homebrew/Cellar",
    "/opt/homebrew/opt",
    "/opt/homebrew/bin",
    "/opt/homebrew/lib",
    "/etc/ld.so.cache",
    "/etc/alternatives",
    "/etc/localtime",
    "/etc/timezone",
    "/etc/os-release",
    "/etc/mime.types",
    "/etc/services",
    "/etc/protocols",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/openssl.cnf",
    "/etc/pki/ca-trust",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
];

/// Without namespaces these are the real ones, and programs fail if they cannot read them.
const SYSTEM_UNCONTAINED: &[&str] = &[
    "/etc/passwd",
    "/etc/group",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/version",
    "/proc/sys/vm/overcommit_memory",
    "/sys/devices/system/cpu",
];

/// Bounds the search for projects inside a grant.
const PROJECT_DEPTH: usize = 3;
const FOLDERS_SEARCHED: usize = 400;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct View {
    /// Real paths, each after its ancestors. The deepest rule over a path decides.
    pub rules: Vec<Rule>,
    /// The symbolic links on the way to those paths, with their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub home: PathBuf,
    /// Places that run code outside the sandbox and could not be masked.
    #[serde(skip)]
    pub unmasked: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub path: PathBuf,
    pub access: Access,
    /// The server's own scratch space or home.
    pub is_private: bool,
}

impl Rule {
    /// A socket can be reached only if it is granted by its own name, or is the server's own.
    pub fn opens_sockets(&self) -> bool {
        self.access >= Access::Read
            && (self.is_private || self.path.metadata().is_ok_and(|file| file.file_type().is_socket()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    /// The names in a folder, for Landlock only.
    List,
    Read,
    Write,
}

/// Absolute paths, as the user or the runtime names them.
#[derive(Debug, Clone, Default)]
pub struct Wishes {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Read-only, and may lie inside Toolweir's state.
    pub runtime: Vec<PathBuf>,
    pub listed: Vec<PathBuf>,
    /// Writable, and may lie inside Toolweir's state.
    pub private: Vec<PathBuf>,
    /// Credentials that the user's settings name. Only a grant of such a file's own name shows it.
    pub hidden: Vec<PathBuf>,
}

impl View {
    pub fn new(wishes: &Wishes, home: &Path, places: &Places, mode: Mode) -> Result<Self, LaunchError> {
        let mut builder =
            Builder { mode, access: BTreeMap::new(), view: Self { home: home.into(), ..Self::default() } };
        let uncontained = SYSTEM_UNCONTAINED.iter().filter(|_| mode == Mode::Landlock);
        for path in SYSTEM.iter().chain(uncontained).map(Path::new).chain(wishes.runtime.iter().map(PathBuf::as_path)) {
            builder.allow(path, Access::Read);
        }
        wishes
            .listed
            .iter()
            .filter(|_| mode == Mode::Landlock)
            .for_each(|path| drop(builder.allow(path, Access::List)));
        let private: Vec<_> = wishes.private.iter().filter_map(|path| builder.allow(path, Access::Write)).collect();
        let read: Vec<_> = wishes.read.iter().filter_map(|path| builder.allow(path, Access::Read)).collect();
        let write: Vec<_> = wishes.write.iter().filter_map(|path| builder.allow(path, Access::Write)).collect();
        // Reading a part of what may be written takes nothing away.
        read.iter()
            .filter(|path| write.iter().any(|grant| path.starts_with(grant) && *path != grant))
            .for_each(|path| _ = builder.access.remove(path));
        builder.protect(&read, &write, places)?;
        let mut hidden = wishes.hidden.iter().filter(|path| !read.contains(path) && !write.contains(path));
        hidden.try_for_each(|path| builder.hide(path))?;
        let Builder { access, mut view, .. } = builder;
        view.rules = access
            .into_iter()
            .map(|(path, access)| Rule { is_private: private.contains(&path), path, access })
            .collect();
        Ok(view)
    }

    /// Whether another rule makes the folder around this one's path visible.
    pub fn is_nested(&self, rule: &Rule) -> bool {
        self.rules
            .iter()
            .any(|outer| outer.access >= Access::Read && outer.path != rule.path && rule.path.starts_with(&outer.path))
    }
}

struct Builder {
    mode: Mode,
    access: BTreeMap<PathBuf, Access>,
    view: View,
}

impl Builder {
    /// Returns the real path, if there is one.
    fn allow(&mut self, path: &Path, access: Access) -> Option<PathBuf> {
        let real = fs::canonicalize(path).ok()?;
        if self.mode == Mode::Namespaces && (real.starts_with("/proc") || real.starts_with("/dev")) {
            return None;
        }
        if real != path {
            self.note_links(path, 0);
        }
        if access != Access::Read
            || self.governing(&real).is_none_or(|(_, outer)| outer != Access::Read)
            || !SYSTEM.iter().any(|system| real.starts_with(system))
        {
            self.access.entry(real.clone()).and_modify(|known| *known = access.max(*known)).or_insert(access);
        }
        Some(real)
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

    /// The deepest rule at or above `path`.
    fn governing(&self, path: &Path) -> Option<(PathBuf, Access)> {
        path.ancestors().find_map(|above| {
            self.access.get(above).filter(|access| **access != Access::List).map(|access| (above.into(), *access))
        })
    }

    fn protect(&mut self, read: &[PathBuf], write: &[PathBuf], places: &Places) -> Result<(), LaunchError> {
        let real = |path: &Path| resolve_path(path).unwrap_or_else(|_| path.into());
        let grants = || read.iter().chain(write);
        let home = real(&places.home);
        // Most servers have no grant near the home, and need not pay for looking through it.
        let in_home = |names: &'static [&str]| {
            let is_near = |name: &&&str| {
                grants().any(|grant| grant.starts_with(&home) || home.starts_with(grant))
                    || (self.access.keys()).any(|path| home.join(name).starts_with(path))
            };
            names
                .iter()
                .filter(is_near)
                .map(|name| home.join(name))
                .flat_map(|path| [real(&path), path])
                .collect::<Vec<_>>()
        };
        let (never, credentials, home_code) = (in_home(NEVER), in_home(CREDENTIALS), in_home(HOME_CODE));

        let own = [&places.config, &places.lock, &places.state].map(|path| real(path));
        for path in own.iter().chain(&never) {
            if let Some(grant) = grants().find(|grant| grant.starts_with(path)) {
                return Err(LaunchError::Exposes {
                    grant: grant.clone(),
                    exposed: path.clone(),
                    remedy: "No grant reaches Toolweir's own files or a client's config",
                });
            }
        }
        for file in own[..2].iter().chain([&places.config]) {
            // The lock is replaced at each review, which no mask on the file itself would survive.
            let folder = real(file.parent().unwrap_or(file));
            if write.contains(&folder) {
                return Err(LaunchError::Exposes {
                    grant: folder,
                    exposed: file.clone(),
                    remedy: "Move the config and the lock into a folder of their own",
                });
            }
            self.hide(&if self.access.contains_key(&folder) { real(file) } else { folder })?;
        }
        let agent = std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from).filter(|path| path.is_absolute());
        let system = SYSTEM_CREDENTIALS
            .iter()
            .map(PathBuf::from)
            .chain(agent)
            .filter(|_| grants().next().is_some())
            .map(|path| real(&path));
        for path in system
            .chain(credentials)
            .filter(|path| !grants().any(|grant| grant == path))
            .chain(never)
            .chain([own[2].clone()])
        {
            self.hide(&path)?;
        }

        let projects: Vec<_> = grants().flat_map(|grant| projects_in(grant)).collect();
        for (project, name) in
            projects.iter().flat_map(|project| PROJECT_CLIENT_CONFIGS.iter().map(move |name| (project, name)))
        {
            let path = project.join(name);
            let is_tracked = || {
                read_foreign(&project.join(".git/index"), 64 << 20)
                    .is_some_and(|index| memchr::memmem::find(&index, format!("{name}\0").as_bytes()).is_some())
            };
            let can_hide = self.mode != Mode::Landlock || !write.iter().any(|grant| path.starts_with(grant));
            if path.is_file() && !path.is_symlink() && can_hide && !is_tracked() {
                self.hide(&path)?
            } else {
                self.freeze(path)
            }
        }
        let project_code = projects.iter().flat_map(|project| PROJECT_CODE.iter().map(|name| project.join(name)));
        // Toolweir's own program runs outside the sandbox too.
        project_code
            .chain(home_code)
            .chain(toolweir_store::program::installed_path())
            .filter(|path| !write.contains(path))
            .for_each(|path| self.freeze(path));
        Ok(())
    }

    fn hide(&mut self, path: &Path) -> Result<(), LaunchError> {
        let Some((grant, access @ (Access::Read | Access::Write))) = self.governing(path) else { return Ok(()) };
        let exists = fs::symlink_metadata(path).is_ok_and(|file| !file.is_symlink());
        if access == Access::Write && !exists && self.mode != Mode::Seatbelt {
            self.view.unmasked.push(path.into());
        }
        match self.mode {
            Mode::Landlock if exists && access == Access::Write => {
                let remedy = "Grant the folders inside it that the server needs, or enable full mode as `toolweir doctor` describes";
                return Err(LaunchError::Exposes { grant, exposed: path.into(), remedy });
            }
            Mode::Landlock if exists => self.split(&grant, path),
            Mode::Landlock => {}
            _ if path.is_symlink() => {}
            _ => self.mask(&grant, path, Access::Hidden),
        }
        Ok(())
    }

    fn freeze(&mut self, path: PathBuf) {
        let Some((grant, Access::Write)) = self.governing(&path) else { return };
        let can_mask = self.mode == Mode::Seatbelt
            || (self.mode == Mode::Namespaces && fs::canonicalize(&path).is_ok_and(|real| real == path));
        if can_mask { self.mask(&grant, &path, Access::Read) } else { self.view.unmasked.push(path) }
    }

    fn mask(&mut self, grant: &Path, path: &Path, access: Access) {
        // A mount point cannot be renamed. Without these, the server could move the folder aside and make its own.
        if self.access.get(grant) == Some(&Access::Write) && path.exists() {
            path.ancestors()
                .skip(1)
                .take_while(|above| above.starts_with(grant))
                .for_each(|above| _ = self.access.insert(above.into(), Access::Write));
        }
        self.access.insert(path.into(), access);
    }

    /// Landlock cannot take a part out of a grant, so it gets everything beside the way to that part.
    fn split(&mut self, grant: &Path, hidden: &Path) {
        for folder in hidden.ancestors().skip(1).take_while(|above| above.starts_with(grant)) {
            self.access.insert(folder.into(), Access::List);
            let entries = fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
            entries
                .map(|entry| entry.path())
                .filter(|path| !hidden.starts_with(path))
                .for_each(|path| _ = self.access.entry(path).or_insert(Access::Read));
        }
        self.access.insert(hidden.into(), Access::Hidden);
    }
}

/// The grant itself, and the repositories near its top.
fn projects_in(grant: &Path) -> Vec<PathBuf> {
    let is_plain_folder = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        entry.file_type().is_ok_and(|kind| kind.is_dir())
            && !name.as_encoded_bytes().starts_with(b".")
            && !["node_modules", "target", "proc", "sys", "usr"].iter().any(|dull| name == *dull)
    };
    let (mut projects, mut level, mut room) =
        (Vec::from_iter(grant.is_dir().then(|| grant.to_owned())), vec![grant.to_owned()], FOLDERS_SEARCHED);
    for _ in 0..PROJECT_DEPTH {
        let entries =
            level.iter().flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten().take(FOLDERS_SEARCHED));
        level = entries.filter(is_plain_folder).map(|entry| entry.path()).take(room).collect();
        room -= level.len();
        projects.extend(level.iter().filter(|folder| folder.join(".git").exists()).cloned());
    }
    projects
}
