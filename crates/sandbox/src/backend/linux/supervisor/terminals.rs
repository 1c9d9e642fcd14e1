//! Opens pseudo-terminals for the server: new ones, and those that it has made. Never one of the user's.

use std::collections::HashMap;
use std::os::fd::OwnedFd;

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::resolve::{OpenFile, PathResolver, reopening};
use crate::backend::linux::connects::PendingCall;
use crate::backend::linux::tree;

/// The most that a sandbox may have at once, since the whole machine has only a few thousand.
pub const MOST_TERMINALS: usize = 128;

/// The device numbers of `/dev/tty` and `/dev/ptmx`, and the major one of all in `/dev/pts`.
const CONTROLLING: (u32, u32) = (5, 0);
const NEW: (u32, u32) = (5, 2);
const NUMBERED: u32 = 136;

/// The server's terminals, by number. A closed one's number may pass to a terminal of the user's, so each is opened
/// through the file that it had when it was made, which then leads nowhere.
#[derive(Default)]
pub struct OwnTerminals(HashMap<u32, OwnedFd>);

impl OwnTerminals {
    /// `None` if `file` is no terminal.
    pub fn open(
        &mut self,
        attempt: &PendingCall<'_>,
        resolver: &PathResolver,
        file: &OpenFile,
        flags: OFlags,
    ) -> Option<Result<OwnedFd, Errno>> {
        let reopen = |number, otherwise| resolver.reopen(self.0.get(&number).ok_or(otherwise)?, flags);
        Some(match (file.status.stx_rdev_major, file.status.stx_rdev_minor) {
            _ if file.kind() != FileType::CharacterDevice => return None,
            (NUMBERED, number) => reopen(number, Errno::ACCESS),
            // The kernel would take this to mean the supervisor's own terminal, which may be the user's.
            CONTROLLING => match tree::terminal_of(attempt.call.pid as i32) {
                Some((NUMBERED, number)) => reopen(number, Errno::NXIO),
                _ => Err(Errno::NXIO),
            },
            NEW => self.make(flags),
            _ => return None,
        })
    }

    fn make(&mut self, flags: OFlags) -> Result<OwnedFd, Errno> {
        self.0.retain(|_, terminal| fs::fstat(terminal).is_ok_and(|file| file.st_nlink > 0));
        if self.0.len() >= MOST_TERMINALS {
            return Err(Errno::NOSPC);
        }
        let only_named = OFlags::PATH | OFlags::CLOEXEC;
        let master = fs::open("/dev/ptmx", reopening(flags), Mode::empty())?;
        let terminal = fs::open(rustix::pty::ptsname(&master, Vec::new())?, only_named, Mode::empty())?;
        self.0.insert(fs::minor(fs::fstat(&terminal)?.st_rdev), terminal);
        Ok(master)
    }
}
