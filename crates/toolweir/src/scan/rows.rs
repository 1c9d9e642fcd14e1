//! `toolweir scan --jsonl`: the detector's verdict on each row, for evaluations.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail};
use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::detect::{Genre, Model};
use toolweir_inspect::finding::Finding;
use toolweir_inspect::hidden::visible_json;
use toolweir_wire::{Doc, Object};

use crate::Status;
use crate::terminal::out;

pub fn run(path: &Path) -> Result<Status> {
    let unreadable = || format!("cannot read {}", path.display());
    for (index, line) in BufReader::new(File::open(path).with_context(unreadable)?).lines().enumerate() {
        let (line, place) = (line.with_context(unreadable)?, || format!("line {} of {}", index + 1, path.display()));
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }
        let row = Doc::parse(line).with_context(|| format!("{} is not JSON", place()))?;
        let (id, tool) = (row.root().get("id"), row.root().get("tool"));
        let findings = match row.root().get("text").as_str() {
            _ if tool.is_object() => Model::BUILT_IN.examine_definition(tool, "", &Neighbours::default()),
            Some(text) => Model::BUILT_IN.examine(&text, Genre::Result),
            None => bail!("{} has neither a `tool` object nor a `text` string", place()),
        };
        let verdict = Object::new().raw("id", if id.is_present() { id.raw() } else { "null" });
        out!("{}", visible_json(&verdict.raw("flagged", findings.iter().any(Finding::is_flag).to_string()).finish()));
    }
    Ok(Status::Fine)
}
