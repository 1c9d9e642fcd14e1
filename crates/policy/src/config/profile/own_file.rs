//! Reads a profile that the user or their team wrote.

use std::path::{Component, Path};

use serde_json::{Map, Value, json};

use super::Profile;
use crate::config::ConfigError;
use crate::hosts::HostGrant;

/// The keys whose whole effect is on the settings that the launch shows already, with their secrets concealed.
const SHOWN_IN_LAUNCH: [&str; 4] = ["match", "sandbox", "env", "extra_arguments"];

impl Profile {
    /// `file` is the path as the config gives it.
    pub(super) fn from_own_file(name: &str, file: &str, text: &str) -> Result<Self, ConfigError> {
        let misread = |error: toml::de::Error| {
            ConfigError::at(text, error.span().unwrap_or_default().start, error.message().into())
        };
        let profile = Self::parse(name, text).map_err(misread)?;
        for condition in profile.tools.values().flat_map(|tool| &tool.cases).map(|case| &case.when) {
            condition.program().map_err(|error| ConfigError::at(text, condition.offset, error.to_string()))?;
        }
        if let Some((value, problem)) = profile.problem() {
            return Err(ConfigError::at(text, text.find(value).unwrap_or_default(), problem));
        }

        let mut settings: Map<String, Value> = toml::from_str(text).map_err(misread)?;
        settings.retain(|key, _| !SHOWN_IN_LAUNCH.contains(&key.as_str()));
        settings.insert("path".into(), file.into());
        // The first glob that fits a tool decides, so their order is part of what is approved.
        if let Some(tools) = settings.get_mut("tools") {
            *tools = profile.tools.keys().map(|glob| json!({&glob.text: tools[&glob.text]})).collect();
        }
        Ok(Self { own_file: Some(settings), ..profile })
    }

    /// The first value that is wrong, and what is wrong with it.
    fn problem(&self) -> Option<(&str, String)> {
        let switched_on = self.hosts_with_variables.values().flatten();
        let mut hosts = self.sandbox.net.iter().chain(&self.usual_hosts).chain(switched_on);
        let wrong_host = hosts.find_map(|host| Some((host.as_str(), host.parse::<HostGrant>().err()?.to_string())));

        let data = self.data_file.iter().flat_map(|data| [&data.name, &data.in_package]);
        let stays_inside = |path: &str| {
            !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
        };
        let escaping = self.output_folder.iter().chain(data).find(|path| !stays_inside(path)).map(|path| {
            (path.as_str(), format!("`{path}` must be a relative path that stays inside its folder, such as `out`"))
        });

        let mut paths = self.sandbox.read.iter().chain(&self.sandbox.write).chain(&self.runtime);
        let empty = paths.any(String::is_empty).then(|| ("\"\"", "a path is empty. Remove it".into()));
        wrong_host.or(escaping).or(empty)
    }
}
