//! Proposes paths and hosts that a server seems to need, and writes those that the user agrees to into the config.

use std::path::Path;

use toolweir_paths::{absolute, expand};
use toolweir_policy::config::ServerConfig;
use toolweir_policy::hosts;
use toolweir_sandbox::is_source;
use toolweir_store::Places;
use toolweir_store::edits::{self, extend_list};

use crate::AdminError;

/// One thing that a sandboxed server may touch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Grant {
    Read(String),
    /// It may read there too.
    Write(String),
    Host(String),
}

impl Grant {
    /// The path or the host.
    pub fn subject(&self) -> &str {
        let (Self::Read(subject) | Self::Write(subject) | Self::Host(subject)) = self;
        subject
    }

    /// What the server would do with the subject.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Write(_) => "read and write",
            Self::Host(_) => "connect to",
        }
    }

    /// Says why a review brings this up.
    pub fn reason_to_propose(&self) -> String {
        format!("Its settings name {}, which its sandbox keeps from it.", self.subject())
    }

    /// Says how to grant this by editing the config, for a user who was not asked.
    pub fn advice(&self) -> String {
        format!("If it should {} that, add it to its `sandbox.{}` in the config.", self.verb(), self.key())
    }

    fn key(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Write(_) => "write",
            Self::Host(_) => "net",
        }
    }

    /// Writes it into the config only. The review that is under way approves it with the rest of the launch.
    pub(crate) fn add_to_config(&self, places: &Places, server: &str) -> Result<(), AdminError> {
        Ok(extend_list(places, &["servers", server, "sandbox"], self.key(), &[], &[self.subject().into()])?)
    }
}

/// Lets an approved server connect to one more host, with no further review.
pub fn grant_host(places: &Places, server: &str, host: &str) -> Result<(), AdminError> {
    Ok(edits::grant_host(places, server, host)?)
}

/// Lets models read these sites without a question, whatever they have read before.
pub fn allow_sites(places: &Places, hosts: &[String]) -> Result<(), AdminError> {
    Ok(extend_list(places, &["context"], "hosts", &[], hosts)?)
}

/// The paths and hosts that a server's arguments and variables name, and that it has no grant for. A server with a
/// built-in profile gets none, since the profile knows what it needs.
pub(crate) fn propose(settings: &ServerConfig) -> Vec<Grant> {
    if settings.builtin.is_some() {
        return Vec::new();
    }
    let arguments = settings.args.iter().map(|argument| {
        argument.split_once('=').filter(|_| argument.starts_with('-')).map_or(argument.as_str(), |(_, value)| value)
    });
    let values = arguments.chain(settings.env.values().map(String::as_str));
    let mut proposed: Vec<_> = values.filter_map(|value| propose_for(settings, value)).collect();
    proposed.dedup();
    proposed
}

fn propose_for(settings: &ServerConfig, value: &str) -> Option<Grant> {
    let expanded = expand(value).ok()?;
    if expanded.contains("://") {
        return hosts::of_address(&expanded)
            .filter(|host| !settings.hosts().any(|known| known == host))
            .map(Grant::Host);
    }
    let path = absolute(&expanded, &std::env::current_dir().ok()?);
    let is_granted = settings.sandbox.paths().any(|grant| path.starts_with(absolute(grant, Path::new("/"))));
    let is_data =
        expanded.starts_with(['/', '~', '.']) && path.exists() && !is_source(&path) && path.parent().is_some();
    (is_data && !is_granted)
        .then(|| Grant::Read(if value.starts_with('.') { path.display().to_string() } else { value.into() }))
}
