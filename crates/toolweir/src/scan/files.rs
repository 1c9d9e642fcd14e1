//! Tells a client's config from a saved list, and reads either.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use toolweir_clients::{ClientApp, ClientFile};
use toolweir_policy::pins::lock::{Definition, ListKind};
use toolweir_store::Places;

use super::{ScanSubject, servers};
use crate::setup::init::client_config::read_and_parse;

pub async fn read(places: &Places, path: &Path, starts: bool) -> Result<Vec<ScanSubject>> {
    let (text, content) = read_and_parse(path)?;
    text.with_context(|| format!("there is no file {}", path.display()))?;
    let whole = std::path::absolute(path)?;
    if whole == places.config {
        return servers::configured(places, starts).await;
    }
    if let Some(client) = ClientApp::of_file(&whole, &content) {
        let file = ClientFile { client, path: whole };
        let entries = file.entries(&content, file.project(&places.home));
        return servers::of_client(places, path, &entries, starts).await;
    }
    let server = path.file_stem().unwrap_or_default().to_string_lossy().into();
    let mut subject = ScanSubject { file: path.into(), server, definitions: Vec::new(), findings: Vec::new() };
    if !collect(&content, Some(ListKind::Tools), &mut subject) {
        bail!(
            "{} is neither a client's config nor a saved list. Give a file with a map of servers, or with a \
             `tools` array",
            path.display()
        );
    }
    Ok(vec![subject])
}

/// Collects the definitions anywhere in `value`, since a list may be saved bare, as a result or inside a whole exchange.
/// Returns whether there was a list.
fn collect(value: &Value, kind: Option<ListKind>, subject: &mut ScanSubject) -> bool {
    let mut has_list = false;
    for item in value.as_array().into_iter().flatten() {
        match kind.and_then(|kind| item[kind.identifier()].as_str()) {
            Some(name) => subject.definitions.push((kind, name.into(), Definition::new(&item.to_string()))),
            None if collect(item, None, subject) => {}
            None => continue,
        }
        has_list = true;
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        let kind = ListKind::ALL.into_iter().find(|kind| kind.key() == key);
        if ["instructions", "serverInfo", "resources"].contains(&key.as_str()) {
            subject.definitions.push((None, key.clone(), Definition::new(&member.to_string())));
        }
        has_list |= collect(member, kind, subject) || (kind.is_some() && member.as_array().is_some_and(Vec::is_empty));
    }
    has_list
}
