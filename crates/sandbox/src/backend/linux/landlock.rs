//! Landlock: the kernel's own check of a server's files, whatever the mounts show and the supervisor does.

use std::io;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

pub use super::sys::landlock_abi as abi;
use crate::spec::SandboxSpec;
use crate::spec::{DEVICES, FileAccess, Mediation, RuleOrigin};

/// The newest that this code has been tried with. An older kernel enforces the part that it knows.
const KNOWN: ABI = ABI::V10;

/// Whether a `connect` that goes on unchecked can reach no unix socket but those that the rules open.
pub fn confines_sockets() -> bool {
    abi() >= 9
}

pub fn restrict(spec: &SandboxSpec) -> io::Result<()> {
    let is_alone = !spec.needs_namespaces();
    // ABI 1 lets no file move to another folder, which is too much to pay for a second wall.
    if !is_alone && abi() < 2 {
        return Ok(());
    }
    let read = AccessFs::from_read(KNOWN);
    let write = AccessFs::from_all(KNOWN)
        & !(AccessFs::ResolveUnix | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev);
    let view = &spec.view;
    let mut rules: Vec<(&Path, BitFlags<AccessFs>)> = Vec::new();
    for rule in &view.rules {
        let opens_sockets = spec.opens_sockets(rule);
        let sockets = if opens_sockets { AccessFs::ResolveUnix.into() } else { BitFlags::EMPTY };
        let write = match view.mediation {
            Mediation::None => write,
            // The supervisor makes every change but `bind`, so a call that it does not know changes nothing.
            _ if spec.unix_sockets || opens_sockets => read | AccessFs::MakeSock,
            _ => read,
        };
        rules.extend(match rule.access {
            FileAccess::Lookup => None,
            FileAccess::Read if rule.origin == RuleOrigin::Sandbox && view.mediation == Mediation::Folders => None,
            FileAccess::List => Some((&*rule.path, AccessFs::ReadDir.into())),
            FileAccess::Read => Some((&*rule.path, read | sockets)),
            FileAccess::Write => Some((&*rule.path, write | sockets)),
        });
    }
    rules.extend(
        DEVICES.map(|device| (Path::new(device), AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate)),
    );
    if !is_alone {
        // These are the sandbox's own. Without namespaces, only the supervisor opens a terminal.
        let terminal = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
        rules.extend(["/dev/pts", "/dev/tty"].map(|device| (Path::new(device), terminal)));
    }

    let enforce = || {
        let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(KNOWN))?.scope(Scope::from_all(KNOWN))?;
        if is_alone {
            // A port that is only bound lets nothing in, and the supervisor answers each `listen`.
            ruleset = ruleset.handle_access(AccessNet::from_all(KNOWN) & !AccessNet::BindTcp)?;
        }
        let mut ruleset = ruleset.create()?;
        for (path, access) in &rules {
            // A grant's path is real. A link that is on its way by now was put there to lead the rule elsewhere.
            let is_grant = view.granted.iter().any(|grant| grant == path);
            let resolve = if is_grant { ResolveFlags::NO_SYMLINKS } else { ResolveFlags::empty() };
            let Ok(handle) = openat2(CWD, *path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve) else {
                continue;
            };
            ruleset = ruleset.add_rule(PathBeneath::new(
                handle,
                if path.is_dir() { *access } else { *access & AccessFs::from_file(KNOWN) },
            ))?;
        }
        ruleset.restrict_self()
    };
    if enforce().map_err(io::Error::other)?.ruleset == RulesetStatus::NotEnforced && is_alone {
        return Err(io::Error::other("this kernel does not enforce Landlock"));
    }
    Ok(())
}
