//! The self-test by which a back end proves itself on this machine.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use toolweir_secrets::run_blocking;
use toolweir_store::program;

use crate::backend::Backend;
use crate::error::LaunchError;
use crate::launch::machine::LocalMachine;
use crate::launch::run::{Launched, RunOptions, SandboxOwner};
use crate::program::invocation::Invocation;
use crate::spec::{FileAccess, PathGrant};

pub const SELF_TEST_ARGUMENT: &str = "__self-test";

impl Backend {
    /// Runs the whole set-up around a program that tries to get out.
    pub(crate) async fn prove(self, machine: &LocalMachine) -> Result<(), LaunchError> {
        let folder = tempfile::Builder::new().prefix("toolweir-test-").tempdir()?;
        let folder_path = folder.path().canonicalize()?;
        fs::create_dir(folder_path.join("granted"))?;
        fs::write(folder_path.join("decoy"), "decoy")?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mut invocation = Invocation::bare("/".into(), true);
        invocation.program = program::installed_path()?;
        // A sandbox can run only a file that has a path. The copy lies in the state, since /tmp may be `noexec`.
        let copies = program::is_replaced().then(|| tempfile::tempdir_in(&machine.places.state)).transpose()?;
        if let Some(copies) = &copies {
            invocation.program = copies.path().canonicalize()?.join("toolweir");
            let copy = invocation.program.clone();
            run_blocking(move || fs::copy(program::running_image()?, copy)).await?;
        }
        invocation.runtime.paths.push(invocation.program.clone());
        invocation.args =
            vec![SELF_TEST_ARGUMENT.into(), folder_path.display().to_string(), listener.local_addr()?.to_string()];
        let mut options = RunOptions { backend: Some(self), ..RunOptions::default() };
        options.files.paths.grants.extend(PathGrant::new(folder_path.join("granted"), FileAccess::Write));
        // With the rest goes the socket for reports, so nobody can allow a change.
        let Launched { running, .. } = machine.run(invocation, options, SandboxOwner::default()).await?;
        let finished = running.finish().await?;
        if finished.has_succeeded && folder_path.join("granted/proof").exists() {
            Ok(())
        } else {
            Err(LaunchError::SelfTest(finished.output.trim().into()))
        }
    }
}

/// The `main` of the program that tries to get out.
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
    for (_, what) in failures.iter().filter(|(has_failed, _)| *has_failed) {
        println!("{what}");
    }
    ExitCode::from(u8::from(failures.iter().any(|(has_failed, _)| *has_failed)))
}
