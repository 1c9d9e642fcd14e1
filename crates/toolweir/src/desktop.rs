//! The user's browser and desktop notifications.

use std::process::Command;

use toolweir_gateway::announce::start;

/// Never through a shell. The caller also prints the address, so a failure costs nothing.
pub fn open(address: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let program = std::env::var_os("BROWSER").unwrap_or(usual.into());
    start(Command::new(program).arg(address));
}

/// It names no server and no tool: a notification's text may be read as markup, and stays on a locked screen.
pub fn notify() {
    const TEXT: &str = "A call is waiting for your consent.";
    if cfg!(target_os = "macos") {
        start(
            Command::new("osascript").args(["-e", &format!("display notification \"{TEXT}\" with title \"Toolweir\"")]),
        );
    } else {
        start(Command::new("notify-send").args(["Toolweir", TEXT]));
    }
}
