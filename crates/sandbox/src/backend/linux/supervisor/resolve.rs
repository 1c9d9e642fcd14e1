//! Finds the file that a server's path leads to, and holds it open, so that the check and the call concern one file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags};
use rustix::io::Errno;

use super::request::CallerPath;
use crate::backend::linux::connects::PendingCall;
use crate::backend::linux::tree;
use crate::spec::FileView;

/// Bounds the work on one path, whose links may form a circle.
const STEPS: u32 = 256;

const ONLY_NAMED: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

pub struct PathResolver {
    proc: OwnedFd,
    own_descriptors: OwnedFd,
    is_contained: bool,
    home_links: BTreeMap<PathBuf, PathBuf>,
    stand_ins: BTreeMap<PathBuf, PathBuf>,
}

/// A file that exists.
pub struct OpenFile {
    pub handle: OwnedFd,
    pub status: Statx,
    /// Its real path. A pipe or a socket has a name that does not start with a slash.
    pub path: PathBuf,
}

/// A name in a real folder, which need not exist.
pub struct Slot {
    pub folder: OwnedFd,
    /// With any slashes that followed it, which mean something to the kernel.
    pub name: Vec<u8>,
    pub path: PathBuf,
}

impl PathResolver {
    pub fn new(is_contained: bool, view: &FileView) -> Result<Self, Errno> {
        let [proc, own_descriptors] = ["/proc", "/proc/self/fd"].map(|path| fs::open(path, ONLY_NAMED, Mode::empty()));
        let (home_links, stand_ins) = (view.home_links.clone(), view.stand_ins.clone());
        Ok(Self { proc: proc?, own_descriptors: own_descriptors?, is_contained, home_links, stand_ins })
    }

    pub fn find_file(&self, attempt: &PendingCall<'_>, name: &CallerPath) -> Result<OpenFile, Errno> {
        let found = match self.open_base(attempt, name)? {
            Some(descriptor) if name.text.is_empty() => self.identify(descriptor)?,
            base => {
                let base = base.as_ref().map_or(CWD, AsFd::as_fd);
                self.identify(
                    self.walk(attempt, base, &self.own_version_of(&name.text), name.follows, &mut { STEPS })?,
                )?
            }
        };
        match self.home_links.get(&found.path) {
            Some(target) => {
                self.identify(self.walk(attempt, CWD, target.as_os_str().as_bytes(), true, &mut { STEPS })?)
            }
            None => Ok(found),
        }
    }

    pub fn find_slot(&self, attempt: &PendingCall<'_>, name: &CallerPath) -> Result<Slot, Errno> {
        let base = self.open_base(attempt, name)?;
        self.slot_from(attempt, base.as_ref().map_or(CWD, AsFd::as_fd), &self.own_version_of(&name.text))
    }

    /// Where opening `name` would make a new file: a link that leads nowhere has its target made.
    pub fn find_new_slot(&self, attempt: &PendingCall<'_>, name: &CallerPath) -> Result<Slot, Errno> {
        let mut slot = self.find_slot(attempt, name)?;
        for _ in 0..STEPS {
            match fs::readlinkat(&slot.folder, &slot.name, Vec::new()) {
                Ok(target) if name.follows => slot = self.slot_from(attempt, slot.folder.as_fd(), target.as_bytes())?,
                _ => return Ok(slot),
            }
        }
        Err(Errno::LOOP)
    }

    /// What stands at `slot`, if anything does.
    pub fn find_occupant(&self, slot: &Slot) -> Result<Option<OpenFile>, Errno> {
        match fs::openat(&slot.folder, without_slashes(&slot.name), ONLY_NAMED | OFlags::NOFOLLOW, Mode::empty()) {
            Err(Errno::NOENT) => Ok(None),
            handle => self.identify(handle?).map(Some),
        }
    }

    /// Opens the very file that `handle` holds.
    pub fn reopen(&self, handle: impl AsFd, flags: OFlags) -> Result<OwnedFd, Errno> {
        fs::openat(&self.own_descriptors, number(handle), reopening(flags), Mode::empty())
    }

    /// Whether `process`, a name in `/proc`, is one of the server's. The supervisor itself is not.
    pub fn is_in_sandbox(&self, process: i32) -> bool {
        if self.is_contained {
            !Path::new(&format!("/proc/self/task/{process}")).exists()
        } else {
            tree::is_descendant(process)
        }
    }

    pub fn identify(&self, handle: OwnedFd) -> Result<OpenFile, Errno> {
        let status = fs::statx(&handle, "", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        Ok(OpenFile { path: self.path_of(&handle)?, status, handle })
    }

    /// Leads a path of the system's to the sandbox's stand-in, if it has one. Spelled otherwise, it meets the rules.
    fn own_version_of<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        let stand_in = self.stand_ins.iter().find_map(|(real, own)| {
            let rest = text.strip_prefix(real.as_os_str().as_bytes())?;
            (rest.is_empty() || rest.starts_with(b"/")).then(|| [own.as_os_str().as_bytes(), rest].concat())
        });
        stand_in.map_or(text.into(), Cow::Owned)
    }

    /// The real path of an open file. One that has been removed or replaced counts as still having its name.
    fn path_of(&self, handle: impl AsFd) -> Result<PathBuf, Errno> {
        const REMOVED: &[u8] = b" (deleted)";
        let mut path = fs::readlinkat(&self.own_descriptors, number(&handle), Vec::with_capacity(512))?.into_bytes();
        // A server may give a file of its own such a name.
        let is_its_name = || match (fs::lstat(&path[..]), fs::fstat(&handle)?) {
            (Err(Errno::NOENT | Errno::NOTDIR), _) => Ok(false),
            (named, held) => named.map(|named| (named.st_dev, named.st_ino) == (held.st_dev, held.st_ino)),
        };
        if path.ends_with(REMOVED) && !is_its_name()? {
            path.truncate(path.len() - REMOVED.len());
        }
        Ok(OsString::from_vec(path).into())
    }

    /// The folder that a path starts from. `None` for an absolute path, since the supervisor has the server's root.
    fn open_base(&self, attempt: &PendingCall<'_>, name: &CallerPath) -> Result<Option<OwnedFd>, Errno> {
        let pid = attempt.call.pid;
        let link = match name.base {
            _ if name.text.starts_with(b"/") => return Ok(None),
            libc::AT_FDCWD => format!("{pid}/cwd"),
            descriptor => format!("{pid}/fd/{descriptor}"),
        };
        let base = fs::openat(&self.proc, link, ONLY_NAMED, Mode::empty());
        base.map(Some).map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })
    }

    fn slot_from(&self, attempt: &PendingCall<'_>, base: BorrowedFd<'_>, text: &[u8]) -> Result<Slot, Errno> {
        let open = |base, text: &[u8]| {
            let (folder, name) = split(text);
            let folder = self.walk(attempt, base, folder, true, &mut { STEPS })?;
            let path = self.path_of(&folder)?.join(std::ffi::OsStr::from_bytes(without_slashes(name)));
            Ok::<_, Errno>(Slot { folder, name: name.into(), path })
        };
        let slot = open(base, text)?;
        // Replacing the link would leave the real file as it was.
        self.home_links.get(&slot.path).map_or(Ok(slot), |target| open(CWD, target.as_os_str().as_bytes()))
    }

    /// Opens a path, and follows its links by hand. The kernel would take `/proc/self` to mean the supervisor.
    fn walk(
        &self,
        attempt: &PendingCall<'_>,
        base: BorrowedFd<'_>,
        text: &[u8],
        follows: bool,
        steps: &mut u32,
    ) -> Result<OwnedFd, Errno> {
        let flags = if follows { ONLY_NAMED } else { ONLY_NAMED | OFlags::NOFOLLOW };
        match fs::openat2(base, text, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP) if *steps > 0 => *steps -= 1,
            outcome => return outcome,
        }
        let (folder, last) = split(text);
        let (folder, name) = (self.walk(attempt, base, folder, true, steps)?, without_slashes(last));
        let target = match fs::readlinkat(&folder, name, Vec::new()) {
            Ok(target) if follows || name != last => target.into_bytes(),
            _ => return self.walk(attempt, folder.as_fd(), last, false, steps),
        };
        if fs::fstatfs(&folder)?.f_type != fs::PROC_SUPER_MAGIC {
            return self.walk(attempt, folder.as_fd(), &[&target, &last[name.len()..]].concat(), true, steps);
        }
        let own = || attempt.process().map(|process| process.as_raw_pid()).ok_or(Errno::SRCH);
        let path = self.path_of(&folder)?;
        let target = match (name, process_in(&path)) {
            // Such a link leads to an open file, whatever its text says.
            (_, Some(process)) if self.is_in_sandbox(process) => {
                return fs::openat(folder, last, ONLY_NAMED, Mode::empty());
            }
            _ if path != *"/proc" => return Err(Errno::ACCESS),
            (b"self", _) => own()?.to_string().into_bytes(),
            (b"thread-self", _) => format!("{}/task/{}", own()?, attempt.call.pid).into_bytes(),
            _ => target,
        };
        self.walk(attempt, folder.as_fd(), &target, true, steps)
    }
}

impl OpenFile {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.status.stx_mode.into())
    }

    /// A path that leads to this very file, for the calls that take no descriptor.
    pub fn held_path(&self) -> String {
        held_path(&self.handle)
    }

    /// A pipe, a socket or a file in memory, which only the server's own descriptors can have led to.
    pub fn is_nameless(&self) -> bool {
        let path = self.path.as_os_str().as_bytes();
        !path.starts_with(b"/") || (path.starts_with(b"/memfd:") && self.status.stx_nlink == 0)
    }
}

pub fn held_path(handle: impl AsFd) -> String {
    format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd())
}

/// The server's flags, for a file that has been found already.
pub fn reopening(flags: OFlags) -> OFlags {
    flags.difference(OFlags::CREATE | OFlags::EXCL | OFlags::NOFOLLOW) | OFlags::CLOEXEC | OFlags::NOCTTY
}

/// The process that a path in `/proc` is about.
pub fn process_in(path: &Path) -> Option<i32> {
    let rest = path.as_os_str().as_bytes().strip_prefix(b"/proc/")?;
    str::from_utf8(rest.split(|byte| *byte == b'/').next()?).ok()?.parse().ok()
}

fn number(handle: impl AsFd) -> rustix::path::DecInt {
    rustix::path::DecInt::new(handle.as_fd().as_raw_fd())
}

/// The folder, and the last name with the slashes that follow it.
fn split(text: &[u8]) -> (&[u8], &[u8]) {
    match without_slashes(text).iter().rposition(|byte| *byte == b'/') {
        Some(slash) => text.split_at(slash + 1),
        None if text.starts_with(b"/") => (b"/", b"."),
        None => (b".", text),
    }
}

fn without_slashes(name: &[u8]) -> &[u8] {
    &name[..name.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1)]
}
