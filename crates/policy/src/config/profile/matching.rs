//! Which servers a profile is for. This goes by what the user's own entry names, never by what a server says of itself.

use std::path::Path;

use serde::Deserialize;

use crate::config::ServerConfig;
use crate::config::container::Container;
use crate::config::package::{Ecosystem, PackageRequest};
use crate::hosts;

/// A profile's `match`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Match {
    npm: Option<String>,
    pypi: Option<String>,
    /// The programs that are this server, in its package or installed by themselves.
    programs: Vec<String>,
    /// Container images, without a tag.
    images: Vec<String>,
    /// The hosts at which its makers run it.
    hosts: Vec<String>,
}

/// Something in a server's entry that tells which server it is.
pub(super) enum Clue {
    /// With the program, if the launcher is told one.
    Package(Ecosystem, String, Option<String>),
    Program(String),
    /// `node …/node_modules/PACKAGE/…`
    NodeScript(String),
    /// `python -m PACKAGE`
    PythonModule(String),
    Image(String),
    Host(String),
}

pub(super) fn clues(settings: &ServerConfig, request: Option<&PackageRequest>) -> Vec<Clue> {
    if let Some(url) = &settings.url {
        return Vec::from_iter(hosts::of_web_url(url).filter(|_| url.starts_with("https://")).map(Clue::Host));
    }
    if let Some(request) = request {
        return vec![Clue::Package(request.ecosystem, request.name().to_string(), request.program.clone())];
    }
    if let Some(container) = Container::read(settings) {
        return vec![Clue::Image(without_version(&container.image).into())];
    }
    let Some(program) = settings.command.as_ref().and_then(|command| Path::new(command).file_name()?.to_str()) else {
        return Vec::new();
    };
    let mut clues = vec![Clue::Program(program.into())];
    match &settings.args[..] {
        [script, ..] if program == "node" => {
            clues.extend(script.split("node_modules/").skip(1).filter_map(package_of).map(Clue::NodeScript));
        }
        [flag, module, ..] if flag == "-m" => clues.push(Clue::PythonModule(module.replace('_', "-"))),
        _ => {}
    }
    clues
}

impl Match {
    pub fn fits(&self, clue: &Clue) -> bool {
        match clue {
            Clue::Package(ecosystem, name, program) => {
                let package = if *ecosystem == Ecosystem::Npm { &self.npm } else { &self.pypi };
                let is_its_program = |program| self.programs.is_empty() || self.programs.contains(program);
                package.as_ref() == Some(name) && program.as_ref().is_none_or(is_its_program)
            }
            Clue::Program(name) => self.programs.contains(name),
            Clue::NodeScript(name) => self.npm.as_ref() == Some(name),
            Clue::PythonModule(name) => self.pypi.as_ref() == Some(name),
            Clue::Image(name) => self.images.contains(name),
            Clue::Host(name) => self.hosts.contains(name),
        }
    }
}

impl Clue {
    /// Whether the text of a `match` could fit it.
    pub fn is_named_in(&self, text: &str) -> bool {
        let (Self::Package(_, name, _)
        | Self::Program(name)
        | Self::NodeScript(name)
        | Self::PythonModule(name)
        | Self::Image(name)
        | Self::Host(name)) = self;
        text.split('"').any(|quoted| quoted == name)
    }

    /// How many of the entry's `args` only say what to run.
    pub fn words_before_arguments(&self) -> usize {
        match self {
            Self::NodeScript(_) => 1,
            Self::PythonModule(_) => 2,
            _ => 0,
        }
    }
}

/// The package at the start of a path inside `node_modules`.
fn package_of(path: &str) -> Option<String> {
    let (end, _) = path.match_indices('/').nth(path.starts_with('@').into())?;
    Some(path[..end].into())
}

/// A colon before the last `/` starts a registry's port, and not a tag.
fn without_version(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or_default();
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(name, _)| name)
}
