//! What the page may ask for and do. Whatever can take long runs in the background, so the queue always stays live.

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolweir_admin::Admin;
use toolweir_inspect::hidden::visible_lines;

use super::review::OpenReviews;
use super::{background, log, queue, servers};

pub struct Api {
    pub admin: Admin,
    pub reviews: OpenReviews,
}

impl Api {
    pub async fn handle(&self, path: &str, body: &[u8]) -> Result<Value> {
        let (admin, places) = (&self.admin, &self.admin.places);
        let mut answer = match path {
            "/api/queue" => queue::cards_when_changed(admin, parse(body)?).await?,
            "/api/answer" => {
                let given = parse(body)?;
                json!(background::run(places, async |admin| queue::answer(&admin, given).await).await?)
            }
            "/api/servers" => background::run(places, async |admin| servers::overview(&admin).await).await?,
            "/api/programs" => background::run(places, async |admin| servers::changed_programs(&admin.places)).await?,
            "/api/inspect" => self.reviews.open(places, parse(body)?).await?,
            "/api/grant" => self.reviews.grant(parse(body)?).await?,
            "/api/pin" => json!(self.reviews.save(parse(body)?).await?),
            "/api/log" => {
                let search = parse(body)?;
                background::run(places, async |admin| log::search(&admin.places, search)).await?
            }
            "/api/verify" => background::run(places, async |admin| log::tampering(&admin.places)).await?,
            _ => bail!("the console knows no such request. Reload the page"),
        };
        spell_out(&mut answer);
        Ok(answer)
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body)
        .or_else(|error| bail!("the console cannot read this request ({error}). Reload the page"))
}

/// Spells out invisible characters, which could hide or reorder text even though the page shows all text as text.
fn spell_out(value: &mut Value) {
    match value {
        Value::String(text) => *text = visible_lines(text).into(),
        Value::Array(items) => {
            for item in items {
                spell_out(item);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                spell_out(member);
            }
        }
        _ => {}
    }
}
