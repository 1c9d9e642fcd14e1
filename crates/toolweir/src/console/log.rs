//! The audit log, as the page shows it.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use toolweir_store::Places;
use toolweir_store::audit::{self, AuditFilter, ChainStatus};

const ROWS: usize = 200;

/// An empty field matches everything.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LogSearch {
    server: String,
    tool: String,
    verdict: String,
}

/// The newest records that match, and whether older ones match too.
pub fn search(places: &Places, LogSearch { server, tool, verdict }: LogSearch) -> Result<Value> {
    let part = |text: &str| Some(text.trim()).filter(|text| !text.is_empty()).map(|text| format!("*{text}*").into());
    let verdict = Some(verdict).filter(|verdict| !verdict.is_empty());
    let filter = AuditFilter { server: part(&server), tool: part(&tool), verdict, ..AuditFilter::default() };
    let records = audit::latest(&places.state, &filter, ROWS + 1)?;
    let rows =
        records.iter().rev().take(ROWS).map(|record| json!({"time": record.time.to_string(), "event": record.event()}));
    Ok(json!({"records": rows.collect::<Value>(), "hasOlder": records.len() > ROWS}))
}

/// A sentence for each chain that fails the check of `toolweir log --verify`.
pub fn tampering(places: &Places) -> Result<Value> {
    let reports = audit::verify(&places.state)?;
    let tampered = reports.iter().filter_map(|report| match &report.outcome {
        ChainStatus::Tampered(how) => Some(format!("Chain {}: {how}.", report.chain)),
        ChainStatus::Intact | ChainStatus::Running | ChainStatus::Crashed => None,
    });
    Ok(tampered.collect())
}
