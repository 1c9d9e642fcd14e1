//! What the sandbox must know of a git repository: where its own folder is, what it tracks, and where its hooks lie.
//!
//! A server may have written any of the files that are read here.

use std::fs;
use std::path::{Path, PathBuf};

use ring::digest;
use toolweir_policy::protected::git_config;
use toolweir_store::resolve_path;

use crate::untrusted::read_untrusted;

pub const CONFIG_BYTES: u64 = 256 << 10;
const INDEX_BYTES: u64 = 256 << 20;

/// The folders that a linked worktree or a submodule at the real path `checkout` keeps its history in, outside itself.
///
/// That folder must point back, so that an unpacked archive cannot claim another repository's history.
pub fn folders_outside(checkout: &Path) -> Option<PathBuf> {
    let named = path_in(&checkout.join(".git"), "gitdir:")?;
    let own = fs::canonicalize(&named).ok().filter(|own| !own.starts_with(checkout))?;
    // These two lie inside what is granted, so the server could have made them links.
    if named.ancestors().take(2).any(|folder| folder.components().collect::<PathBuf>().is_symlink()) {
        return None;
    }
    let is_worktree = named_in(&own.join("gitdir"), "") == Some(checkout.join(".git"));
    let is_submodule = || {
        let config = text_of(&own.join("config"));
        git_config::worktree_in(&config).and_then(|path| fs::canonicalize(own.join(path)).ok()) == Some(checkout.into())
    };
    if is_worktree {
        named_in(&own.join("commondir"), "").filter(|common| own.parent() == Some(&common.join("worktrees")))
    } else {
        is_submodule().then_some(own)
    }
}

/// Whether the repository around `file` has exactly this content staged, so that its history shows it anyway.
///
/// A server can write the index, but cannot put the digest of a text there that it does not know. Only the first entry
/// of that name counts, so that an index holds one guess.
pub fn is_staged(file: &Path, content: &[u8]) -> bool {
    let Some((checkout, own)) = file.ancestors().find_map(|above| Some((above, own_folder(above)?))) else {
        return false;
    };
    let name = file.strip_prefix(checkout).unwrap_or(file).as_os_str().as_encoded_bytes();
    // An entry ends with the digest, the name's length in two bytes, and the name.
    let ending = [&(name.len() as u16).to_be_bytes(), name, b"\0"].concat();
    let index = read_untrusted(&own.join("index"), INDEX_BYTES).unwrap_or_default();
    let Some(end) = memchr::memmem::find(&index, &ending) else { return false };
    let blob = [format!("blob {}\0", content.len()).as_bytes(), content].concat();
    let algorithms = [&digest::SHA1_FOR_LEGACY_USE_ONLY, &digest::SHA256];
    algorithms.iter().any(|algorithm| index[..end].ends_with(digest::digest(algorithm, &blob).as_ref()))
}

/// The hooks and included settings that the repository at `checkout` keeps outside their usual place.
#[cfg(target_os = "linux")]
pub fn code_elsewhere(checkout: &Path) -> Vec<PathBuf> {
    let Some(common) = common_folder(checkout) else { return Vec::new() };
    let mut code = named_by_config(&common.join("config"), checkout, checkout);
    let folders = code.iter().cloned().chain([common.join("hooks")]);
    let hooks = folders.flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten().take(256));
    let linked: Vec<_> = hooks.map(|hook| hook.path()).filter(|hook| hook.is_symlink()).collect();
    code.extend(linked.iter().filter_map(|hook| resolve_path(hook).ok()));
    code
}

/// The same for the user's own git settings.
pub fn named_by_global_config(home: &Path) -> Vec<PathBuf> {
    let configs =
        [".gitconfig", ".config/git/config"].into_iter().filter_map(|name| fs::canonicalize(home.join(name)).ok());
    configs.flat_map(|config| named_by_config(&config, home, home)).collect()
}

fn named_by_config(config: &Path, checkout: &Path, home: &Path) -> Vec<PathBuf> {
    let text = text_of(config);
    let paths = git_config::paths_in(&text).filter_map(|(path, is_hooks)| {
        let base = if is_hooks { checkout } else { config.parent()? };
        resolve_path(&path.strip_prefix("~/").map_or_else(|| base.join(path), |rest| home.join(rest))).ok()
    });
    // Hooks are switched off by naming the null device.
    paths.filter(|path| !checkout.starts_with(path) && !path.starts_with("/dev")).collect()
}

/// The folder with a checkout's config and hooks, which all its worktrees share.
pub fn common_folder(checkout: &Path) -> Option<PathBuf> {
    let own = own_folder(checkout)?;
    named_in(&own.join("commondir"), "").or_else(|| own.canonicalize().ok())
}

/// The checkout whose config lies in `common`. For a bare repository, it is that folder itself.
pub fn checkout_of(common: &Path) -> PathBuf {
    let config = text_of(&common.join("config"));
    let named = git_config::worktree_in(&config).and_then(|path| fs::canonicalize(common.join(path)).ok());
    named.unwrap_or_else(|| common.parent().filter(|_| common.ends_with(".git")).unwrap_or(common).into())
}

fn own_folder(checkout: &Path) -> Option<PathBuf> {
    let usual = checkout.join(".git");
    if usual.is_dir() { Some(usual) } else { named_in(&usual, "gitdir:") }
}

/// Where one of git's pointer files leads.
fn named_in(pointer: &Path, start: &str) -> Option<PathBuf> {
    fs::canonicalize(path_in(pointer, start)?).ok()
}

/// The path that such a file holds after `start`.
fn path_in(pointer: &Path, start: &str) -> Option<PathBuf> {
    let text = text_of(pointer);
    let path = Some(text.strip_prefix(start)?.trim()).filter(|path| !path.is_empty())?;
    Some(pointer.parent()?.join(path))
}

fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&read_untrusted(file, CONFIG_BYTES).unwrap_or_default()).into()
}
