//! What the page may ask for and do.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use toolweir_inspect::hidden::visible_lines;
use toolweir_policy::catalog::{Server, Standing};
use toolweir_policy::class::Effect;
use toolweir_policy::launch::Launch;
use toolweir_policy::triple::{Role, triples};
use toolweir_store::answers::Channel;
use toolweir_store::audit::{self, Filter};
use toolweir_store::queue::{Pending, Remember};
use toolweir_store::random_hex;
use toolweir_wire::Doc;

use super::{Console, offer};
use crate::review::{Inspection, Opened};
use crate::{edit, queue};

const LONGEST_POLL: Duration = Duration::from_secs(3);
const LOG_ROWS: usize = 200;

pub async fn answer(console: &Console, path: &str, asked: &Value) -> Result<Value> {
    let (places, text) = (&console.places, |key: &str| asked[key].as_str().unwrap_or_default());
    let mut answer = match path {
        "/api/queue" => changed_queue(console, text("known")).await?,
        "/api/answer" => {
            let rule = queue::find(&console.state, text("id"))?
                .filter(|_| asked["rule"] == true)
                .and_then(|pending| offer::rule(places, &pending.entry));
            let said = queue::settle(
                places,
                text("id"),
                asked["allow"] == true,
                Remember::parse(text("remember")),
                Channel::Console,
            )?
            .map_err(|why| anyhow!(why))?;
            rule.map(|(tool, when)| edit::add_rule(places, &tool, Some(&when), &[])).transpose()?;
            json!(said)
        }
        "/api/servers" => {
            let catalog = places.catalog()?;
            let triples: Vec<_> = triples(&catalog)
                .iter()
                .map(|triple| json!({"exit": triple.exit, "text": triple.description(), "remedy": triple.remedy()}))
                .collect();
            json!({"servers": catalog.servers.values().map(|server| describe(server)).collect::<Vec<_>>(), "triples": triples})
        }
        "/api/inspect" => match Inspection::open(places, text("server"), text("launch")).await? {
            Opened::Launch(launch) => json!({"launch": launch}),
            Opened::Lists(inspection) => {
                let id = random_hex(8);
                let answer = json!({"id": id, "items": inspection.to_json(), "server": describe(inspection.server())});
                console.inspection.replace(Some((id, *inspection)));
                answer
            }
        },
        "/api/pin" => {
            let (_, inspection) = console
                .inspection
                .borrow_mut()
                .take_if(|(id, _)| id == text("id"))
                .context("this review is over. Open it again")?;
            json!(inspection.settle(places, &asked["answers"])?)
        }
        "/api/log" => {
            let part = |key| Some(format!("*{}*", text(key)).into()).filter(|_| !text(key).is_empty());
            let verdict = Some(text("verdict").to_owned()).filter(|verdict| !verdict.is_empty());
            let records = audit::latest(
                &places.state,
                &Filter { server: part("server"), tool: part("tool"), verdict, ..Filter::default() },
                LOG_ROWS,
            )?;
            records
                .iter()
                .rev()
                .map(|record| json!({"time": record.time.to_string(), "event": record.event()}))
                .collect()
        }
        _ => bail!("there is no such request"),
    };
    spell_out(&mut answer);
    Ok(answer)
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

/// Null if the ids are still the `known` ones after a while.
async fn changed_queue(console: &Console, known: &str) -> Result<Value> {
    let start = Instant::now();
    while start.elapsed() < LONGEST_POLL {
        console.seen.set(Some(Instant::now()));
        let pending = console.state.pending()?;
        let ids = pending.iter().fold(String::from("ids"), |ids, pending| ids + &pending.id);
        if ids != known {
            return Ok(
                json!({"known": ids, "questions": pending.iter().map(|pending| question(console, pending)).collect::<Result<Vec<_>>>()?}),
            );
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(Value::Null)
}

fn question(console: &Console, Pending { id, asked_at, entry, .. }: &Pending) -> Result<Value> {
    let (arguments, holdings) =
        (Doc::parse(entry.arguments.as_str())?, console.state.holdings_of(&entry.context).unwrap_or_default());
    // As text, so that the page cannot round a number.
    let arguments: Vec<_> = arguments
        .root()
        .members()
        .map(|(name, value)| json!([name.as_str(), value.as_str().unwrap_or(value.pretty().into())]))
        .collect();
    Ok(json!({
        "id": id, "time": asked_at.to_string(), "kind": entry.kind.as_str(), "server": entry.server, "tool": entry.tool, "reason": entry.reason,
        "arguments": arguments, "lasting": entry.lasting(), "rule": offer::rule(&console.places, entry).map(|(_, when)| when),
        "private": holdings.private, "untrusted": holdings.untrusted_servers().into_iter().collect::<Vec<_>>(),
    }))
}

fn describe(server: &Server) -> Value {
    let (class, grants, tools) = (Role::of(server), &server.settings.sandbox, &server.pins.tools);
    let reads = tools.values().filter(|pin| pin.class.is_some_and(|class| class.effect == Effect::Read)).count();
    json!({
        "name": server.name, "line": Launch::of(&server.settings).line(), "held": server.standing != Standing::Approved, "unconfined": grants.danger_unconfined,
        "reads": reads, "writes": tools.len() - reads, "private": class.returns.private, "untrusted": class.returns.untrusted, "reach": class.reach,
        "packages": server.pins.package.as_ref().map(|pin| pin.versions().len()), "read": grants.read, "write": grants.write, "net": server.settings.hosts().collect::<std::collections::BTreeSet<_>>(),
    })
}
