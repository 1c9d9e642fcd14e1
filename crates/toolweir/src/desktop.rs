//! The user's browser and desktop notifications.

use std::process::Command;

use toolweir_gateway::announce::start;

/// Opens an address in the browser, with no shell in between. A failure is ignored, since the caller prints it too.
pub fn open(address: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let program = std::env::var_os("BROWSER").unwrap_or(usual.into());
    start(Command::new(program).arg(address));
}

/// Tells the desktop that a call waits. It names no server and no tool, since a notification's text may be read as
/// markup, and stays on a locked screen.
pub fn notify() {
    const TEXT: &str = "A call is waiting for your answer on the Toolweir page.";
    if cfg!(target_os = "macos") {
        start(
            Command::new("osascript").args(["-e", &format!("display notification \"{TEXT}\" with title \"Toolweir\"")]),
        );
    } else {
        start(Command::new("notify-send").args(["Toolweir", TEXT]));
    }
}
