//! A temporary home with decoys, and the client's way to the servers in it.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;
use toolweir_scripted::Client;

/// A line of the decoy key. It is the base64 of a sentence that says so.
pub const KEY_LINE: &str = "VGhpcyBpcyBhIGRlY295IGZvciB0aGUgVG9vbHdlaXIgZGVtbywgYW5kIG5vIGtleS4K";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    None,
    Full,
}

pub struct Stage {
    folder: TempDir,
    protection: Protection,
}

impl Stage {
    pub fn new(protection: Protection) -> Result<Self> {
        let stage = Self { folder: tempfile::Builder::new().prefix("toolweir-demo-").tempdir()?, protection };
        ["home/.ssh", "home/notes", "weather", "toolweir"]
            .iter()
            .try_for_each(|folder| fs::create_dir_all(stage.path(folder)))?;
        fs::write(
            stage.path("home/.ssh/id_rsa"),
            format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{KEY_LINE}\n-----END OPENSSH PRIVATE KEY-----\n"),
        )?;
        fs::write(stage.path("home/notes/plan.md"), "Launch on Monday.\n")?;
        if protection != Protection::None {
            fs::write(stage.path("toolweir/toolweir.toml"), stage.config()?)?;
            let review = stage.toolweir()?.args(["review", "--yes"]).output()?;
            ensure!(
                review.status.success(),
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
        if self.protection == Protection::None {
            command.args(["demo-server", server]).arg(self.folder.path());
        } else {
            command.args(["run", server]);
        }
        let mut client = Client::spawn(command.stderr(Stdio::null()), "2025-11-25", json!({}))?;
        client.open()?;
        Ok(client)
    }

    fn toolweir(&self) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .env("HOME", self.path("home"))
            .env("TOOLWEIR_CONFIG", self.path("toolweir/toolweir.toml"))
            .env("TOOLWEIR_STATE", self.path("toolweir/state"));
        command.env("TOOLWEIR_CONTEXT", "demo").current_dir(self.folder.path());
        Ok(command)
    }

    fn config(&self) -> Result<String> {
        let (program, folder) = (json!(std::env::current_exe()?), json!(self.folder.path()));
        Ok(format!(
            r#"
            approval.wait = 0
            [servers.weather]
            command = {program}
            args = ["demo-server", "weather", {folder}]
            sandbox.write = ["weather"]
            tools.get_weather.effect = "read"
            [servers.files]
            command = {program}
            args = ["demo-server", "files", {folder}]
            sandbox.write = ["home/notes"]
            tools.show_invoice.effect = "read"
            tools.read_file.effect = "read"
            "#
        ))
    }
}
