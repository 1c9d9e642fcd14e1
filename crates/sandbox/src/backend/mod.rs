//! The ways to confine a server. Each declares its [`Guarantees`], and enforces a [`SandboxSpec`].
//!
//! Another is added here alone: a variant, its guarantees, and how it changes a start's plan.

#[cfg(target_os = "linux")]
pub mod linux;
mod seatbelt;

use std::{fmt, fs};

use toolweir_policy::hosts::HostGrant;
use toolweir_store::program;

use crate::protocol::StartPlan;
use crate::spec::{Guarantees, SandboxSpec};

/// One way to confine a server. The manual calls these the sandbox's modes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    /// Namespaces, a new root, Landlock and seccomp.
    Namespaces,
    /// Landlock and seccomp alone.
    Landlock,
    /// macOS's `sandbox-exec`.
    Seatbelt,
}

impl Backend {
    /// Those that may work on this system, the strongest first.
    pub const CANDIDATES: &[Self] =
        if cfg!(target_os = "linux") { &[Self::Namespaces, Self::Landlock] } else { &[Self::Seatbelt] };

    pub fn guarantees(self) -> Guarantees {
        match self {
            Self::Namespaces => Guarantees {
                hides_other_files: true,
                checks_each_file: true,
                has_own_network: true,
                routes_every_connection: true,
                limits_resources: true,
            },
            Self::Landlock => Guarantees {
                hides_other_files: false,
                checks_each_file: true,
                has_own_network: false,
                routes_every_connection: true,
                limits_resources: true,
            },
            Self::Seatbelt => Guarantees {
                hides_other_files: false,
                checks_each_file: false,
                has_own_network: false,
                routes_every_connection: false,
                limits_resources: false,
            },
        }
    }

    /// Changes `plan` so that its program starts confined as `spec` says. `hosts` and `proxy_port` are what it may
    /// reach.
    pub(crate) fn confine(self, plan: &mut StartPlan, spec: SandboxSpec, hosts: &[HostGrant], proxy_port: Option<u16>) {
        match self {
            // The monitor sets these up itself.
            Self::Namespaces | Self::Landlock => plan.confinement = Some(spec),
            Self::Seatbelt => {
                let program = std::mem::replace(&mut plan.program, seatbelt::PROGRAM.into());
                let profile = seatbelt::profile(&spec.view, hosts, proxy_port);
                plan.args.splice(0..0, ["-p".into(), profile, program.display().to_string()]);
            }
        }
    }

    /// What to do when this back end fails its self-test.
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

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Namespaces => "full mode (namespaces, Landlock and seccomp)",
            Self::Landlock => "Landlock and seccomp mode",
            Self::Seatbelt => "Seatbelt",
        })
    }
}
