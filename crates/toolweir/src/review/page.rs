//! A review for the console. What is pinned is the offer that was shown, whatever the server says by then.

use std::rc::Rc;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use toolweir_inspect::definition::Neighbours;
use toolweir_policy::catalog::{Server, Standing};
use toolweir_policy::class::Effect;
use toolweir_policy::container::Container;
use toolweir_policy::lock::Definition;
use toolweir_policy::offer::Offer;
use toolweir_policy::review::{Item, Review};
use toolweir_store::Places;
use toolweir_wire::Json;

use super::{Answers, Mode, Occasion, Reviewer, diff};

pub struct Inspection {
    server: Rc<Server>,
    offer: Offer,
    neighbours: Neighbours,
}

impl Inspection {
    /// A new command or a wider grant is approved in a terminal, where the questions about it are.
    pub async fn open(places: &Places, name: &str) -> Result<Self> {
        let catalog = places.catalog()?;
        let server = crate::run::chosen(&catalog, &[name.into()])?[0];
        let reviewer = Reviewer { mode: Mode::Check, ..Reviewer::new(places, Answers::default(), Occasion::Review) };
        let is_approved = server.standing == Standing::Approved
            && (Container::read(&server.settings).is_some()
                || !reviewer.host.check_program(server).is_err_and(|error| error.needs_review()));
        ensure!(is_approved, "its command, program or grants are new. Run `toolweir review` in a terminal");
        let (server, survey) = reviewer.examine(server).await;
        let mut neighbours = Neighbours::default();
        catalog
            .servers
            .values()
            .for_each(|other| other.pins.tools.keys().for_each(|tool| neighbours.add(&other.name, tool)));
        Ok(Self { server, offer: survey.offer.map_err(|error| anyhow!("the server {error}"))?, neighbours })
    }

    fn review(&self) -> Review<'_> {
        let mut review = Review::new(&self.server, &self.offer, &self.neighbours);
        review.items.iter_mut().for_each(Item::propose);
        review
    }

    pub fn to_json(&self) -> Value {
        let review = self.review();
        let describe = |item: &Item<'_>| {
            let [old, new] = <[_; 2]>::from(item.definitions()).map(|text| text.map_or(Json::ABSENT, Definition::json));
            let fields = diff::fields(old, new).into_iter().map(|field| {
                let pieces: Vec<_> = field
                    .pieces
                    .iter()
                    .map(|(tag, text)| json!([if old.is_present() { tag.to_string() } else { " ".into() }, text]))
                    .collect();
                json!({"path": field.path, "pieces": pieces})
            });
            let flags: Vec<_> =
                item.flags.iter().map(|flag| json!({"why": flag.rule.why(), "quote": flag.quote})).collect();
            let class = review.class_of(item);
            json!({
                "name": item.name(), "label": item.label(), "flags": flags, "notes": item.notes, "fields": fields.collect::<Vec<_>>(),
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
        Reviewer::new(places, Answers::default(), Occasion::Review).save(&self.server, &review, left)?;
        Ok(left)
    }
}
