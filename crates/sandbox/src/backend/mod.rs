//! The ways to confine a server.

#[cfg(target_os = "linux")]
pub mod linux;
pub mod seatbelt;

use std::{fmt, fs};

use serde::{Deserialize, Serialize};
use toolweir_store::program;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Namespaces, a new root, Landlock and seccomp.
    Namespaces,
    /// Landlock and seccomp alone.
    Landlock,
    Seatbelt,
}

impl Mode {
    /// The best first.
    pub const CANDIDATES: &[Self] =
        if cfg!(target_os = "linux") { &[Self::Namespaces, Self::Landlock] } else { &[Self::Seatbelt] };

    /// Whether a server with unix sockets could connect to any that its mounts show. Landlock stops that from ABI 9.
    pub(crate) fn lets_visible_sockets_be_reached(self) -> bool {
        #[cfg(target_os = "linux")]
        return self == Self::Namespaces && crate::backend::linux::landlock_abi() < 9;
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// What to do when this mode fails its self-test.
    pub fn remedy(self) -> String {
        let program = program::installed_path().unwrap_or_default();
        match self {
            Self::Namespaces if fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").is_ok_and(|setting| setting.trim() == "1") => format!(
                "AppArmor keeps user namespaces from unknown programs. Save this as /etc/apparmor.d/toolweir and run `sudo apparmor_parser -r /etc/apparmor.d/toolweir`:\n\
                 abi <abi/4.0>,\nprofile toolweir \"{}\" flags=(unconfined) {{\n  userns,\n}}",
                program.display()
            ),
            Self::Namespaces => "Allow unprivileged user namespaces (sysctl user.max_user_namespaces; on Ubuntu, an AppArmor profile with `userns`). A container must allow them too.".into(),
            Self::Landlock => "Use Linux 5.14 or later, with `landlock` among its security modules (the `lsm=` boot parameter).".into(),
            Self::Seatbelt => "Run Toolweir outside any other sandbox: macOS does not nest them.".into(),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Namespaces => "full mode (namespaces, Landlock and seccomp)",
            Self::Landlock => "Landlock and seccomp mode",
            Self::Seatbelt => "Seatbelt",
        })
    }
}
