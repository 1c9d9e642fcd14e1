//! Copies a system call's arguments out of the server's memory, once. Every later step uses the copy.

use libc::*;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RenameFlags, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;

use crate::backend::linux::connects::PendingCall;
use crate::backend::linux::sys;

/// The same number on every architecture, and `libc` does not have it for all.
const FCHMODAT2: c_long = 452;

/// Each with the position of its flags.
pub const OPENS: &[(c_long, usize)] = &[
    (SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, 1),
];

pub const CHANGING_CALLS: &[&[c_long]] = &[
    &[SYS_mkdirat, SYS_mknodat, SYS_symlinkat, SYS_linkat, SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_truncate],
    #[cfg(target_arch = "x86_64")]
    &[SYS_creat, SYS_mkdir, SYS_mknod, SYS_symlink, SYS_link, SYS_unlink, SYS_rmdir, SYS_rename],
];

pub const ATTRIBUTE_CALLS: &[&[c_long]] = &[
    &[SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat],
    &[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr],
    #[cfg(target_arch = "x86_64")]
    &[SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat],
];

const PAGE: usize = 4096;
const XATTR_BYTES: usize = 64 << 10;

pub enum FileRequest {
    Open { name: CallerPath, flags: OFlags, mode: Mode },
    Create { name: CallerPath, node: NewFile },
    Remove { name: CallerPath, flags: AtFlags },
    Rename { from: CallerPath, to: CallerPath, flags: RenameFlags },
    Link { from: CallerPath, to: CallerPath },
    Set { name: CallerPath, attribute: Attribute },
}

/// A path as the server gave it.
pub struct CallerPath {
    /// The server's descriptor that a relative path starts from.
    pub base: i32,
    /// Empty where the call is about the descriptor itself.
    pub text: Vec<u8>,
    /// Whether a symbolic link at its end is followed.
    pub follows: bool,
}

pub enum NewFile {
    Plain(FileType, Mode),
    Symlink(Vec<u8>),
}

pub enum Attribute {
    Mode(Mode),
    Owner(u32, u32),
    Times(Timestamps),
    Size(u64),
    Extended { name: Vec<u8>, value: Option<(Vec<u8>, XattrFlags)> },
}

impl FileRequest {
    /// `None` for a call that is not about a file.
    #[allow(non_upper_case_globals, reason = "the calls have the kernel's names")]
    pub fn read(attempt: &PendingCall<'_>) -> Result<Option<Self>, Errno> {
        let call = Arguments { pid: attempt.call.pid, values: attempt.call.data.args };
        let (int, mode) = (|at: usize| call.values[at] as i32, |at: usize| Mode::from_raw_mode(call.values[at] as u32));
        let open = |base, at: usize, flags: i32, mode| {
            let follows = flags & O_NOFOLLOW == 0 && flags & (O_CREAT | O_EXCL) != O_CREAT | O_EXCL;
            let name = CallerPath { follows, ..call.name(base, at, 0)? };
            Ok::<_, Errno>(Self::Open { name, flags: OFlags::from_bits_retain(flags as u32), mode })
        };
        let create = |base, at, node| Ok::<_, Errno>(Self::Create { name: call.name(base, at, 0)?, node });
        let node = |at: usize| NewFile::Plain(FileType::from_raw_mode(int(at) as u32), mode(at));
        let remove = |base, at, flags: i32| {
            Ok::<_, Errno>(Self::Remove {
                name: call.name(base, at, 0)?,
                flags: AtFlags::from_bits_retain(flags as u32),
            })
        };
        let rename =
            |from, to, flags: i32| Self::Rename { from, to, flags: RenameFlags::from_bits_retain(flags as u32) };
        let set = |name, attribute| Self::Set { name, attribute };
        let owner = |at: usize| Attribute::Owner(int(at) as u32, int(at + 1) as u32);
        let here = |at| call.name(AT_FDCWD, at, 0);
        let link_itself = |at| call.name(AT_FDCWD, at, AT_SYMLINK_NOFOLLOW);
        let descriptor = || CallerPath { base: int(0), text: Vec::new(), follows: true };
        let or_descriptor = |flags| if call.values[1] == 0 { Ok(descriptor()) } else { call.name(int(0), 1, flags) };

        Ok(Some(match c_long::from(attempt.call.data.nr) {
            SYS_openat => open(int(0), 1, int(2), mode(3))?,
            SYS_mkdirat => create(int(0), 1, NewFile::Plain(FileType::Directory, mode(2)))?,
            SYS_mknodat => create(int(0), 1, node(2))?,
            SYS_symlinkat => create(int(1), 2, NewFile::Symlink(call.text(0)?))?,
            SYS_unlinkat => remove(int(0), 1, int(2))?,
            SYS_renameat => rename(call.name(int(0), 1, 0)?, call.name(int(2), 3, 0)?, 0),
            SYS_renameat2 => rename(call.name(int(0), 1, 0)?, call.name(int(2), 3, 0)?, int(4)),
            SYS_linkat => {
                let follows = int(4) & AT_SYMLINK_FOLLOW != 0;
                Self::Link {
                    from: CallerPath { follows, ..call.name(int(0), 1, int(4))? },
                    to: call.name(int(2), 3, 0)?,
                }
            }
            SYS_truncate => set(here(0)?, Attribute::Size(call.values[1])),
            SYS_fchmod => set(descriptor(), Attribute::Mode(mode(1))),
            SYS_fchmodat => set(call.name(int(0), 1, 0)?, Attribute::Mode(mode(2))),
            FCHMODAT2 => set(call.name(int(0), 1, int(3))?, Attribute::Mode(mode(2))),
            SYS_fchown => set(descriptor(), owner(1)),
            SYS_fchownat => set(call.name(int(0), 1, int(4))?, owner(2)),
            SYS_utimensat => set(or_descriptor(int(3))?, call.times(2, Some(1))?),
            SYS_setxattr => set(here(0)?, call.extended(true)?),
            SYS_lsetxattr => set(link_itself(0)?, call.extended(true)?),
            SYS_fsetxattr => set(descriptor(), call.extended(true)?),
            SYS_removexattr => set(here(0)?, call.extended(false)?),
            SYS_lremovexattr => set(link_itself(0)?, call.extended(false)?),
            SYS_fremovexattr => set(descriptor(), call.extended(false)?),
            #[cfg(target_arch = "x86_64")]
            older => match older {
                SYS_open => open(AT_FDCWD, 0, int(1), mode(2))?,
                SYS_creat => open(AT_FDCWD, 0, O_CREAT | O_WRONLY | O_TRUNC, mode(1))?,
                SYS_mkdir => create(AT_FDCWD, 0, NewFile::Plain(FileType::Directory, mode(1)))?,
                SYS_mknod => create(AT_FDCWD, 0, node(1))?,
                SYS_symlink => create(AT_FDCWD, 1, NewFile::Symlink(call.text(0)?))?,
                SYS_unlink => remove(AT_FDCWD, 0, 0)?,
                SYS_rmdir => remove(AT_FDCWD, 0, AT_REMOVEDIR)?,
                SYS_rename => rename(here(0)?, here(1)?, 0),
                SYS_link => Self::Link { from: link_itself(0)?, to: here(1)? },
                SYS_chmod => set(here(0)?, Attribute::Mode(mode(1))),
                SYS_chown => set(here(0)?, owner(1)),
                SYS_lchown => set(link_itself(0)?, owner(1)),
                SYS_utime => set(here(0)?, call.times(1, None)?),
                SYS_utimes => set(here(0)?, call.times(1, Some(1000))?),
                SYS_futimesat => set(or_descriptor(0)?, call.times(2, Some(1000))?),
                _ => return Ok(None),
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => return Ok(None),
        }))
    }

    pub fn closes_on_exec(&self) -> bool {
        matches!(self, Self::Open { flags, .. } if flags.contains(OFlags::CLOEXEC))
    }
}

impl Attribute {
    /// Whether a folder's owner could no longer list or enter it.
    pub fn shuts_owner_out(&self) -> bool {
        // After the version, an access list's first entry is the owner's: a tag, and then the rights.
        const OWNERS_RIGHTS: usize = 6;
        match self {
            Self::Mode(mode) => !mode.contains(Mode::RUSR | Mode::XUSR),
            Self::Extended { name, value: Some((list, _)) } => {
                name == b"system.posix_acl_access" && list.get(OWNERS_RIGHTS).is_some_and(|rights| rights & 5 != 5)
            }
            _ => false,
        }
    }
}

pub struct Arguments {
    pub pid: u32,
    pub values: [u64; 6],
}

impl Arguments {
    /// `flags` are the call's `AT_*` flags.
    fn name(&self, base: i32, at: usize, flags: i32) -> Result<CallerPath, Errno> {
        let text = self.text(at)?;
        if text.is_empty() && flags & AT_EMPTY_PATH == 0 {
            return Err(Errno::NOENT);
        }
        Ok(CallerPath { base, text, follows: flags & AT_SYMLINK_NOFOLLOW == 0 })
    }

    /// It may end just before a page that cannot be read, so no read crosses into another page.
    pub fn text(&self, at: usize) -> Result<Vec<u8>, Errno> {
        let (mut text, mut wanted) = (Vec::new(), 256);
        while text.len() < PATH_MAX as usize {
            let (start, address) = (text.len(), self.values[at].wrapping_add(text.len() as u64));
            text.resize(start + wanted.min(PAGE - address as usize % PAGE), 0);
            sys::read_memory(self.pid, address, &mut text[start..])?;
            if let Some(end) = memchr::memchr(0, &text[start..]) {
                text.truncate(start + end);
                return Ok(text);
            }
            wanted = PAGE;
        }
        Err(Errno::NAMETOOLONG)
    }

    /// Two times, each of seconds and, if there is a `fraction`, a count of that many nanoseconds. Null means now.
    fn times(&self, at: usize, fraction: Option<i64>) -> Result<Attribute, Errno> {
        let mut times = [Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }; 2];
        if self.values[at] != 0 {
            let (mut bytes, width) = ([0; 32], if fraction.is_some() { 2 } else { 1 });
            sys::read_memory(self.pid, self.values[at], &mut bytes[..width * 16])?;
            let number = |position: usize| i64::from_ne_bytes(bytes.as_chunks().0[position]);
            times = [0, width].map(|first| Timespec {
                tv_sec: number(first),
                tv_nsec: fraction.map_or(0, |nanoseconds| number(first + 1).saturating_mul(nanoseconds)),
            });
        }
        Ok(Attribute::Times(Timestamps { last_access: times[0], last_modification: times[1] }))
    }

    fn extended(&self, has_value: bool) -> Result<Attribute, Errno> {
        let value = || {
            let mut value =
                vec![0; Some(self.values[3] as usize).filter(|size| *size <= XATTR_BYTES).ok_or(Errno::TOOBIG)?];
            sys::read_memory(self.pid, self.values[2], &mut value)?;
            Ok::<_, Errno>((value, XattrFlags::from_bits_retain(self.values[4] as u32)))
        };
        Ok(Attribute::Extended { name: self.text(1)?, value: has_value.then(value).transpose()? })
    }
}
