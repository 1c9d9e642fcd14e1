//! Tells the gateway which paths a server tries outside its grants, so that the user can be asked about them.
//!
//! This decides nothing. Mounts, Landlock and the checks of the other modules refuse the call, and a server that changes
//! its path after the report only misleads a question that it could have raised anyway.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use toolweir_policy::access::{PathAction, PathTry, is_never_offered};
use toolweir_policy::tidied;
use toolweir_store::resolve_path;

use super::drafts::is_draft_of_data_file;
use super::request::{Arguments, OPENS};
use crate::backend::linux::connects::PendingCall;
use crate::protocol::reports::FileReport;
use crate::spec::{FileAccess, FileView, Mediation, RuleOrigin, is_within};

/// The calls that only ask about a path. Each has the position of its path, and of its `AT_*` flags if it has any.
pub const LOOKS: &[(c_long, usize, Option<usize>)] = &[
    (SYS_newfstatat, 1, Some(3)),
    (SYS_statx, 1, Some(2)),
    (SYS_faccessat, 1, None),
    (SYS_faccessat2, 1, Some(3)),
    (SYS_chdir, 0, None),
    #[cfg(target_arch = "x86_64")]
    (SYS_stat, 0, None),
    #[cfg(target_arch = "x86_64")]
    (SYS_lstat, 0, None),
    #[cfg(target_arch = "x86_64")]
    (SYS_access, 0, None),
];

/// The calls that make a folder, each with the position of its path.
pub const MAKES: &[(c_long, usize)] = &[
    (SYS_mkdirat, 1),
    #[cfg(target_arch = "x86_64")]
    (SYS_mkdir, 0),
];

/// How long a report waits for a gateway that is behind with reading them.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

pub struct TryReporter {
    pub view: FileView,
    pub reports: OwnedFd,
}

impl TryReporter {
    /// Reports the call's path if no rule covers it. Returns whether the call came here only for that, and may go on.
    ///
    /// That answer rests on the call's number and flags alone, which no other thread can change.
    pub fn observe(&self, attempt: &PendingCall<'_>) -> bool {
        let (values, mediation) = (attempt.call.data.args, self.view.mediation);
        let mut open_flags = OFlags::empty();
        let (at, action, goes_on) = if let Some((_, at, _)) = LOOKS.iter().find(|(call, ..)| attempt.is(*call)) {
            (*at, PathAction::Look, true)
        } else if let Some((_, at)) = MAKES.iter().find(|(call, _)| attempt.is(*call)) {
            (*at, PathAction::Write, mediation < Mediation::Files)
        } else if let Some((_, at)) = OPENS.iter().find(|(call, _)| attempt.is(*call)) {
            let flags = values[*at] as i32;
            open_flags = OFlags::from_bits_retain(flags as u32);
            let is_listing = flags & (O_TMPFILE | O_CREAT) == O_DIRECTORY;
            let action = match flags & (O_WRONLY | O_RDWR | O_CREAT) {
                _ if is_listing => PathAction::List,
                0 => PathAction::Read,
                _ => PathAction::Write,
            };
            (at - 1, action, mediation < if is_listing { Mediation::Folders } else { Mediation::Files })
        } else {
            return false;
        };
        if let Some(path) = path_of(attempt, at).and_then(|path| self.name_if_ungranted(&path, action, open_flags)) {
            self.send(PathTry { path, action });
        }
        goes_on
    }

    /// The path as the user would mean it, if the server does not get what the user has there.
    fn name_if_ungranted(&self, path: &Path, action: PathAction, flags: OFlags) -> Option<String> {
        let view = &self.view;
        let needed = if action == PathAction::Write { FileAccess::Write } else { FileAccess::Read };
        let origin = |path: &Path| view.rule_for(path, needed).map(|rule| rule.origin);
        let is_covered = |path: &Path| matches!(origin(path), Some(RuleOrigin::Runtime | RuleOrigin::Grant));
        // Programs look at each folder on the way to a file, and those are there.
        let mut shown = view.rules.iter().map(|rule| &rule.path).chain(view.links.keys());
        let is_on_the_way = || action == PathAction::Look && shown.any(|shown| is_within(shown, path));
        if is_covered(path) || is_never_offered(path) || { is_on_the_way }() {
            return None;
        }
        let real = resolve_path(path).ok().filter(|real| !is_covered(real))?;
        if flags.contains(OFlags::CREATE) && self.is_draft(&real, flags) {
            return None;
        }
        let name = match origin(&real) {
            Some(RuleOrigin::Private) => Path::new("~").join(path.strip_prefix(&view.home).ok()?),
            _ => path.into(),
        };
        name.into_os_string().into_string().ok()
    }

    /// Whether a new file is a draft of a data file, also of one that the private home has a link to.
    fn is_draft(&self, real: &Path, flags: OFlags) -> bool {
        let links = self.view.home_links.iter().filter(|(link, _)| link.parent() == real.parent());
        let beside_targets = links.filter_map(|(_, target)| Some(target.with_file_name(real.file_name()?)));
        let mut meant = beside_targets.chain([real.into()]);
        meant.any(|path| is_draft_of_data_file(&self.view, &path, flags) && !path.exists())
    }

    /// The socket counts as writable only while it is mostly empty, so these leave room for the other reports.
    fn send(&self, tried: PathTry) {
        if poll(&mut [PollFd::new(&self.reports, PollFlags::OUT)], Some(&PATIENCE)).is_ok_and(|ready| ready > 0) {
            FileReport::Tried(tried).send(&self.reports, None);
        }
    }
}

/// The absolute path in the argument `at`. One that is not the first follows the folder that it starts from.
fn path_of(attempt: &PendingCall<'_>, at: usize) -> Option<PathBuf> {
    let (pid, values) = (attempt.call.pid, attempt.call.data.args);
    let text = Arguments { pid, values }.text(at).ok().filter(|text| !text.is_empty())?;
    let (text, base) = (Path::new(OsStr::from_bytes(&text)), if at == 0 { AT_FDCWD } else { values[0] as i32 });
    let folder = match base {
        _ if text.is_absolute() => return Some(tidied(text)),
        AT_FDCWD => format!("/proc/{pid}/cwd"),
        descriptor => format!("/proc/{pid}/fd/{descriptor}"),
    };
    std::fs::read_link(folder).ok().filter(|folder| folder.is_absolute()).map(|folder| tidied(&folder.join(text)))
}
