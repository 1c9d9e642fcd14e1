//! The audit log, as the page shows it.

use anyhow::Result;
use serde_json::{Value, json};
use toolweir_store::Places;
use toolweir_store::audit::{self, Filter, Outcome};

const ROWS: usize = 200;

/// The newest records that match, and whether older ones match too. An empty filter matches all.
pub fn search(places: &Places, server: &str, tool: &str, verdict: &str) -> Result<Value> {
    let part = |text: &str| Some(text.trim()).filter(|text| !text.is_empty()).map(|text| format!("*{text}*").into());
    let verdict = Some(verdict.to_owned()).filter(|verdict| !verdict.is_empty());
    let filter = Filter { server: part(server), tool: part(tool), verdict, ..Filter::default() };
    let records = audit::latest(&places.state, &filter, ROWS + 1)?;
    let rows =
        records.iter().rev().take(ROWS).map(|record| json!({"time": record.time.to_string(), "event": record.event()}));
    Ok(json!({"records": rows.collect::<Value>(), "hasOlder": records.len() > ROWS}))
}

/// A sentence for each chain that fails the check of `toolweir log --verify`. A long log takes a while, so this runs on
/// a thread of its own and holds up no answer.
pub async fn tampering(places: &Places) -> Result<Value> {
    let state = places.state.clone();
    let reports = tokio::task::spawn_blocking(move || audit::verify(&state)).await??;
    let tampered = reports.iter().filter_map(|report| match &report.outcome {
        Outcome::Tampered(how) => Some(format!("Chain {}: {how}.", report.chain)),
        Outcome::Intact | Outcome::Running | Outcome::Crashed => None,
    });
    Ok(tampered.collect())
}
