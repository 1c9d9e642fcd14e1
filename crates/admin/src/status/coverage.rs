//! Which of a local server's code Toolweir would notice a change to.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::pins::lock::Pins;
use toolweir_sandbox::{LocalMachine, Scripts};

use crate::text::count;

const FILES_SHOWN: usize = 3;

/// The code that a server's pins cover. It is displayed as whole sentences.
pub struct Coverage {
    packages: usize,
    files: Vec<PathBuf>,
}

impl Coverage {
    /// What `pins` cover. Without them, what a review would pin of the server's files.
    pub fn of(machine: &LocalMachine, settings: &ServerConfig, pins: Option<&Pins>) -> Self {
        let has = |is_script| pins.is_none_or(|pins| pins.program.keys().any(|key| Scripts::is_key(key) == is_script));
        let own = PackageRequest::read(settings).is_none().then(|| machine.program_file(settings)).flatten();
        let own = own.filter(|file| has(false) && !Scripts::is_wrapper(file));
        let mut scripts = if has(true) { Scripts::of(settings).files } else { Vec::new() };
        scripts.retain(|script| script.canonicalize().ok() != own && Some(script) != own.as_ref());
        let packages = pins.and_then(|pins| pins.package.as_ref()).map_or(0, |pin| pin.versions().len());
        Self { packages, files: own.into_iter().chain(scripts).collect() }
    }

    pub(crate) fn of_scripts(settings: &ServerConfig) -> Self {
        Self { packages: 0, files: Scripts::of(settings).files }
    }

    pub fn is_empty(&self) -> bool {
        self.packages == 0 && self.files.is_empty()
    }
}

impl Display for Coverage {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return out.write_str("Toolweir cannot check its code, so a change to that code runs without your review.");
        }
        let mut sentences = Vec::new();
        if self.packages > 0 {
            sentences.push(format!("Only the approved code runs: {} locked by hash.", count(self.packages, "package")));
        }
        if !self.files.is_empty() {
            let mut files: Vec<_> =
                self.files.iter().take(FILES_SHOWN).map(|file| file.display().to_string()).collect();
            if self.files.len() > FILES_SHOWN {
                files.push(count(self.files.len() - FILES_SHOWN, "more file"));
            }
            let files = files.join(", ");
            sentences.push(format!(
                "A change to {files} blocks it until you review it. Other files that it loads are not checked."
            ));
        }
        out.write_str(&sentences.join(" "))
    }
}
