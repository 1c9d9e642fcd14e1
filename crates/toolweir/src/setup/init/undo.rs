//! `toolweir init --undo`: the clients start their servers directly again.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use serde_json::Value;
use toolweir_clients::{ClientApp, ClientFile, DocumentError, FileFormat, PROJECT_CONFIG, ServerEntry, take_back};
use toolweir_inspect::hidden::visible;
use toolweir_sandbox::Home;
use toolweir_store::{Places, read_text, replace_file, resolve_path};

use super::backups::Backup;
use super::client_config::{ClientConfig, configured_settings, is_tracked};
use super::{keyring, project, report_skipped};
use crate::Status;
use crate::terminal::{confirm, out};

/// Which files to put back.
pub struct UndoScope<'a> {
    pub client: Option<&'a ClientApp>,
    pub file: Option<&'a Path>,
    pub in_all_projects: bool,
    pub may_ask: bool,
}

pub fn run(places: &Places, scope: &UndoScope<'_>) -> Result<Status> {
    let (here, mut status, mut is_any) = (project::folders(&places.home)?, Status::Fine, false);
    let mut project_configs = BTreeSet::new();
    for backup in Backup::all(places)?.iter().filter(|backup| scope.covers(places, backup)) {
        let (path, project) = (visible(&backup.path.to_string_lossy()).into_owned(), project_of(places, &backup.path));
        if scope.file.is_none()
            && !scope.in_all_projects
            && project.as_ref().is_some_and(|project| !here.contains(project))
        {
            out!("{path} belongs to another project and stays guarded. Undo it from there, or add --all.");
            continue;
        }
        match restore(places, backup, scope.may_ask)
            .with_context(|| format!("cannot restore {}", backup.path.display()))
        {
            Ok(outcome) => (status, is_any) = (status.max(outcome), true),
            Err(error) => status = report_skipped(&error),
        }
        project_configs.extend(project.map(|project| project.join(PROJECT_CONFIG)).filter(|config| config.exists()));
    }
    if !is_any {
        out!("Nothing was undone, since `toolweir init` has changed no file that this command covers.");
        return Ok(status);
    }
    show_stored_data(places)?;
    for config in project_configs.iter().chain([&places.config]).filter(|config| config.exists()) {
        out!("{} and its lock stay. Delete them if you no longer need them.", visible(&config.to_string_lossy()));
    }
    out!("Restart your clients. They will then start their servers directly, without Toolweir.");
    Ok(status)
}

/// Says where the servers' data is, and where they will look for it from now on.
fn show_stored_data(places: &Places) -> Result<()> {
    let shown = |path: &Path| visible(&path.to_string_lossy()).into_owned();
    let mut homes: BTreeSet<_> = Home::with_data(places).collect();
    for server in places.catalog().iter().flat_map(|catalog| catalog.servers.values()) {
        let data = server.settings.builtin.as_ref().and_then(|profile| profile.data_file.as_ref());
        let Some(((own, direct), data)) = Home::data_files(places, server).zip(data) else { continue };
        homes.retain(|home| !own.starts_with(home));
        let copy = direct.map(|direct| format!("copy that over {}, or ", shown(&direct))).unwrap_or_default();
        out!(
            "What `{}` stored meanwhile is in {}. To keep it, {copy}set {} to that path in its entry.",
            visible(&server.name),
            shown(&own),
            data.variable
        );
    }
    for home in homes {
        out!(
            "What a server stored meanwhile stays in {}, which was its `~`. To keep a file, copy it to the same \
             place in {}.",
            shown(&home),
            shown(&places.home)
        );
    }
    Ok(())
}

impl UndoScope<'_> {
    fn covers(&self, places: &Places, backup: &Backup) -> bool {
        let owns = |client: &ClientApp| match &backup.client {
            Some(name) => name == client.name,
            None => client.owns(&places.home, &backup.path),
        };
        // A file in an unusual place may be anyone's.
        let is_clients = || self.client.is_none_or(|client| owns(client) || !ClientApp::ALL.iter().any(owns));
        self.file.map_or_else(is_clients, |file| {
            file == backup.path
                || resolve_path(file).is_ok_and(|file| resolve_path(&backup.path).is_ok_and(|own| own == file))
        })
    }
}

/// The project that a client's file belongs to, or `None` if it is the user's own.
fn project_of(places: &Places, path: &Path) -> Option<PathBuf> {
    let files = ClientApp::ALL.iter().map(|client| ClientFile { client, path: path.into() });
    if files.clone().any(|file| file.client.is_user_file(&places.home, path)) {
        return None;
    }
    let usual = files.clone().find_map(|file| file.project(&places.home).map(Path::to_owned));
    usual
        .or_else(|| project::repository_of(path, &places.home).map(Path::to_owned))
        .and_then(|project| std::path::absolute(project).ok())
}

/// The file's text with every change of `init` taken back. `None` if there was no such file.
pub fn original_text(backup: &Backup, current: Option<String>) -> Result<Option<String>> {
    backup.steps()?.into_iter().rev().try_fold(current, |text, (before, after)| match text {
        Some(text) if text != after => take_back_change(backup, &text, &before.unwrap_or_default(), &after)
            .map(Some)
            .map_err(|why| Error::msg(format!("{why}. Its earlier text is in {}", backup.file.display()))),
        text => Ok(text.and(before)),
    })
}

fn take_back_change(backup: &Backup, text: &str, before: &str, after: &str) -> Result<String, DocumentError> {
    let format = FileFormat::of(&backup.path);
    let (mut content, before, after) = (format.parse(text)?, format.parse(before)?, format.parse(after)?);
    match clients_of(backup, &after).first() {
        Some(client) => ClientFile { client, path: backup.path.clone() }.take_back(&mut content, &before, &after),
        None => take_back(&mut content, &before, &after),
    }
    format.rewrite(text, &content)
}

/// Each client whose list of servers this may be.
fn clients_of(backup: &Backup, content: &Value) -> Vec<&'static ClientApp> {
    let named = backup.client.as_deref().and_then(ClientApp::named);
    named.map_or_else(|| ClientApp::all_of_file(&backup.path, content), |client| vec![client])
}

/// Restores one file. If an entry has to stay guarded, the status is a failure, and the backup is kept for another try.
fn restore(places: &Places, backup: &Backup, may_ask: bool) -> Result<Status> {
    let (path, format) = (&backup.path, FileFormat::of(&backup.path));
    let (current, mut status) = (read_text(path)?, Status::Fine);
    match original_text(backup, current.clone())? {
        Some(text) => {
            let mut content = format.parse(&text)?;
            let readings: Vec<_> = clients_of(backup, &content)
                .into_iter()
                .map(|client| ClientConfig::of_text(places, path, client, text.clone()))
                .collect::<Result<_>>()?;
            if let Some(first) = readings.first() {
                let mut guarded = ClientConfig::of_text(places, path, first.file.client, current.unwrap_or_default())?;
                for entry in std::mem::take(&mut guarded.entries).iter().filter(|entry| entry.is_guarded()) {
                    let before = content.clone();
                    if let Err(error) = update_restored_entry(places, &readings, entry, &mut content, may_ask) {
                        content = before;
                        *entry.value_in(&mut content) = entry.value_in(&mut guarded.content).clone();
                        status = report_skipped(&error.context(format!(
                            "`{}` in {} stays guarded",
                            entry.name(),
                            path.display()
                        )));
                    }
                }
            }
            replace_file(path, format.rewrite(&text, &content)?.as_bytes())?;
        }
        None if path.exists() => fs::remove_file(path)?,
        None => {}
    }
    if status == Status::Fine {
        fs::remove_file(&backup.file)?;
    }
    out!("Restored {}.", visible(&path.to_string_lossy()));
    Ok(status)
}

/// Gives a restored entry what the config says today, so that no old token or version comes back.
///
/// `readings` has the restored file as each client that it may belong to would read it.
fn update_restored_entry(
    places: &Places,
    readings: &[ClientConfig],
    guarded: &ServerEntry,
    content: &mut Value,
    may_ask: bool,
) -> Result<()> {
    let same = |entry: &&ServerEntry| entry.keys == guarded.keys && !entry.is_guarded();
    let originals: Vec<_> =
        readings.iter().filter_map(|found| Some((found, found.entries.iter().find(same)?))).collect();
    let Some(&(found, original)) = originals.first() else { return Ok(()) };
    let (server, config) = found.served_by(places, guarded)?;
    let Some(settings) = configured_settings(&config, server)? else {
        let gone = format!("`{}` is no longer in {}", visible(server), visible(&config.config.to_string_lossy()));
        let question =
            format!("{gone}, so its token may have been replaced. Put back the one that it had before `init`?");
        ensure!(
            !keyring::has_tokens(&original.settings) || (may_ask && confirm(&question).unwrap_or(false)),
            "{gone}, so the token in the backup may be an old one. Delete the entry, or run `toolweir init --undo` \
             again and answer yes"
        );
        return Ok(());
    };
    let wanted = keyring::with_secrets_filled_in(&settings, original)?;
    let is_current = |entry: &ServerEntry| {
        let (own, wanted_oauth) = (&entry.settings, &wanted.oauth);
        let is_kept =
            |own: &Option<String>, wanted: &Option<String>| own.is_none() || wanted.is_none() || own == wanted;
        entry.starts(&wanted)
            && (wanted.cwd.is_none() || own.cwd == wanted.cwd)
            && is_kept(&own.oauth.client_id, &wanted_oauth.client_id)
            && is_kept(&own.oauth.client_secret, &wanted_oauth.client_secret)
    };
    if originals.iter().any(|(_, entry)| is_current(entry)) {
        return Ok(());
    }
    let change = format!("Its settings have changed in {}", config.config.display());
    let is_stored = settings.secrets.values().any(|secret| !secret.from.starts_with("env:"));
    ensure!(
        !(is_stored && is_tracked(&found.file.path)),
        "{change}, and its secret must not go into a file that git tracks. Edit the entry yourself"
    );
    let is_written = found.file.client.update(content, original, &wanted).is_some();
    ensure!(
        is_written && found.entries_in(content).iter().find(same).is_some_and(is_current),
        "{change} in a way that this client's file cannot say. Edit the entry yourself"
    );
    out!("`{}` gets the settings that it has today in Toolweir's config.", visible(guarded.name()));
    Ok(())
}
