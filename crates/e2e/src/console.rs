//! `toolweir console` in a lab, and a real browser to drive it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use url::Url;

use crate::{Lab, repository};

pub struct Console {
    child: Child,
    pub address: Url,
}

impl Console {
    pub fn new(lab: &Lab) -> Self {
        let mut child = lab.command(&["console", "--no-open"]).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self { child, address: line.rsplit(' ').next().unwrap().parse().unwrap() }
    }

    /// Runs a script of `tests/real`, and returns what it printed.
    #[track_caller]
    pub fn drive(&self, lab: &Lab, script: &str) -> String {
        let mut node = lab.program("node");
        node.arg(repository().join("tests/real").join(script)).args([browser(), self.address.as_str()]);
        Lab::finish(node.arg(repository().join("target/screenshots")), "").exits(0).stdout
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub fn browser() -> &'static str {
    let usual = ["/usr/lib/chromium/chromium", "/opt/google/chrome/chrome"];
    usual.into_iter().find(|path| std::path::Path::new(path).exists()).expect("Chromium is installed")
}
