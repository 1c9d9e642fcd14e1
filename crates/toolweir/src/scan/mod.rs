//! `toolweir scan`: findings for configured servers, clients' configs and saved lists.

mod endpoint;
mod files;
mod report;
mod rows;
mod servers;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use toolweir_gateway::block_on;
use toolweir_inspect::definition::Neighbours;
use toolweir_inspect::finding::{Finding, Severity};
use toolweir_policy::pins::lock::{Definition, ListKind};
use toolweir_policy::servers::review::findings_in;
use toolweir_store::Places;

use crate::Status;

#[derive(Args)]
#[command(after_help = "\
Examples:
  toolweir scan
  toolweir scan .mcp.json --format sarif --fail-on medium
  toolweir scan saved-tools.json")]
pub struct Options {
    /// Clients' configs, or saved lists of tools [default: the configured servers]
    files: Vec<PathBuf>,
    /// How to print the findings
    #[arg(long, value_enum, default_value = "text")]
    format: report::ReportFormat,
    /// Exit 1 on a finding at least this severe
    #[arg(long, value_parser = PossibleValuesParser::new(["low", "medium", "high"]).try_map(parse_severity))]
    #[arg(default_value = "high", value_name = "SEVERITY")]
    fail_on: Severity,
    /// Start no server. Only read the files, and the definitions that you approved
    #[arg(long)]
    no_start: bool,
    /// Read rows with an `id` and a `tool` or a `text`, and print {id, flagged} for each
    #[arg(long, value_name = "FILE", conflicts_with_all = ["files", "format", "fail_on"])]
    jsonl: Option<PathBuf>,
}

/// A server, as some file describes it.
struct ScanSubject {
    file: PathBuf,
    server: String,
    /// Each with its name, and its kind if it is in a list.
    definitions: Vec<(Option<ListKind>, String, Definition)>,
    findings: Vec<Finding>,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    if let Some(path) = &options.jsonl {
        return rows::run(path);
    }
    let mut subjects = block_on(async {
        let mut subjects = Vec::new();
        if options.files.is_empty() {
            subjects = servers::configured(places, !options.no_start).await?;
        }
        for path in &options.files {
            subjects.extend(files::read(places, path, !options.no_start).await?);
        }
        anyhow::Ok(subjects)
    })??;
    examine(&mut subjects);
    report::print(&subjects, options.format)?;
    Ok(Status::failed_if(
        subjects.iter().flat_map(|subject| &subject.findings).any(|finding| finding.rule.severity() >= options.fail_on),
    ))
}

fn parse_severity(word: String) -> Result<Severity, &'static str> {
    let mut severities = [Severity::Low, Severity::Medium, Severity::High].into_iter();
    severities.find(|severity| severity.as_str() == word).ok_or("write `low`, `medium` or `high`")
}

/// Adds what the detector finds in each definition, and puts each server's gravest finding first.
fn examine(subjects: &mut [ScanSubject]) {
    let mut neighbours = Neighbours::default();
    for subject in &*subjects {
        let tools = subject.definitions.iter().filter(|(kind, ..)| *kind == Some(ListKind::Tools));
        for (_, name, _) in tools {
            neighbours.add(&subject.server, name);
        }
    }
    for subject in subjects {
        for (kind, name, definition) in &subject.definitions {
            let tool = (*kind == Some(ListKind::Tools)).then_some(name.as_str());
            subject.findings.extend(
                findings_in(definition.json(), tool, &subject.server, &neighbours).into_iter().map(|finding| {
                    let place = format!("{} {name} {}", kind.map_or("", ListKind::noun), finding.place);
                    finding.at(place.trim())
                }),
            );
        }
        subject.findings.sort_by_key(|finding| std::cmp::Reverse(finding.rule.severity()));
    }
}
