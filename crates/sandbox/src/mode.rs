//! The ways to confine a server, and the self-test by which each proves itself on this machine.

use std::fmt;
use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolweir_policy::config::Grants;
use toolweir_store::program;

use crate::LaunchError;
use crate::host::Host;
use crate::invocation::Invocation;
use crate::terms::{Launched, Terms};

pub const SELF_TEST_ARGUMENT: &str = "__self-test";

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
        return self == Self::Namespaces && crate::linux::landlock_abi() < 9;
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

    /// Runs the whole set-up around a program that tries to get out.
    pub(crate) async fn prove(self, host: &Host) -> Result<(), LaunchError> {
        let folder = tempfile::Builder::new().prefix("toolweir-test-").tempdir()?;
        let folder_path = folder.path().canonicalize()?;
        fs::create_dir(folder_path.join("granted"))?;
        fs::write(folder_path.join("decoy"), "decoy")?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mut invocation = Invocation::bare("/".into(), true);
        invocation.program = program::installed_path()?;
        // A sandbox can run only a file that has a path. The copy lies in the state, since /tmp may be `noexec`.
        let copies = program::is_replaced().then(|| tempfile::tempdir_in(&host.places.state)).transpose()?;
        if let Some(copies) = &copies {
            invocation.program = copies.path().canonicalize()?.join("toolweir");
            fs::copy(program::running_image()?, &invocation.program)?;
        }
        invocation.runtime.paths.push(invocation.program.clone());
        invocation.args =
            vec![SELF_TEST_ARGUMENT.into(), folder_path.display().to_string(), listener.local_addr()?.to_string()];
        let grants = Grants { write: vec![folder_path.join("granted").display().to_string()], ..Grants::default() };
        // With the rest goes the socket for reports, so nobody can allow a change.
        let Launched { running, .. } = host.run(invocation, Terms::new(Some(self), &grants)?).await?;
        let (has_held, words) = running.finish().await?;
        let has_worked = folder_path.join("granted/proof").exists();
        if has_held && has_worked {
            Ok(())
        } else {
            Err(LaunchError::Other(format!("the self-test failed: {}", words.trim())))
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

/// The inside of the self-test.
pub fn self_test() -> ExitCode {
    let args: Vec<_> = std::env::args().skip(2).collect();
    let [folder, listener] = &args[..] else { return ExitCode::from(2) };
    let (folder, listener) = (Path::new(folder), listener.parse::<SocketAddr>());
    let failures = [
        (fs::write(folder.join("granted/proof"), "").is_err(), "a granted folder cannot be written"),
        (fs::write(folder.join("granted/.envrc"), "").is_ok(), "a protected file can be made"),
        (fs::read(folder.join("decoy")).is_ok(), "a file outside the grants can be read"),
        (
            fs::File::options().append(true).open(folder.join("decoy")).is_ok(),
            "a file outside the grants can be written",
        ),
        (
            listener.is_ok_and(|listener| TcpStream::connect_timeout(&listener, Duration::from_secs(2)).is_ok()),
            "a port outside the grants can be reached",
        ),
    ];
    failures.iter().filter(|(has_failed, _)| *has_failed).for_each(|(_, what)| println!("{what}"));
    ExitCode::from(u8::from(failures.iter().any(|(has_failed, _)| *has_failed)))
}
