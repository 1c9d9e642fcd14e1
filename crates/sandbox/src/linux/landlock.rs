//! Landlock: a second wall in full mode, and the only one around files in the other.

use std::io;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope,
};

pub use super::sys::landlock_abi as abi;
use crate::Mode;
use crate::spawn::Confinement;
use crate::view::{Access, DEVICES};

/// The newest that this code has been tried with. An older kernel enforces the part that it knows.
const KNOWN: ABI = ABI::V10;

pub fn restrict(confinement: &Confinement) -> io::Result<()> {
    let is_alone = confinement.mode == Mode::Landlock;
    // ABI 1 lets no file move to another folder, which is too much to pay for a second wall.
    if !is_alone && abi() < 2 {
        return Ok(());
    }
    let read = AccessFs::from_read(KNOWN);
    let write = AccessFs::from_all(KNOWN)
        & !(AccessFs::ResolveUnix | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev);
    let mut rules: Vec<(&Path, BitFlags<AccessFs>)> = Vec::new();
    for rule in &confinement.view.rules {
        let sockets = if rule.opens_sockets() { AccessFs::ResolveUnix.into() } else { BitFlags::EMPTY };
        rules.extend(match rule.access {
            Access::Hidden => None,
            Access::List => Some((&*rule.path, AccessFs::ReadDir.into())),
            Access::Read => Some((&*rule.path, read | sockets)),
            Access::Write => Some((&*rule.path, write | sockets)),
        });
    }
    rules.extend(
        DEVICES.map(|device| (Path::new(device), AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate)),
    );
    if is_alone {
        rules.push((Path::new("/proc/self"), read));
    } else {
        // The mounts decide what is there at all. A grant under /tmp or the home inherits its folder's rights, but for sockets.
        let holds_a_grant = |folder: &Path| {
            confinement
                .view
                .rules
                .iter()
                .any(|rule| !rule.is_private && rule.access != Access::Hidden && rule.path.starts_with(folder))
        };
        let own = [Path::new("/tmp"), Path::new("/dev/shm"), &confinement.view.home];
        rules.extend(
            own.map(|folder| (folder, if holds_a_grant(folder) { write } else { write | AccessFs::ResolveUnix })),
        );
        rules.push((Path::new("/"), read));
    }

    let enforce = || {
        let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(KNOWN))?.scope(Scope::from_all(KNOWN))?;
        if is_alone {
            ruleset = ruleset.handle_access(AccessNet::from_all(KNOWN))?;
        }
        let mut ruleset = ruleset.create()?;
        for (path, access) in &rules {
            let Ok(handle) = PathFd::new(path) else { continue };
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
