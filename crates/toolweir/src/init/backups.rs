//! Every change that `init` makes to a client's file, kept so that it can be undone.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use toolweir_clients::{Format, take_back};
use toolweir_inspect::hidden::visible;
use toolweir_store::{Places, create_private_folder, read_text, replace_file};
use toolweir_wire::Digest;

use crate::terminal::out;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Backup {
    version: u32,
    path: PathBuf,
    /// The text before and after each run, oldest first. None if there was no file.
    steps: Vec<(Option<String>, String)>,
}

/// The backup is on disk before the file changes.
pub fn replace(places: &Places, path: &Path, before: Option<String>, after: String) -> Result<()> {
    ensure!(
        read_text(path)? == before,
        "{} changed meanwhile. Close its client and run `toolweir init` again",
        path.display()
    );
    let folder = places.state.join("backups");
    create_private_folder(&folder)?;
    let file = folder.join(Digest::of(&[path.as_os_str().as_encoded_bytes()]).short(32) + ".json");
    let mut backup =
        if file.exists() { read(&file)? } else { Backup { version: VERSION, path: path.into(), steps: Vec::new() } };
    backup.steps.push((before, after.clone()));
    replace_file(&file, &serde_json::to_vec(&backup)?)?;
    Ok(replace_file(path, after.as_bytes())?)
}

pub fn undo(places: &Places, is_chosen: impl Fn(&Path) -> bool) -> Result<()> {
    let files = fs::read_dir(places.state.join("backups")).into_iter().flatten().flatten().map(|file| file.path());
    let mut is_any = false;
    for file in files.filter(|file| file.extension().is_some_and(|ending| ending == "json")) {
        let Backup { path, steps, .. } = read(&file)?;
        if !is_chosen(&path) {
            continue;
        }
        let text = steps.into_iter().rev().try_fold(read_text(&path)?, |text, (before, after)| match text {
            Some(text) if text != after => {
                merged(Format::of(&path), &text, &before.unwrap_or_default(), &after).map(Some)
            }
            text => Ok(text.and(before)),
        });
        match text.map_err(|why| {
            anyhow!("cannot restore {}: {why}. Its earlier text is in {}", path.display(), file.display())
        })? {
            Some(text) => replace_file(&path, text.as_bytes())?,
            None if path.exists() => fs::remove_file(&path)?,
            None => {}
        }
        fs::remove_file(&file)?;
        out!("Restored {}.", visible(&path.to_string_lossy()));
        is_any = true;
    }
    let homes = fs::read_dir(places.state.join("homes")).into_iter().flatten().flatten().map(|home| home.path());
    for home in homes.filter(|home| is_any && fs::read_dir(home).is_ok_and(|mut files| files.next().is_some())) {
        out!(
            "What a server stored meanwhile stays in {}. Copy it over if you want it.",
            visible(&home.to_string_lossy())
        );
    }
    out!(
        "{}",
        if is_any { "Toolweir's own config is as it was. Restart your clients." } else { "There is nothing to undo." }
    );
    Ok(())
}

fn merged(format: Format, text: &str, before: &str, after: &str) -> Result<String, String> {
    let mut content = format.parse(text)?;
    take_back(&mut content, &format.parse(before)?, &format.parse(after)?);
    format.rewrite(text, &content)
}

fn read(file: &Path) -> Result<Backup> {
    let backup: Backup = serde_json::from_slice(&fs::read(file)?)
        .with_context(|| format!("the backup {} is damaged", file.display()))?;
    ensure!(backup.version <= VERSION, "the backup {} is from a newer Toolweir. Upgrade this one", file.display());
    Ok(backup)
}
