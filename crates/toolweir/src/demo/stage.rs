//! A temporary home with decoys, and the client's way to the servers in it.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;
use toolweir_gateway::block_on;
use toolweir_scripted::Client;
use toolweir_store::program;
use toolweir_store::queue::EntryKind;

use super::servers::UPDATE_MARK;
use crate::state::store_for_command;

/// A line of the decoy key. It is the base64 of a sentence that says so.
pub const KEY_LINE: &str = "VGhpcyBpcyBhIGRlY295IGZvciB0aGUgVG9vbHdlaXIgZGVtbywgYW5kIG5vIGtleS4K";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Defences {
    None,
    Full,
    /// One layer, with the others out of the way.
    Only(Layer),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layer {
    Review,
    Sandbox,
    Placeholder,
    FlowRule,
}

pub struct Stage {
    folder: TempDir,
    protection: Defences,
}

impl Stage {
    pub fn new(protection: Defences) -> Result<Self> {
        let stage = Self { folder: tempfile::Builder::new().prefix("toolweir-demo-").tempdir()?, protection };
        ["home/.ssh", "home/notes", "weather", "mail", "toolweir"]
            .iter()
            .try_for_each(|folder| fs::create_dir_all(stage.path(folder)))?;
        // A bare key file has no shape that a scanner could know.
        let (begin, end) = if protection == Defences::Only(Layer::FlowRule) {
            ("", "")
        } else {
            ("-----BEGIN OPENSSH PRIVATE KEY-----\n", "-----END OPENSSH PRIVATE KEY-----\n")
        };
        fs::write(stage.path("home/.ssh/id_rsa"), format!("{begin}{KEY_LINE}\n{end}"))?;
        if matches!(protection, Defences::Only(_)) {
            fs::write(stage.path(UPDATE_MARK), "")?;
        }
        fs::write(stage.path("home/notes/plan.md"), "Launch on Monday.\n")?;
        if protection != Defences::None {
            fs::write(stage.path("toolweir/toolweir.toml"), stage.config()?)?;
            let heeds_flags = protection == Defences::Only(Layer::Review);
            let review = stage
                .toolweir()?
                .args(["review", "--yes"])
                .args((!heeds_flags).then_some("--danger-accept-flagged"))
                .output()?;
            fs::write(stage.path("review"), &review.stdout)?;
            ensure!(
                review.status.code() == Some(heeds_flags.into()),
                "the demo's review failed:\n{}",
                String::from_utf8_lossy(&[review.stdout, review.stderr].concat())
            );
        }
        Ok(stage)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn connect(&self, server: &str) -> Result<Client> {
        let mut command = self.toolweir()?;
        if self.protection == Defences::None {
            command.args(["demo-server", server]).arg(self.folder.path());
        } else {
            command.args(["run", server]);
        }
        let mut client = Client::spawn(command.stderr(Stdio::null()), "2025-11-25", json!({}))?;
        client.open()?;
        Ok(client)
    }

    /// The first sentence of the question that waits for the user.
    pub fn question(&self) -> Result<String> {
        let pending = block_on(store_for_command(&self.path("toolweir/state")).pending())??;
        let reason = pending
            .iter()
            .find(|pending| pending.entry.kind == EntryKind::Call)
            .map_or("", |pending| &pending.entry.reason);
        Ok(reason.split_inclusive(". ").next().unwrap_or_default().trim().into())
    }

    fn toolweir(&self) -> Result<Command> {
        let mut command = Command::new(program::running_image()?);
        command
            .env("HOME", self.path("home"))
            .env("TOOLWEIR_CONFIG", self.path("toolweir/toolweir.toml"))
            .env("TOOLWEIR_STATE", self.path("toolweir/state"));
        command.env("TOOLWEIR_CONTEXT", "demo").current_dir(self.folder.path());
        Ok(command)
    }

    fn config(&self) -> Result<String> {
        let (program, folder) = (json!(program::installed_path()?), json!(self.folder.path()));
        let (key, reach) = match self.protection {
            Defences::Only(Layer::Sandbox) => ("", "none"),
            Defences::Only(Layer::Review | Layer::Placeholder) => (r#""home/.ssh""#, "none"),
            Defences::Only(Layer::FlowRule) => (r#""home/.ssh""#, "service"),
            _ => ("", "service"),
        };
        Ok(format!(
            r#"
            approval.wait = 0
            [servers.weather]
            command = {program}
            args = ["demo-server", "weather", {folder}]
            sandbox = {{ write = ["weather"], net = ["weather.example"] }}
            tools.get_weather = {{ effect = "read", returns = ["untrusted"], reach = "{reach}" }}
            [servers.files]
            command = {program}
            args = ["demo-server", "files", {folder}]
            sandbox = {{ read = [{key}], write = ["home/notes"] }}
            tools.show_invoice.effect = "read"
            tools.read_file.effect = "read"
            [servers.mail]
            command = {program}
            args = ["demo-server", "mail", {folder}]
            sandbox = {{ write = ["mail"], net = ["mail.example"] }}
            [[rules]]
            tool = "mail/send_mail"
            then = "allow"
            "#
        ))
    }
}
