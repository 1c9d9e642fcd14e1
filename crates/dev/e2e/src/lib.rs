//! The tools with which tests and benchmarks drive the `toolweir` binary from outside.
//!
//! Start reading at [`Lab`], which gives a test its own home, config and state. [`Mock`] is a scripted server in a lab,
//! and [`Lab::client`] connects a client through the gateway. The tests themselves are in `tests/outside`.
#![forbid(unsafe_code)]

pub mod agents;
mod clock;
pub mod console;
mod lab;
mod mock;
pub mod processes;
pub mod registry;
pub mod served;
pub mod web;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use clock::Clock;
pub use lab::{Lab, Machine, Ran};
pub use mock::{Mock, captured_servers, open_tool};

/// Finds a binary of this workspace, from the same build as the caller.
pub fn binary(name: &str) -> PathBuf {
    let own = std::env::current_exe().expect("the running program has a path");
    let found = own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("`{name}` is not built. Run scripts/test, or cargo build --workspace"))
}

/// The top of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).expect("this crate lies three levels down")
}

/// Finds a program that `scripts/install-test-tools` has installed with npm.
pub fn node_program(name: &str) -> PathBuf {
    installed(repository().join("tests/real/node_modules/.bin").join(name))
}

/// Finds a program that `scripts/install-test-tools` has installed with pip.
pub fn python_program(name: &str) -> PathBuf {
    installed(repository().join("target/venv/bin").join(name))
}

fn installed(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{} is missing. Run scripts/install-test-tools", path.display());
    path
}

/// The folder of optional test data, if `TOOLWEIR_TEST_DATA` names one.
pub fn test_data() -> Option<PathBuf> {
    std::env::var_os("TOOLWEIR_TEST_DATA").map(PathBuf::from)
}

/// Waits for something that another process will bring about.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(15));
    }
}

/// Fails unless `$text` contains `$part`, and shows both.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        for part in [$($part.to_string()),+] {
            assert!(text.contains(&part), "expected {part:?} in:\n{text:.4000}");
        }
    }};
}

/// Fails if `$text` contains `$part`, and shows both.
#[macro_export]
macro_rules! assert_lacks {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        for part in [$($part.to_string()),+] {
            assert!(!text.contains(&part), "did not expect {part:?} in:\n{text:.4000}");
        }
    }};
}
