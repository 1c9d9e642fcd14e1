//! Which project the working directory belongs to.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use toolweir_clients::{ClientFile, GuardedTarget, PROJECT_CONFIG};

use super::client_config::read_and_parse;

/// The working directory, and the folders above it in the same git repository. Clients look for their files there too.
pub fn folders(home: &Path) -> Result<Vec<PathBuf>> {
    let here = std::env::current_dir()?;
    let above = repository_of(&here, home).map_or(0, |root| here.components().count() - root.components().count());
    Ok(here.ancestors().take(above + 1).map(Path::to_owned).collect())
}

/// A home that is a repository of dotfiles does not make one project of everything in it.
pub fn repository_of<'a>(path: &'a Path, home: &Path) -> Option<&'a Path> {
    path.ancestors().take_while(|folder| *folder != home).find(|folder| folder.join(".git").exists())
}

/// For `run SERVER --config toolweir.toml`: the folder above this one whose client's file says so, if there is one.
///
/// A client that is started in a subfolder finds the project's entry, but runs it in the subfolder. A `toolweir.toml`
/// there counts only if a file there has that entry too, since the client would then have taken it from there.
pub fn of_entry(server: &str) -> Result<Option<PathBuf>> {
    let here = std::env::current_dir()?;
    let with_config: Vec<_> = here.ancestors().filter(|folder| folder.join(PROJECT_CONFIG).is_file()).collect();
    if with_config.iter().all(|folder| *folder == here) {
        return Ok(None);
    }
    // Anyone can put files into a folder such as /tmp.
    let owners = [rustix::process::geteuid().as_raw(), here.metadata()?.uid()];
    let is_own = |path: &Path| path.metadata().is_ok_and(|file| owners.contains(&file.uid()));
    let names_it = |file: &ClientFile| {
        let entries = read_and_parse(&file.path).map(|(_, content)| file.entries(&content, None)).unwrap_or_default();
        is_own(&file.path)
            && entries
                .iter()
                .any(|entry| entry.target() == Some(GuardedTarget { server, config: Some(PROJECT_CONFIG) }))
    };
    let clients_in = |folder: &Path| -> BTreeSet<_> {
        ClientFile::in_folder(folder).filter(names_it).map(|file| file.client.name).collect()
    };
    let projects = with_config.into_iter().filter(|folder| is_own(&folder.join(PROJECT_CONFIG)));
    let mut projects = projects.map(|folder| (folder, clients_in(folder))).filter(|(_, clients)| !clients.is_empty());
    let Some((nearest, clients)) = projects.next() else { return Ok(None) };
    for (outer, outer_clients) in projects {
        ensure!(
            outer_clients.is_subset(&clients),
            "both {} and {} have an entry for `{server}` and a {PROJECT_CONFIG}, for different clients, so it is not \
             clear which is meant. Rename the server in one of them",
            nearest.display(),
            outer.display()
        );
    }
    Ok(Some(nearest.to_owned()))
}
