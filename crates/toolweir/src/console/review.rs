//! The page's side of a review. What is found and saved is `toolweir_admin`'s.
//!
//! A review takes two requests: one shows what the server offers, and one brings the answers. In between it waits on a
//! thread of its own with what it showed, so the answers apply to exactly that.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use toolweir_admin::Admin;
use toolweir_admin::config::find_server;
use toolweir_admin::review::{Assessment, Decider, Examination, LaunchCheck, Reviewer};
use toolweir_policy::class::Effect;
use toolweir_store::{Places, random_hex};

use super::servers::describe_access;
use super::{background, review_cards};

/// The review of each server that was opened last. Dropping one ends its thread and saves nothing.
#[derive(Default)]
pub struct OpenReviews(RefCell<HashMap<String, OpenReview>>);

struct OpenReview {
    id: String,
    answers: oneshot::Sender<Vec<ItemAnswer>>,
    end: LocalBoxFuture<'static, Result<Ended>>,
}

#[derive(Deserialize)]
pub struct Opening {
    server: String,
    /// The digest of the launch that the user has just been shown, if they agreed to start it.
    launch: Option<String>,
}

#[derive(Deserialize)]
pub struct Closing {
    id: String,
    /// One for each item, in order.
    answers: Vec<ItemAnswer>,
}

/// The three boxes of an item. A box that is missing is not ticked.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ItemAnswer {
    approve: bool,
    reads: Option<bool>,
    keeps: bool,
}

enum Ended {
    /// There was nothing to answer item by item. The page shows this instead.
    Early(Value),
    Saved {
        left: usize,
    },
    NothingSaved,
}

impl OpenReviews {
    /// Returns a launch to approve, a failure, or the items to answer together with the review's `id`.
    pub async fn open(&self, places: &Places, opening: Opening) -> Result<Value> {
        let ((show, shown), (answers, answered)) = (oneshot::channel(), oneshot::channel());
        let server = opening.server.clone();
        let end = background::run(places, async |admin| review(&admin, opening, show, answered).await).boxed_local();
        let Ok(mut shown) = shown.await else {
            return Ok(if let Ended::Early(shown) = end.await? { shown } else { Value::Null });
        };
        let id = random_hex(8);
        shown["id"] = json!(id);
        self.0.borrow_mut().insert(server, OpenReview { id, answers, end });
        Ok(shown)
    }

    /// Returns how many items are left unapproved, or `None` if nothing was approved and so nothing was saved.
    pub async fn save(&self, Closing { id, answers }: Closing) -> Result<Option<usize>> {
        let open = self.0.borrow_mut().extract_if(|_, open| open.id == id).next();
        let (_, open) = open.context("this review is over, so nothing was saved. Open it again")?;
        // If its thread has failed, `end` says why.
        let _ = open.answers.send(answers);
        Ok(if let Ended::Saved { left } = open.end.await? { Some(left) } else { None })
    }
}

async fn review(
    admin: &Admin,
    opening: Opening,
    show: oneshot::Sender<Value>,
    answered: oneshot::Receiver<Vec<ItemAnswer>>,
) -> Result<Ended> {
    let (catalog, reviewer) = (admin.places.catalog()?, Reviewer::new(&admin.places, Decider::Person));
    let launch = match reviewer.check_launch(find_server(&catalog, &opening.server)?).await {
        LaunchCheck::Approved(launch) => launch,
        LaunchCheck::Unapproved(launch) => {
            let digest = launch.digest(&reviewer).to_string();
            if opening.launch.as_ref() != Some(&digest) {
                return Ok(Ended::Early(review_cards::launch(&launch, &digest)));
            }
            launch.approve(&admin.places, &[])?
        }
    };
    let examination = reviewer.examine(&launch).await;
    let offer = match examination.offer() {
        Ok(offer) => offer,
        Err(failure) => return Ok(Ended::Early(review_cards::failure(&examination, failure))),
    };
    let neighbours = Examination::neighbours(&catalog, std::slice::from_ref(&examination));
    let mut assessment = reviewer.assess(admin, &examination, offer, &neighbours).await?;
    let access = admin.overview(&catalog).await?.access(&examination.candidate);
    let shown =
        review_cards::assessment(&assessment, describe_access(&reviewer.machine, &examination.candidate, &access));
    if assessment.is_unchanged() {
        // This clears the queue of changes that the server has taken back.
        admin.save_reviews(&[assessment.conclude()]).await?;
        return Ok(Ended::Early(shown));
    }

    let _ = show.send(shown);
    let Ok(answers) = answered.await else { return Ok(Ended::NothingSaved) };
    apply_answers(&mut assessment, answers);
    let conclusion = assessment.conclude();
    admin.save_reviews(std::slice::from_ref(&conclusion)).await?;
    Ok(if conclusion.is_to_be_saved { Ended::Saved { left: conclusion.left } } else { Ended::NothingSaved })
}

fn apply_answers(assessment: &mut Assessment<'_>, mut answers: Vec<ItemAnswer>) {
    answers.resize_with(assessment.items().len(), ItemAnswer::default);
    for (position, ItemAnswer { approve, reads, keeps }) in answers.into_iter().enumerate() {
        assessment.set_approved(position, approve);
        assessment.set_effect(position, if reads == Some(true) { Effect::Read } else { Effect::Write });
        assessment.set_wording_may_vary(position, keeps);
    }
}
