//! A review for the console. What is pinned is the offer that was shown, whatever the server says by then.

use std::rc::Rc;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use toolweir_inspect::definition::Neighbours;
use toolweir_policy::class::Effect;
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::lock::Definition;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::{ReviewStatus, Server};
use toolweir_policy::servers::review::Review;
use toolweir_store::{Places, State};
use toolweir_wire::{Digest, Json};

use super::assess::{self, StartFailure};
use super::{Answers, Mode, Occasion, Reviewer, diff};

pub struct Inspection {
    /// With the pins that the review began from.
    server: Rc<Server>,
    /// With the packages and the program that were tried.
    candidate: Rc<Server>,
    offer: Offer,
    neighbours: Neighbours,
    refused_hosts: Vec<String>,
}

pub enum Opened {
    /// What the user must approve before the server is started, with the `digest` that stands for it.
    Launch(Value),
    /// Why the server did not start.
    Failure(Value),
    Lists(Box<Inspection>),
}

impl Inspection {
    /// `approved` is the digest of a launch that the user has just been shown.
    pub async fn open(places: &Places, name: &str, approved: &str) -> Result<Opened> {
        let catalog = places.catalog()?;
        let server = crate::serve::stdio::chosen(&catalog, &[name.into()])?[0];
        let mut reviewer = Reviewer { mode: Mode::Check, ..reviewer(places) };
        if let Some(cautions) = reviewer.cautions(server).await {
            let (launch, program) = (Launch::of(&server.settings), reviewer.host.program_digest(&server.settings).ok());
            let digest = Digest::of(&[json!([name, launch, program, cautions.notes, cautions.weaknesses])
                .to_string()
                .as_bytes()])
            .to_string();
            if digest != approved {
                let title = match server.status {
                    ReviewStatus::Unreviewed => "This server is new".into(),
                    ReviewStatus::LaunchChanged => "Its command or its grants have changed".into(),
                    ReviewStatus::Approved => reviewer
                        .host
                        .check_program(server)
                        .err()
                        .map_or("Its code would come from a new source".into(), |error| format!("It is held: {error}")),
                };
                let old = Some(nested(&server.pins.launch)).filter(|_| server.status != ReviewStatus::Unreviewed);
                return Ok(Opened::Launch(json!({
                    "digest": digest, "title": title, "fields": changed(old, nested(&launch)), "notes": cautions.notes,
                    "flags": cautions.weaknesses, "unconfined": server.settings.sandbox.danger_unconfined,
                })));
            }
            reviewer.mode = Mode::Unattended;
        }
        let examined = [reviewer.examine(server).await];
        let neighbours = assess::neighbours(&catalog, &examined);
        let [(candidate, survey)] = examined;
        let refused_hosts: Vec<_> =
            assess::refused_hosts(server, &survey).into_iter().map(|host| assess::refused_host_advice(host)).collect();
        Ok(match survey.offer {
            Ok(offer) => {
                Opened::Lists(Box::new(Self { server: server.clone(), candidate, offer, neighbours, refused_hosts }))
            }
            Err(error) => {
                let StartFailure { summary, output, advice } = StartFailure::new(server, &error);
                let advice = [advice, refused_hosts].concat();
                Opened::Failure(json!({"summary": summary, "output": output.join("\n"), "advice": advice}))
            }
        })
    }

    /// The server as it was tried.
    pub fn candidate(&self) -> &Server {
        &self.candidate
    }

    /// What the page shows. If there is nothing to approve, the queue stops saying that there is.
    pub fn show(&self, places: &Places, state: &State) -> Result<Value> {
        let mut review = self.review(state)?;
        let items: Vec<_> = (0..review.items.len()).map(|position| describe(&mut review, position)).collect();
        let (old, new) = (&self.server.pins, &self.candidate.pins);
        let is_launch_new = self.server.status != ReviewStatus::Approved
            || (&old.package, &old.program) != (&new.package, &new.program);
        if items.is_empty() && !is_launch_new {
            reviewer(places).outcome(&self.server, &self.offer, review, false).withdraw_settled(state)?;
        }
        let failures =
            assess::failed_lists(&self.offer).into_iter().map(|failure| format!("Toolweir cannot list {failure}"));
        let unpinned = self.server.settings.danger_unpinned.then(|| format!("`danger_unpinned` {}", assess::UNPINNED));
        let versions = old.package.as_ref().zip(new.package.as_ref()).filter(|_| self.is_moving());
        Ok(json!({
            "items": items,
            "failures": failures.collect::<Vec<_>>(),
            "notes": self.refused_hosts.iter().chain(&unpinned).collect::<Vec<_>>(),
            "isLaunchNew": is_launch_new,
            "packages": versions.map(|(old, new)| changed(Some(json!(old.versions())), json!(new.versions()))),
        }))
    }

    /// `answers` has an `approve`, a `reads` and a `keeps` for each item, in order. Returns how many items are left, or
    /// `None` if nothing was approved and so the launch was not pinned either.
    pub fn settle(&self, places: &Places, state: &State, answers: &Value) -> Result<Option<usize>> {
        let launch = places.catalog()?.servers.get(&self.server.name).map(|server| Launch::of(&server.settings));
        if launch != Some(Launch::of(&self.server.settings)) {
            bail!(
                "this review is out of date, since the server's settings changed meanwhile. Nothing was saved. Review it again"
            );
        }
        let mut review = self.review(state)?;
        for (position, item) in review.items.iter_mut().enumerate() {
            let answer = &answers[position];
            item.is_approved = item.can_be_approved() && answer["approve"] == true;
            item.effect = Some(if answer["reads"] == true { Effect::Read } else { Effect::Write });
            item.keeps_pinned = item.varies() && answer["keeps"] == true;
        }
        let reviewer = reviewer(places);
        let outcome = reviewer.outcome(&self.server, &self.offer, review, self.is_moving());
        reviewer.save(&[&outcome])?;
        Ok(outcome.is_to_be_saved.then_some(outcome.left))
    }

    fn review(&self, state: &State) -> Result<Review<'_>> {
        let mut review = assess::review(Some(state), &self.candidate, &self.offer, &self.neighbours)?;
        review.items.iter_mut().for_each(assess::propose);
        Ok(review)
    }

    fn is_moving(&self) -> bool {
        self.server.pins.package.as_ref().zip(self.candidate.pins.package.as_ref()).is_some_and(|(old, new)| old != new)
    }
}

fn reviewer(places: &Places) -> Reviewer<'_> {
    Reviewer::new(places, Answers::default(), Occasion::Review)
}

fn describe(review: &mut Review<'_>, position: usize) -> Value {
    let proposed = review.items[position].effect;
    let [if_read, if_write, as_proposed] = [Some(Effect::Read), Some(Effect::Write), proposed].map(|effect| {
        review.items[position].effect = effect;
        review.class_of(&review.items[position])
    });
    let item = &review.items[position];
    let effect = as_proposed.map(|class| {
        json!({
            "reads": class.effect == Effect::Read, "fixed": assess::fixed_effect(review, item),
            "ifRead": if_read.map(|class| class.to_string()), "ifWrite": if_write.map(|class| class.to_string()),
        })
    });
    let flags: Vec<_> = item.flags.iter().map(|flag| json!({"why": flag.rule.why(), "quote": flag.quote})).collect();
    let notes: Vec<_> =
        item.notes.iter().map(String::as_str).chain((!item.can_be_approved()).then_some(assess::AMBIGUOUS)).collect();
    let (old, new) = item.definitions();
    json!({
        "name": item.name(), "label": item.label(), "flags": flags, "notes": notes, "fields": fields(old, new), "effect": effect,
        "approvable": item.can_be_approved(), "declined": assess::was_declined(item), "varies": item.varies(),
    })
}

fn changed(old: Option<Value>, new: Value) -> Value {
    let definition = |value: Value| Definition::new(&value.to_string());
    fields(old.map(definition).as_ref(), Some(&definition(new)))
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
