//! Builds the sandbox's file system from a view, and makes it the root.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process;

use super::{step, sys};
use crate::view::{Access, DEVICES, Rule, View};

const NEW: &str = "/new";
const OLD: &str = "/old";

pub fn build(view: &View, cwd: &Path, user: u32, group: u32) -> io::Result<()> {
    // Both roots hang under a small one, so that no part of the old one is covered while the new one is made.
    step(
        "making mounts private",
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC),
    )?;
    step("mounting a tmpfs", memory_folder(Path::new("/tmp")))?;
    [NEW, OLD].iter().try_for_each(|folder| fs::create_dir(format!("/tmp{folder}")))?;
    step("changing the root", process::pivot_root("/tmp", format!("/tmp{OLD}")))?;
    process::chdir("/")?;
    memory_folder(Path::new(NEW))?;

    for folder in [Path::new("/tmp"), Path::new("/dev/shm"), Path::new("/proc"), Path::new("/etc"), &view.home] {
        fs::create_dir_all(under(NEW, folder))?;
    }
    for (name, text) in [
        ("passwd", format!("user:x:{user}:{group}::{}:/bin/sh\n", view.home.display())),
        ("group", format!("user:x:{group}:\n")),
        ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".into()),
        ("resolv.conf", "nameserver 127.0.0.1\n".into()),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
    ] {
        fs::write(format!("{NEW}/etc/{name}"), text)?;
    }
    for rule in &view.rules {
        step(rule.path.display(), apply(rule))?;
    }
    // These come last, so that no broad grant covers them with the real ones.
    fresh_devices()?;
    step(
        "mounting /proc",
        mount::mount(
            "proc",
            format!("{NEW}/proc"),
            "proc",
            MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
            None,
        ),
    )?;
    for (link, target) in &view.links {
        // Inside a mounted folder the link is there already.
        let _ = fs::create_dir_all(under(NEW, link.parent().unwrap_or(link)))
            .and_then(|()| symlink(target, under(NEW, link)));
    }
    let _ = fs::create_dir_all(under(NEW, cwd));
    for rule in view.rules.iter().filter(|rule| rule.access == Access::Hidden && under(NEW, &rule.path).is_dir()) {
        sys::restrict_mount(&under(NEW, &rule.path), MOUNT_ATTR_RDONLY, false)?;
    }

    process::chdir(NEW)?;
    process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(process::chdir("/")?)
}

fn apply(rule: &Rule) -> io::Result<()> {
    let (source, target) = (under(OLD, &rule.path), under(NEW, &rule.path));
    if rule.access == Access::Hidden {
        return if target.is_dir() {
            memory_folder(&target)
        } else {
            hide_file(&target, &under(OLD, Path::new("/dev/null")))
        };
    }
    let Ok(file) = fs::symlink_metadata(&source) else { return Ok(()) };
    // The view's paths hold no link. One that appears now was put there to lead the mount elsewhere.
    if fs::canonicalize(&source)? != source {
        return Err(io::Error::other("it changed while the sandbox was set up"));
    }
    if file.is_dir() {
        fs::create_dir_all(&target)?;
    } else if !target.exists() {
        fs::create_dir_all(target.parent().unwrap_or(&target))?;
        File::create(&target)?;
    }
    bind(&source, &target, if rule.access == Access::Write { 0 } else { MOUNT_ATTR_RDONLY })
}

fn bind(source: &Path, target: &Path, attributes: u64) -> io::Result<()> {
    mount::mount_bind_recursive(source, target)?;
    sys::restrict_mount(target, attributes | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, true)
}

/// A device that may not be opened. Unlike an empty file, git will not commit it in the real one's place.
fn hide_file(target: &Path, null: &Path) -> io::Result<()> {
    if target.exists() { bind(null, target, MOUNT_ATTR_RDONLY) } else { Ok(()) }
}

fn fresh_devices() -> io::Result<()> {
    fs::create_dir_all(format!("{NEW}/dev"))?;
    memory_folder(&under(NEW, Path::new("/dev")))?;
    fs::create_dir(format!("{NEW}/dev/shm"))?;
    for device in DEVICES {
        File::create(format!("{NEW}{device}"))?;
        mount::mount_bind(format!("{OLD}{device}"), format!("{NEW}{device}"))?;
    }
    let links = [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")];
    links.iter().try_for_each(|(name, number)| symlink(format!("/proc/self/fd{number}"), format!("{NEW}/dev/{name}")))
}

fn memory_folder(path: &Path) -> io::Result<()> {
    Ok(mount::mount("tmpfs", path, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"size=1g,mode=0755")?)
}

fn under(root: &str, path: &Path) -> PathBuf {
    Path::new(root).components().chain(path.components().skip(1)).collect()
}

/// A mask on a single file. Editors and git save by renaming over a file, and the kernel then drops the mask.
pub struct FileMask {
    rule: Rule,
    /// What a failed attempt was made on, so that it is not repeated at every tick.
    failed_on: Option<u64>,
}

impl FileMask {
    pub fn all(view: &View) -> Vec<Self> {
        let is_file_mask = |rule: &&Rule| rule.access != Access::Write && view.is_nested(rule) && !rule.path.is_dir();
        view.rules.iter().filter(is_file_mask).map(|rule| Self { rule: rule.clone(), failed_on: None }).collect()
    }

    pub fn renew(&mut self) {
        let path = &self.rule.path;
        let Ok(status) = rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::INO) else { return };
        if status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) || self.failed_on == Some(status.stx_ino) {
            return;
        }
        let is_plain = fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.ino() == status.stx_ino);
        let renewed = is_plain
            && if self.rule.access == Access::Hidden {
                hide_file(path, Path::new("/dev/null"))
            } else {
                bind(path, path, MOUNT_ATTR_RDONLY)
            }
            .is_ok();
        self.failed_on = (!renewed).then_some(status.stx_ino);
    }
}
