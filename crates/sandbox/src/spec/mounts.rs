//! Works out the mounts that full mode builds its root from.

use std::collections::BTreeMap;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolweir_policy::protected::Protection;

use super::{FileAccess, FileView, PathRule, RuleOrigin};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum MountKind {
    /// The real file or folder.
    ReadOnly,
    Writable,
    /// A folder in memory that the server may write to.
    Scratch,
    /// A folder in memory that holds only the way to other mounts, and takes no write.
    Empty,
    /// Covers a folder of credentials or a socket, so that no name and no connection gets through.
    Mask,
}

/// Fills in the view's mounts, and adds the rules for the sandbox's own folders.
pub fn plan(view: &mut FileView, real_home: &Path) {
    let is_maskable =
        |path: &Path| path.symlink_metadata().is_ok_and(|file| file.is_dir() || file.file_type().is_socket());
    let hidden = view.protected.iter().filter(|place| place.kind >= Protection::Credential);
    let mut wanted: BTreeMap<_, _> = hidden.map(|place| (&place.path, MountKind::Mask)).collect();
    for rule in &view.rules {
        let holds_data_file = view.data_files.iter().any(|file| file.starts_with(&rule.path));
        if rule.access > FileAccess::Lookup || !wanted.contains_key(&rule.path) || holds_data_file {
            wanted.insert(
                &rule.path,
                if rule.access == FileAccess::Write || holds_data_file {
                    MountKind::Writable
                } else {
                    MountKind::ReadOnly
                },
            );
        }
    }
    let mut mounts = BTreeMap::new();
    for (path, mount) in wanted {
        let outer = governing(&mounts, path);
        let is_visible = matches!(outer, Some(MountKind::ReadOnly | MountKind::Writable));
        // A mount inside another would keep the user from replacing that file, and the server from moving files across.
        let is_needed = match mount {
            MountKind::Mask => is_visible && is_maskable(path),
            MountKind::Writable => outer != Some(MountKind::Writable) && path.exists(),
            _ => !is_visible && path.exists(),
        };
        if is_needed {
            mounts.insert(path.clone(), mount);
        }
    }

    let mut own = vec![("/", FileAccess::Read), ("/dev/shm", FileAccess::Write)];
    if governing(&mounts, Path::new("/tmp")).is_none() {
        // What leads to a real place must not be scratch space, or a write beside that place would succeed and be lost.
        let ways = mounts.keys().chain(view.links.keys()).map(PathBuf::as_path).chain([real_home]);
        for folder in ways.filter_map(first_below_tmp).collect::<Vec<_>>() {
            if !view.links.contains_key(&folder) {
                mounts.entry(folder).or_insert(MountKind::Empty);
            }
        }
        mounts.insert("/tmp".into(), MountKind::Scratch);
        own.push(("/tmp", FileAccess::Write));
    }
    view.mounts = mounts;
    view.rules.extend(own.into_iter().map(|(path, access)| PathRule {
        path: path.into(),
        access,
        origin: RuleOrigin::Sandbox,
    }));
}

impl FileView {
    /// Completes the view. Keeps a working directory that the server has no grant for from being scratch space.
    pub fn start_in(&mut self, cwd: &Path) {
        if governing(&self.mounts, cwd) == Some(MountKind::Scratch) {
            self.mounts.extend(first_below_tmp(cwd).map(|folder| (folder, MountKind::Empty)));
        }
        let empty = self.mounts.iter().filter(|(_, mount)| **mount == MountKind::Empty);
        self.rules.extend(empty.map(|(path, _)| PathRule {
            path: path.clone(),
            access: FileAccess::Read,
            origin: RuleOrigin::Sandbox,
        }));
        // Of two rules for one path, the later is the deeper.
        self.rules.sort_by(|one, other| (&one.path, one.origin).cmp(&(&other.path, other.origin)));
    }

    /// Whether the supervisor refuses each write to the folders in memory. They can then look as writable as the real
    /// ones do: a program that finds its working directory read-only may save in the temporary folder, and lose its
    /// files.
    #[cfg(target_os = "linux")]
    pub fn is_sealed_by_supervisor(&self) -> bool {
        let is_mounted = |grant: &PathRule| {
            grant.access < FileAccess::Write || governing(&self.mounts, &grant.path) == Some(MountKind::Writable)
        };
        self.mediation >= super::Mediation::Files && self.grants().all(is_mounted)
    }
}

fn governing(mounts: &BTreeMap<PathBuf, MountKind>, path: &Path) -> Option<MountKind> {
    path.ancestors().find_map(|above| mounts.get(above)).copied()
}

fn first_below_tmp(path: &Path) -> Option<PathBuf> {
    Some(Path::new("/tmp").join(path.strip_prefix("/tmp").ok()?.iter().next()?))
}
