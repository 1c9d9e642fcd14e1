//! `toolweir console` in a lab, and a real browser to drive it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use url::Url;

use crate::served::HttpConnection;
use crate::{Lab, repository};

pub struct RunningConsole {
    child: Child,
    pub address: Url,
}

impl RunningConsole {
    pub fn new(lab: &Lab) -> Self {
        Self::on_port(lab, 0)
    }

    pub fn on_port(lab: &Lab, port: u16) -> Self {
        let mut child =
            lab.command(&["console", "--no-open", "--port", &port.to_string()]).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self { child, address: line.rsplit(' ').next().unwrap().parse().unwrap() }
    }

    /// Runs a script of `tests/real`, and returns what it printed.
    #[track_caller]
    pub fn drive(&self, lab: &Lab, script: &str) -> String {
        Lab::finish(&mut self.node(lab, script), "").exits(0).stdout
    }

    /// Runs a script that changes the world between its steps. For each `need(WORDS)` in it, `provide` gets the words,
    /// and the script goes on once that has returned.
    #[track_caller]
    pub fn drive_with(&self, lab: &Lab, script: &str, mut provide: impl FnMut(&str)) {
        let mut node =
            self.node(lab, script).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut input = node.stdin.take().unwrap();
        for need in BufReader::new(node.stdout.take().unwrap()).lines() {
            provide(&need.unwrap());
            writeln!(input).unwrap();
        }
        let ended = node.wait_with_output().unwrap();
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    }

    fn node(&self, lab: &Lab, script: &str) -> Command {
        let mut node = lab.program("node");
        node.arg(repository().join("tests/real").join(script)).args([browser(), self.address.as_str()]);
        node.arg(repository().join("target/screenshots"));
        node
    }

    pub fn process_id(&self) -> u32 {
        self.child.id()
    }
}

/// A console, and the token of a page that has opened its address.
pub struct PageApi {
    console: RunningConsole,
    token: String,
}

impl PageApi {
    pub fn new(lab: &Lab) -> Self {
        let console = RunningConsole::new(lab);
        Self { token: enter(&console.address), console }
    }

    pub fn process_id(&self) -> u32 {
        self.console.process_id()
    }

    /// Posts to the page's API. Returns the answer, or a refusal as a string.
    pub fn ask(&self, path: &str, body: Value) -> Value {
        let answer = post(&self.console.address, path, &self.token, body);
        serde_json::from_str(&answer).unwrap_or(answer.into())
    }
}

/// Opens `address` as the page does. Returns the page's token, or the refusal.
pub fn enter(address: &Url) -> String {
    post(address, "enter", address.fragment().unwrap(), json!({})).trim_matches('"').into()
}

pub fn post(address: &Url, path: &str, token: &str, body: Value) -> String {
    let headers =
        vec![("host".into(), address.authority().into()), ("authorization".into(), format!("Bearer {token}"))];
    let mut connection = HttpConnection::to(address.port().unwrap()).unwrap();
    connection.exchange(&format!("POST /api/{path}"), &headers, &body.to_string()).unwrap().body
}

impl Drop for RunningConsole {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub fn browser() -> &'static str {
    let usual = ["/usr/lib/chromium/chromium", "/opt/google/chrome/chrome"];
    usual.into_iter().find(|path| std::path::Path::new(path).exists()).expect("Chromium is installed")
}
