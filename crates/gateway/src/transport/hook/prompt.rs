//! Labels the context with what a client pulls into a prompt, for which it runs no tool.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use toolweir_engine::{Caller, Engine};
use toolweir_policy::Refusal;
use toolweir_policy::builtin::prompt::{EDITOR_VARIABLES, Prompt, check_mentioned, is_from_inlining_command, mentions};
use toolweir_policy::decide::provenance::Provenance;
use toolweir_wire::{Doc, Json, array, quote};

use super::folder_of;

/// More of a file than any client puts into a prompt.
const LONGEST_FILE: u64 = 1 << 20;

/// How deep Gemini CLI's commands are looked for in their folders.
const COMMAND_DEPTH: usize = 4;

pub async fn label_inlined(caller: &Caller, event: Json<'_>) -> Result<(), Refusal> {
    let (Engine { places, paths, .. }, folder) = (&*caller.engine, folder_of(event));
    let text = event.get("prompt").as_str().unwrap_or_default();
    let mut prompt = Prompt::read(&text);
    if event.get("hook_event_name").is("BeforeAgent")
        && [&folder, &places.home].iter().any(|base| has_made(&base.join(".gemini/commands"), &text, COMMAND_DEPTH))
    {
        prompt = Prompt { typed: "", inlined: &text };
    }
    caller.note_typed(prompt.typed).await?;

    let mut files: Vec<PathBuf> =
        mentions(&text).iter().filter_map(|path| paths.real_from(&folder, path)).filter(|path| path.exists()).collect();
    files.sort();
    files.dedup();
    if let Some(state) = paths.real(&places.state.to_string_lossy()) {
        check_mentioned(&files, &state)?;
    }
    let has_editor = EDITOR_VARIABLES.iter().any(|name| std::env::var_os(name).is_some());
    if files.is_empty() && prompt.inlined.is_empty() && !prompt.calls_command() && !has_editor {
        return Ok(());
    }
    for text in std::iter::once(prompt.inlined.into()).chain(files.iter().filter_map(|file| text_of(file))) {
        let text = Doc::parse(array([quote(&text)])).expect("a quoted text is JSON");
        drop(caller.inspect(Provenance::of_inlined(), text.root()).await?);
    }
    caller.label_files_read(files).await
}

/// Whether one of the Gemini CLI commands at `path` has pulled something into `prompt`.
fn has_made(path: &Path, prompt: &str, depth: usize) -> bool {
    if path.extension().is_some_and(|extension| extension == "toml") {
        return text_of(path).is_some_and(|command| is_from_inlining_command(prompt, &command));
    }
    depth > 0
        && fs::read_dir(path).into_iter().flatten().flatten().any(|entry| has_made(&entry.path(), prompt, depth - 1))
}

/// `None` for a folder, a binary file, or a pipe or a device, whose reading could block.
fn text_of(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(Some(path).filter(|path| path.is_file())?).ok()?.take(LONGEST_FILE).read_to_end(&mut bytes).ok()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into())
}
