//! Builds the sandbox's file system from a view, and makes it the root.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{Mode, chmod};
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process;

use super::supervisor::MOST_TERMINALS;
use super::{name_step, sys};
use crate::spec::{DEVICES, FileView, MountKind, own_settings};

const NEW: &str = "/new";
const OLD: &str = "/old";

pub fn build(view: &FileView, cwd: &Path) -> io::Result<()> {
    let settings = own_settings(&view.home, true);
    // Both roots hang under a small one, so that no part of the old one is covered while the new one is made.
    name_step(
        "making mounts private",
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC),
    )?;
    name_step("mounting a tmpfs", memory_folder(Path::new("/tmp")))?;
    [NEW, OLD].iter().try_for_each(|folder| fs::create_dir(format!("/tmp{folder}")))?;
    name_step("changing the root", process::pivot_root("/tmp", format!("/tmp{OLD}")))?;
    process::chdir("/")?;
    memory_folder(Path::new(NEW))?;

    ["/proc", "/etc", "/dev"].iter().try_for_each(|folder| fs::create_dir(format!("{NEW}{folder}")))?;
    for (name, text) in settings {
        fs::write(format!("{NEW}/etc/{name}"), text)?;
    }
    for (path, mount) in &view.mounts {
        name_step(path.display(), apply(path, *mount))?;
    }
    // These come last, so that no broad grant covers them with the real ones.
    fresh_devices()?;
    name_step(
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
    // A write outside the grants must fail, where it would otherwise succeed in memory and be lost.
    let is_open = !view.is_sealed_by_supervisor();
    let in_memory =
        view.mounts.iter().filter(|(_, mount)| **mount == MountKind::Mask || (**mount == MountKind::Empty && is_open));
    let root = Some(Path::new("/")).filter(|root| is_open && !view.mounts.contains_key(*root));
    for path in in_memory.map(|(path, _)| path.as_path()).chain(root).chain([Path::new("/dev")]) {
        name_step(path.display(), sys::restrict_mount(&under(NEW, path), MOUNT_ATTR_RDONLY, false))?;
    }

    process::chdir(NEW)?;
    process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(process::chdir("/")?)
}

fn apply(path: &Path, mount: MountKind) -> io::Result<()> {
    let (source, target) = (under(OLD, path), under(NEW, path));
    match mount {
        // An empty listing would be a wrong answer, so the folder cannot be listed.
        MountKind::Mask if target.is_dir() => {
            return memory_folder(&target).and_then(|()| Ok(chmod(&target, Mode::XUSR)?));
        }
        // A device that may not be opened.
        MountKind::Mask => return bind(&under(OLD, Path::new("/dev/null")), &target, MOUNT_ATTR_RDONLY),
        MountKind::Scratch | MountKind::Empty => {
            return fs::create_dir_all(&target).and_then(|()| memory_folder(&target));
        }
        MountKind::ReadOnly | MountKind::Writable => {}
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
    bind(&source, &target, if mount == MountKind::Writable { 0 } else { MOUNT_ATTR_RDONLY })
}

fn bind(source: &Path, target: &Path, attributes: u64) -> io::Result<()> {
    mount::mount_bind_recursive(source, target)?;
    sys::restrict_mount(target, attributes | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, true)
}

fn fresh_devices() -> io::Result<()> {
    memory_folder(&under(NEW, Path::new("/dev")))?;
    apply(Path::new("/dev/shm"), MountKind::Scratch)?;
    // These terminals are the sandbox's alone, and the server starts in a session that has none.
    let (terminals, options) = (format!("{NEW}/dev/pts"), format!("newinstance,ptmxmode=0666,max={MOST_TERMINALS}"));
    fs::create_dir(&terminals)?;
    mount::mount("devpts", terminals, "devpts", MountFlags::NOSUID | MountFlags::NOEXEC, &*CString::new(options)?)?;
    symlink("pts/ptmx", format!("{NEW}/dev/ptmx"))?;
    for device in DEVICES.into_iter().chain(["/dev/tty"]) {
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
