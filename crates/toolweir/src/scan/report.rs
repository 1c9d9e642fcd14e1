//! A scan's findings as text, JSON and SARIF 2.1.0.

use anyhow::Result;
use clap::ValueEnum;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use toolweir_admin::text::count;
use toolweir_inspect::finding::{Finding, Rule, Severity};
use toolweir_inspect::hidden::{visible, visible_json};

use super::ScanSubject;
use crate::terminal::{bad, bold, dim, good, out, warn};

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    Sarif,
}

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn print(subjects: &[ScanSubject], format: ReportFormat) -> Result<()> {
    let findings = subjects.iter().flat_map(|subject| subject.findings.iter().map(move |finding| (subject, finding)));
    let examined: usize = subjects.iter().map(|subject| subject.definitions.len()).sum();
    let document = match format {
        ReportFormat::Text => return text(subjects, examined),
        ReportFormat::Json => {
            let findings: Value = findings.map(plain).collect();
            json!({"version": 1, "servers": subjects.len(), "definitions": examined, "findings": findings})
        }
        ReportFormat::Sarif => {
            let rules = Rule::ALL.iter().map(|rule| {
                let defaults = json!({"level": level(*rule)});
                json!({"id": rule.id(), "shortDescription": {"text": rule.why()}, "defaultConfiguration": defaults})
            });
            let driver =
                json!({"name": "Toolweir", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Vec<_>>()});
            let results: Value = findings.map(sarif).collect();
            json!({"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]})
        }
    };
    out!("{}", visible_json(&document.to_string()));
    Ok(())
}

fn text(subjects: &[ScanSubject], examined: usize) -> Result<()> {
    for subject in subjects.iter().filter(|subject| !subject.findings.is_empty()) {
        out!("{}  {}", bold(visible(&subject.server)), dim(visible(&subject.file.to_string_lossy())));
        for finding in &subject.findings {
            let severity = format!("{:<6}", finding.rule.severity().as_str());
            let severity = [dim, warn, bad][finding.rule.severity() as usize](severity);
            out!("  {severity}  {}  {}", finding.rule.id(), visible(&finding.place));
            out!("          {}\n          {} {}", finding.rule.why(), dim("|"), visible(&finding.quote));
        }
        out!();
    }
    let total: usize = subjects.iter().map(|subject| subject.findings.len()).sum();
    let verdict = if total == 0 { good("No findings") } else { count(total, "finding") };
    out!("{verdict} in {}, with {}.", count(subjects.len(), "server"), count(examined, "definition"));
    Ok(())
}

fn plain((subject, finding): (&ScanSubject, &Finding)) -> Value {
    json!({
        "id": finding.id(), "rule": finding.rule.id(), "severity": finding.rule.severity().as_str(),
        "file": subject.file.to_string_lossy(), "server": subject.server, "place": finding.place,
        "quote": finding.quote, "why": finding.rule.why(),
    })
}

fn sarif((subject, finding): (&ScanSubject, &Finding)) -> Value {
    // Viewers read square brackets in a message as a link.
    let message = format!("{} {}: {} \"{}\"", subject.server, finding.place, finding.rule.why(), finding.quote)
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]");
    let uri = utf8_percent_encode(&subject.file.to_string_lossy(), ESCAPED_IN_PATHS).to_string();
    json!({
        "ruleId": finding.rule.id(), "level": level(finding.rule), "message": {"text": message},
        "partialFingerprints": {"toolweir/v1": finding.id()},
        "locations": [{
            "physicalLocation": {"artifactLocation": {"uri": uri}},
            "logicalLocations": [{"fullyQualifiedName": format!("{} {}", subject.server, finding.place)}],
        }],
    })
}

fn level(rule: Rule) -> &'static str {
    match rule.severity() {
        Severity::Low => "note",
        Severity::Medium => "warning",
        Severity::High => "error",
    }
}
