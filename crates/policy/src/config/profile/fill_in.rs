//! Fills in the grants, variables and arguments that a server's table leaves unsaid.

use std::path::Path;

use indexmap::IndexSet;

use super::Profile;
use crate::config::{Grants, SecretConfig, ServerConfig};
use crate::hosts;

impl Profile {
    /// `arguments` are the server's own, without its launcher's. `home` is the user's home folder, which no profile
    /// grants for the sake of one data file.
    pub(super) fn fill_in(&self, settings: &mut ServerConfig, arguments: &[String], home: &Path) {
        let mut write = self.sandbox.write.clone();
        if self.paths_in_arguments {
            write.extend(arguments.iter().filter(|argument| !argument.starts_with('-')).cloned());
            if write.is_empty() && !settings.sandbox.danger_unconfined {
                write.push(Grants::ROOTS.into());
                let granted = settings.sandbox.paths().cloned().collect::<Vec<_>>();
                settings.args.extend(if granted.is_empty() { write.clone() } else { granted });
            }
        }
        if !self.repository_flags.is_empty() {
            write.push(
                self.repository_flags.iter().find_map(|flag| value_of(flag, arguments)).unwrap_or(Grants::ROOTS).into(),
            );
        }
        write.extend(
            self.database.iter().map(|(flag, usual)| folder_of(value_of(flag, arguments).unwrap_or(usual), home)),
        );
        if let Some(data) = &self.data_file {
            match settings.env.get(&data.variable).filter(|path| path.contains('/') || path.contains('$')) {
                Some(path) => write.push(folder_of(path, home)),
                None => settings.sandbox.lasting_home = Some(true),
            }
        }
        if settings.sandbox.paths().next().is_none() {
            settings.sandbox.read.clone_from(&self.sandbox.read);
            settings.sandbox.write = write;
        }

        let net = self.hosts(settings, arguments);
        let net = settings.sandbox.net.get_or_insert(net);
        let hosts = self.hosts_for_credentials(net);
        for name in self.credentials.iter().filter(|name| settings.env.contains_key(*name) && !hosts.is_empty()) {
            settings.secrets.entry(name.clone()).or_insert_with(|| SecretConfig {
                from: "env".into(),
                hosts: hosts.clone(),
                header: None,
            });
        }

        settings.sandbox.lasting_home = settings.sandbox.lasting_home.or(self.sandbox.lasting_home);
        settings.sandbox.unix_sockets |= self.sandbox.unix_sockets;
        for (name, value) in &self.env {
            settings.env.entry(name.clone()).or_insert_with(|| value.clone());
        }
        if !settings.sandbox.danger_unconfined {
            settings.args.extend(self.extra_arguments.iter().filter(|extra| !arguments.contains(extra)).cloned());
        }
    }

    /// The hosts that a server with these settings needs.
    fn hosts(&self, settings: &ServerConfig, arguments: &[String]) -> Vec<String> {
        let in_arguments = arguments.iter().filter(|_| self.hosts_in_arguments).filter_map(|argument| {
            if argument.starts_with('-') { Some(argument.split_once('=')?.1) } else { Some(argument.as_str()) }
        });
        let in_variables = self.hosts_in_variables.iter().filter_map(|name| Some(settings.env.get(name)?.as_str()));
        let named: Vec<_> = in_arguments.chain(in_variables).filter_map(hosts::of_address).collect();
        let services = if named.is_empty() { &self.usual_hosts } else { &named };
        let switched_on = self.hosts_with_variables.iter().filter(|(name, _)| settings.env.contains_key(*name));
        let all = self.sandbox.net.iter().chain(services).chain(switched_on.flat_map(|(_, hosts)| hosts));
        all.cloned().collect::<IndexSet<_>>().into_iter().collect()
    }
}

fn value_of<'a>(flag: &str, arguments: &'a [String]) -> Option<&'a str> {
    let joined = arguments.iter().find_map(|argument| argument.strip_prefix(flag)?.strip_prefix('='));
    joined.or_else(|| arguments.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].as_str()))
}

/// What to grant for a data file: its folder, since its journal and drafts go there too. If that folder is a home or a
/// project, it is too much, and only the file is granted.
fn folder_of(file: &str, home: &Path) -> String {
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    let depth = folder.split('/').filter(|part| !part.is_empty()).count();
    let is_home = folder == "/root" || (depth <= 2 && (folder.starts_with("/home") || folder.starts_with("/Users")));
    if is_home || home.starts_with(folder) || ["", ".", "~", "${HOME}"].contains(&folder) {
        file.into()
    } else {
        folder.into()
    }
}
