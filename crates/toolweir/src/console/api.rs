//! What the page may ask for and do.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use toolweir_inspect::hidden::visible_lines;
use toolweir_sandbox::Host;
use toolweir_store::random_hex;

use super::{Console, log, queue, servers};
use crate::review::{Inspection, Opened};

pub async fn answer(console: &Console, path: &str, asked: &Value) -> Result<Value> {
    let (places, text) = (&console.places, |key: &str| asked[key].as_str().unwrap_or_default());
    let mut answer = match path {
        "/api/queue" => queue::when_changed(console, text("known")).await?,
        "/api/answer" => json!(queue::answer(console, asked)?),
        "/api/servers" => servers::overview(console)?,
        "/api/programs" => servers::changed_programs(places).await?,
        "/api/inspect" => inspect(console, text("server"), text("launch")).await?,
        "/api/pin" => {
            let found = console.inspections.borrow_mut().remove(text("id"));
            json!(found.context("this review is over. Open it again")?.settle(
                places,
                &console.state,
                &asked["answers"]
            )?)
        }
        "/api/log" => log::search(places, text("server"), text("tool"), text("verdict"))?,
        "/api/verify" => log::tampering(places).await?,
        _ => bail!("there is no such request"),
    };
    spell_out(&mut answer);
    Ok(answer)
}

async fn inspect(console: &Console, server: &str, approved: &str) -> Result<Value> {
    Ok(match Inspection::open(&console.places, server, approved).await? {
        Opened::Launch(launch) => json!({"launch": launch}),
        Opened::Failure(failure) => json!({"failure": failure}),
        Opened::Lists(inspection) => {
            let (id, mut shown) = (random_hex(8), inspection.show(&console.places, &console.state)?);
            shown["id"] = json!(id);
            let host = Host::new(console.places.clone());
            shown["access"] = servers::access(&host, inspection.candidate(), &console.state.agreements("")?);
            let mut open = console.inspections.borrow_mut();
            open.retain(|_, other| other.candidate().name != server);
            open.insert(id, *inspection);
            shown
        }
    })
}

/// The page shows all text as text. This keeps a character that has no shape from hiding or reordering any.
fn spell_out(value: &mut Value) {
    match value {
        Value::String(text) => *text = visible_lines(text).into(),
        Value::Array(items) => items.iter_mut().for_each(spell_out),
        Value::Object(members) => members.values_mut().for_each(spell_out),
        _ => {}
    }
}
