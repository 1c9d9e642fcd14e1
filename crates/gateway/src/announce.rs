//! Gets the user's attention when the client cannot.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use toolweir_store::program::running_image;

use toolweir_engine::Engine;

/// Starts the console, which ends at once if one is watching the queue already. Without a desktop, the queue must do.
pub fn call_waits(engine: &Engine) {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_desktop =
        is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") || (cfg!(target_os = "macos") && !is_set("SSH_CONNECTION"));
    let Some(program) = running_image().ok().filter(|_| has_desktop && engine.catalog().config.approval.console) else {
        return;
    };
    start(
        Command::new(program).arg0("toolweir").args(["console", "--on-demand", "--config"]).arg(&engine.places.config),
    );
}

/// Starts a program that nobody waits for, and that outlives an interrupt of this one.
pub fn start(command: &mut Command) {
    if let Ok(mut child) =
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    {
        std::thread::spawn(move || child.wait());
    }
}
