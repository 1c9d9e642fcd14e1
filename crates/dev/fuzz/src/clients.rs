//! A client's file is rewritten with every server guarded and can be taken back, or else is left alone.

use std::collections::BTreeMap;

use toolweir_clients::{ClientApp, ClientFile, FileFormat, take_back};

/// A client's name on the first line, and then its file.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Some((client, text)) = text.split_once('\n').and_then(|(name, text)| Some((ClientApp::named(name)?, text)))
    else {
        return;
    };
    let format =
        [("codex", FileFormat::Toml), ("goose", FileFormat::Yaml)].into_iter().find(|(name, _)| *name == client.name);
    let (format, file) =
        (format.map_or(FileFormat::Json, |(_, format)| format), ClientFile { client, path: "file".into() });
    // An entry can name any file of this machine as its `envFile`.
    let Some(before) = format.parse(text).ok().filter(|content| !content.to_string().contains("envFile")) else {
        return;
    };
    let (entries, mut after) = (file.entries(&before, None), before.clone());
    for entry in &entries {
        client.guard(&mut after, entry, &["toolweir", "run", entry.name()].map(String::from), BTreeMap::new());
    }
    let Ok(rewritten) = format.rewrite(text, &after) else { return };
    let mut content = format.parse(&rewritten).unwrap();
    let guarded = file.entries(&content, None).into_iter().filter(|entry| entry.is_guarded());
    assert_eq!(guarded.count(), entries.len());
    take_back(&mut content, &before, &after);
    assert_eq!(content, before);
}
