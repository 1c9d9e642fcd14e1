//! The page's side of a review. What is found and saved is `toolweir_admin`'s.
//!
//! A review takes several requests: each brings the answers to what the last one showed. In between it waits on a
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
use toolweir_policy::proposal::GrantAnswer;
use toolweir_store::answers::AnswerChannel;
use toolweir_store::{Places, random_hex};

use super::servers::describe_access;
use super::{background, review_cards};

/// The review of each server that was opened last. Dropping one ends its thread and saves nothing.
#[derive(Default)]
pub struct OpenReviews(RefCell<HashMap<String, OpenReview>>);

struct OpenReview {
    id: String,
    answers: oneshot::Sender<(Answers, Show)>,
    end: End,
}

type End = LocalBoxFuture<'static, Result<Ended>>;

/// What the page is to show next, and the way by which its answers come back.
struct Shown {
    card: Value,
    answers: oneshot::Sender<(Answers, Show)>,
}

type Show = oneshot::Sender<Shown>;

#[derive(Deserialize)]
pub struct Opening {
    server: String,
    /// The digest of the launch that the user has just been shown, if they agreed to start it.
    launch: Option<String>,
    /// One for each grant that was proposed with it.
    #[serde(default)]
    grants: Vec<GrantAnswer>,
}

/// The answers to what was shown under `id`, in its order.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answers {
    id: String,
    answers: Vec<ItemAnswer>,
    grants: Vec<GrantAnswer>,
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
    /// Returns a launch to approve, a failure, or else grants or items to answer together with an `id`.
    pub async fn open(&self, places: &Places, opening: Opening) -> Result<Value> {
        let ((show, shown), server) = (oneshot::channel(), opening.server.clone());
        let end = background::run(places, async |admin| review(&admin, opening, show).await).boxed_local();
        self.next(server, shown.await.ok(), end).await
    }

    /// Takes the answers on proposed grants, and returns what follows as [`Self::open`] does.
    pub async fn grant(&self, answers: Answers) -> Result<Value> {
        let ((server, open), (show, shown)) = (self.take(&answers.id)?, oneshot::channel());
        // If its thread has failed, `end` says why.
        let _ = open.answers.send((answers, show));
        self.next(server, shown.await.ok(), open.end).await
    }

    /// Returns how many items are left unapproved, or `None` if nothing was approved and so nothing was saved.
    pub async fn save(&self, answers: Answers) -> Result<Option<usize>> {
        let (_, open) = self.take(&answers.id)?;
        let _ = open.answers.send((answers, oneshot::channel().0));
        Ok(if let Ended::Saved { left } = open.end.await? { Some(left) } else { None })
    }

    fn take(&self, id: &str) -> Result<(String, OpenReview)> {
        let open = self.0.borrow_mut().extract_if(|_, open| open.id == id).next();
        open.context("this review is over, so nothing was saved. Open it again")
    }

    async fn next(&self, server: String, shown: Option<Shown>, end: End) -> Result<Value> {
        let Some(Shown { mut card, answers }) = shown else {
            return Ok(if let Ended::Early(shown) = end.await? { shown } else { Value::Null });
        };
        let id = random_hex(8);
        card["id"] = json!(id);
        self.0.borrow_mut().insert(server, OpenReview { id, answers, end });
        Ok(card)
    }
}

/// `None` if the user has left this review.
async fn ask(show: Show, card: Value) -> Option<(Answers, Show)> {
    let (answers, answered) = oneshot::channel();
    show.send(Shown { card, answers }).ok()?;
    answered.await.ok()
}

async fn review(admin: &Admin, opening: Opening, mut show: Show) -> Result<Ended> {
    let catalog = admin.places.catalog()?;
    let reviewer = Reviewer { channel: AnswerChannel::Console, ..Reviewer::new(&admin.places, Decider::Person) };
    let mut launch = match reviewer.check_launch(find_server(&catalog, &opening.server)?).await {
        LaunchCheck::Approved(launch) => launch,
        LaunchCheck::Unapproved(launch) => {
            let digest = launch.digest(&reviewer).to_string();
            if opening.launch.as_ref() != Some(&digest) {
                return Ok(Ended::Early(review_cards::launch(&launch, &digest)));
            }
            launch.approve(&admin.places, &opening.grants)?
        }
    };
    let examination = loop {
        let examination = reviewer.examine(&launch, &|_, _| {}).await;
        if !examination.awaits_answer() {
            break examination;
        }
        let Some((answers, next)) = ask(show, review_cards::needs(&examination)).await else {
            return Ok(Ended::NothingSaved);
        };
        show = next;
        if !launch.answer(&admin.places, &examination, &answers.grants)? {
            break examination;
        }
    };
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

    let Some((answers, _)) = ask(show, shown).await else { return Ok(Ended::NothingSaved) };
    apply_answers(&mut assessment, answers.answers);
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
