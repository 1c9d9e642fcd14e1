//! Lets a server start a browser: one of the system's, or one that Playwright or Puppeteer has downloaded for the user.

use std::fs;
use std::path::{Path, PathBuf};

/// Chromium's own sandbox needs namespaces or a setuid helper, and ours gives a server neither. Ours has no display
/// either. Chrome and Chromium read the first variable, whoever starts them. Their headless shell reads none, so
/// Puppeteer is told as well; Playwright does without that sandbox anyway.
pub const VARIABLES: [(&str, &str); 2] =
    [("CHROME_EXTRA_FLAGS", "--no-sandbox --headless"), ("PUPPETEER_DANGEROUS_NO_SANDBOX", "true")];

/// How a `node_modules`, a package's folder or a virtual environment shows that it has one of the two libraries.
const LIBRARIES: [&str; 5] = [
    "playwright-core",
    "puppeteer-core",
    "node_modules/playwright-core",
    "node_modules/puppeteer-core",
    "bin/playwright",
];

/// The folders under the home that hold downloads, and how the names of those start. Playwright keeps browser
/// profiles, with their cookies, in the same folder.
const DOWNLOADS: [(&str, &[&str]); 5] = [
    (".cache/ms-playwright", &["chromium-", "chromium_headless_shell-", "firefox-", "webkit-", "ffmpeg-"]),
    ("Library/Caches/ms-playwright", &["chromium-", "chromium_headless_shell-", "firefox-", "webkit-", "ffmpeg-"]),
    (".cache/puppeteer/chrome", &["linux", "mac"]),
    (".cache/puppeteer/chrome-headless-shell", &["linux", "mac"]),
    (".cache/puppeteer/firefox", &["linux", "mac"]),
];

/// The browsers in the user's `home` that a server with this `runtime` would look for.
pub fn downloaded(runtime: &[PathBuf], home: &Path) -> Vec<PathBuf> {
    let mut browsers = Vec::new();
    for (folder, starts) in DOWNLOADS {
        // A link could have been put there to lead anywhere.
        let is_browser = |entry: &fs::DirEntry| {
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && entry.file_name().to_str().is_some_and(|name| starts.iter().any(|start| name.starts_with(start)))
        };
        let entries = fs::read_dir(home.join(folder)).into_iter().flatten().flatten();
        browsers.extend(entries.filter(is_browser).map(|entry| entry.path()));
    }
    let has_library = || runtime.iter().any(|path| LIBRARIES.iter().any(|library| path.join(library).exists()));
    if browsers.is_empty() || has_library() { browsers } else { Vec::new() }
}
