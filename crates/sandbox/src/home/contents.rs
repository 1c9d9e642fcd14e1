//! Readies a private home for a start: links to the grants under `~`, and no code that a runtime would load.
//!
//! The server can write there, perhaps at this very moment, so no step follows a symbolic link.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use toolweir_store::{random_hex, resolve_path};
use walkdir::WalkDir;

use crate::git::SettingsCopy;
use crate::spec::{FileAccess, SandboxPaths};

const GIT_CONFIG: &str = ".gitconfig";

/// What Node and the shells run from a home without being asked to. Python's is switched off by a variable.
const LOADED: [&str; 10] = [
    ".node_modules",
    ".node_libraries",
    ".profile",
    ".bash_profile",
    ".bash_login",
    ".bashrc",
    ".zshenv",
    ".zprofile",
    ".zshrc",
    ".zlogin",
];

/// Something in a private home that was given another name, and that the user should hear of.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SetAside {
    pub from: PathBuf,
    pub to: PathBuf,
    /// The grant that needed its name. Without one, it was code.
    pub grant: Option<PathBuf>,
}

/// What a home needs for a start.
pub struct HomePlan {
    /// The server's `HOME`: the private home, or the user's own if a grant covers that.
    pub home: PathBuf,
    /// The names in the private home that stand for real places.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The settings that are copied there, unless a grant gives it the user's own.
    git_config: Option<PathBuf>,
}

impl HomePlan {
    /// Makes the links in the `private` home. This can rename the server's data, so it waits until the grants are accepted.
    pub fn carry_out(&self, private: &Path) -> io::Result<Vec<SetAside>> {
        if self.home != private {
            return Ok(Vec::new());
        }
        let mut links = self.links.clone();
        if let Some(config) = &self.git_config {
            // git's libraries do not read its variables. Several starts share this home, so a link could suit only one
            // of them: the file is a copy, and the supervisor opens each start's own in its place.
            put_file(private, GIT_CONFIG, &std::fs::read(config)?)?;
            links.remove(Path::new(GIT_CONFIG));
        }
        make_links(private, &links)
    }
}

/// Chooses the `HOME` that the server gets, and the links from the private `home` to the grants under `~`.
///
/// `lasting_home` is the setting. A server for which it is on needs a home that it can write.
pub fn plan_home(
    home: &Path,
    real_home: &Path,
    paths: &SandboxPaths,
    git: Option<&SettingsCopy>,
    lasting_home: Option<bool>,
) -> HomePlan {
    let holds_home = |real: &Path| resolve_path(real_home).is_ok_and(|home| home.starts_with(real));
    let of_whole_home = paths.grants.iter().filter(|grant| holds_home(&grant.real)).map(|grant| grant.access).max();
    let is_readable = of_whole_home.is_some();
    if of_whole_home == Some(FileAccess::Write) || (is_readable && lasting_home != Some(true)) {
        return HomePlan { home: real_home.into(), links: BTreeMap::new(), git_config: None };
    }
    let in_real_home = is_readable.then(|| std::fs::read_dir(real_home)).into_iter().flatten().flatten().flatten();
    let in_real_home = in_real_home.filter(|entry| {
        !entry.file_name().as_encoded_bytes().starts_with(b".") && !home.join(entry.file_name()).exists()
    });
    let code = git.into_iter().flat_map(SettingsCopy::read_only).chain(paths.linked.iter().cloned());
    let mut links = links_to(
        paths.grants.iter().flat_map(|grant| grant.names()).chain(code).chain(in_real_home.map(|entry| entry.path())),
        real_home,
    );
    let git_config = git.filter(|_| !links.contains_key(Path::new(GIT_CONFIG))).map(SettingsCopy::config);
    links.extend(git_config.clone().map(|config| (GIT_CONFIG.into(), config)));
    HomePlan { home: home.into(), links, git_config }
}

/// For each of the `paths` that lies under `real_home`, its name there and the real place.
fn links_to(paths: impl Iterator<Item = PathBuf>, real_home: &Path) -> BTreeMap<PathBuf, PathBuf> {
    let homes = [real_home.into(), resolve_path(real_home).unwrap_or(real_home.into())];
    let link = |path: PathBuf| {
        let name = homes.iter().find_map(|home| path.strip_prefix(home).ok())?;
        let is_plain = name.file_name().is_some() && name.iter().all(|part| part != "..");
        Some((name.to_owned(), resolve_path(&path).ok().filter(|_| is_plain)?))
    };
    let mut links: BTreeMap<PathBuf, PathBuf> = paths.filter_map(link).collect();
    let names: Vec<_> = links.keys().cloned().collect();
    links.retain(|name, _| !names.iter().any(|outer| outer != name && name.starts_with(outer)));
    links
}

fn make_links(home: &Path, links: &BTreeMap<PathBuf, PathBuf>) -> io::Result<Vec<SetAside>> {
    let mut moved = Vec::new();
    for name in LOADED.map(Path::new).into_iter().filter(|name| !links.contains_key(*name)) {
        if home.join(name).symlink_metadata().is_ok() {
            moved.extend(free_name(home, name, None)?);
        }
    }
    for (name, target) in links {
        // An outer link of another start leads there too.
        if resolve_path(&home.join(name)).is_ok_and(|real| real == *target) {
            continue;
        }
        let obstacle =
            |path: &&Path| home.join(path).symlink_metadata().is_ok_and(|file| !file.is_dir() || *path == name);
        if let Some(obstacle) = name.ancestors().filter(obstacle).last() {
            moved.extend(free_name(home, obstacle, Some(target))?);
        }
        let (folder, last) = folder_of(home, name)?;
        fs::symlinkat(target, folder, last).or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })?;
    }
    Ok(moved)
}

/// Puts a file of Toolweir's own at the top of `home`.
fn put_file(home: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let (folder, draft) = (File::open(home)?, format!("{name}.{}", random_hex(8)));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(fs::openat(&folder, &draft, flags, Mode::RUSR | Mode::WUSR)?).write_all(content)?;
    Ok(fs::renameat(&folder, draft, &folder, name)?)
}

/// Removes what Toolweir has put at `name`, unless the server has put data there since.
pub fn unlink(home: &Path, name: &Path) {
    if let Ok((folder, last)) = folder_of(home, name)
        && (name == GIT_CONFIG || fs::readlinkat(&folder, last, Vec::new()).is_ok())
    {
        let _ = fs::unlinkat(folder, last, AtFlags::empty());
    }
}

/// Whether there is a file at or below `path` that Toolweir has not put there.
pub fn holds_data(path: &Path) -> bool {
    let is_data = |entry: walkdir::DirEntry| entry.file_type().is_file() && entry.path() != path.join(GIT_CONFIG);
    WalkDir::new(path).into_iter().any(|entry| entry.map_or(true, is_data))
}

/// Frees a name in the home. Any data that it held is renamed, and never removed.
fn free_name(home: &Path, name: &Path, grant: Option<&PathBuf>) -> io::Result<Option<SetAside>> {
    let (from, (folder, last)) = (home.join(name), folder_of(home, name)?);
    if from.is_symlink() {
        return Ok(fs::unlinkat(folder, last, AtFlags::empty()).map(|()| None)?);
    }
    let holds_data = holds_data(&from);
    let to = from.with_added_extension(format!("set-aside-{}", random_hex(3)));
    fs::renameat(&folder, last, &folder, to.file_name().unwrap_or_default())?;
    Ok(holds_data.then(|| SetAside { from, to, grant: grant.cloned() }))
}

/// The folder that holds `name`, which is made if need be, and the last part of `name`.
fn folder_of<'a>(home: &Path, name: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = fs::open(home, flags, Mode::empty())?;
    for part in name.parent().into_iter().flatten() {
        let _ = fs::mkdirat(&folder, part, Mode::RWXU);
        folder = fs::openat(&folder, part, flags, Mode::empty())?;
    }
    Ok((folder, name.file_name().ok_or(io::ErrorKind::InvalidInput)?))
}
