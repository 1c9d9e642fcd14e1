//! A review for the console. What is pinned is the offer that was shown, whatever the server says by then.

use std::rc::Rc;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use toolweir_inspect::definition::Neighbours;
use toolweir_policy::catalog::{Server, Standing};
use toolweir_policy::class::Effect;
use toolweir_policy::launch::Launch;
use toolweir_policy::lock::Definition;
use toolweir_policy::offer::Offer;
use toolweir_policy::review::{Item, Review};
use toolweir_store::Places;
use toolweir_wire::{Digest, Json};

use super::{Answers, Mode, Occasion, Reviewer, diff};

pub struct Inspection {
    server: Rc<Server>,
    offer: Offer,
    neighbours: Neighbours,
}

pub enum Opened {
    /// What the user must approve before the server is started, with the `digest` that stands for it.
    Launch(Value),
    Lists(Box<Inspection>),
}

impl Inspection {
    /// `approved` is the digest of a launch that the user has just been shown.
    pub async fn open(places: &Places, name: &str, approved: &str) -> Result<Opened> {
        let catalog = places.catalog()?;
        let server = crate::run::chosen(&catalog, &[name.into()])?[0];
        let mut reviewer =
            Reviewer { mode: Mode::Check, ..Reviewer::new(places, Answers::default(), Occasion::Review) };
        if let Some(mut cautions) = reviewer.cautions(server).await {
            let (launch, program) = (Launch::of(&server.settings), reviewer.host.program_digest(&server.settings).ok());
            let digest = Digest::of(&[json!([name, launch, program]).to_string().as_bytes()]).to_string();
            if digest != approved {
                cautions.notes.extend(reviewer.unmasked(server).await);
                let [old, new] =
                    [&server.pins.launch, &launch].map(|launch| Definition::new(&nested(launch).to_string()));
                let fields = fields(Some(&old).filter(|_| server.standing != Standing::Unreviewed), Some(&new));
                return Ok(Opened::Launch(
                    json!({"digest": digest, "fields": fields, "notes": cautions.notes, "flags": cautions.weaknesses}),
                ));
            }
            reviewer.mode = Mode::Unattended;
        }
        let (server, survey) = reviewer.examine(server).await;
        let offer = survey.offer.map_err(|error| anyhow!("the server {error}"))?;
        Ok(Opened::Lists(Box::new(Self { server, offer, neighbours: catalog.neighbours() })))
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    fn review(&self) -> Review<'_> {
        let mut review = Review::new(&self.server, &self.offer, &self.neighbours);
        review.items.iter_mut().for_each(Item::propose);
        review
    }

    pub fn to_json(&self) -> Value {
        let review = self.review();
        let describe = |item: &Item<'_>| {
            let (old, new) = item.definitions();
            let flags: Vec<_> =
                item.flags.iter().map(|flag| json!({"why": flag.rule.why(), "quote": flag.quote})).collect();
            let class = review.class_of(item);
            json!({
                "name": item.name(), "label": item.label(), "flags": flags, "notes": item.notes, "fields": fields(old, new),
                "approvable": item.can_be_approved(), "class": class.map(|class| class.to_string()), "reads": class.map(|class| class.effect == Effect::Read),
            })
        };
        review.items.iter().map(describe).collect()
    }

    /// `answers` has an `approve` and a `reads` for each item, in order. Returns how many are left.
    pub fn settle(&self, places: &Places, answers: &Value) -> Result<usize> {
        let mut review = self.review();
        for (position, item) in review.items.iter_mut().enumerate() {
            item.is_approved = item.can_be_approved() && answers[position]["approve"] == true;
            item.effect = Some(if answers[position]["reads"] == true { Effect::Read } else { Effect::Write });
        }
        let left = review.items.iter().filter(|item| !item.is_approved).count();
        let reviewer = Reviewer::new(places, Answers::default(), Occasion::Review);
        reviewer.save([&reviewer.outcome(&self.server, review, left)])?;
        Ok(left)
    }
}

fn fields(old: Option<&Definition>, new: Option<&Definition>) -> Value {
    let [before, after] = [old, new].map(|text| text.map_or(Json::ABSENT, Definition::json));
    let describe = |field: diff::FieldDiff| {
        let pieces = field.pieces.iter().map(|(tag, text)| json!([old.map_or(" ".into(), |_| tag.to_string()), text]));
        json!({"path": field.path, "pieces": pieces.collect::<Value>()})
    };
    diff::fields(before, after).into_iter().map(describe).collect()
}

/// A launch's dotted names as tables, so that they read as the config has them.
fn nested(launch: &Launch) -> Value {
    launch.0.iter().fold(json!({}), |mut tables, (name, value)| {
        *name.splitn(2, '.').fold(&mut tables, |table, key| &mut table[key]) = value.clone();
        tables
    })
}
