//! Questions, and the calls that wait on them.

use futures_util::FutureExt;
use toolweir_store::Store;
use toolweir_store::answers::AnswerOutcome;
use toolweir_store::contexts::LabelKind;
use toolweir_store::queue::{
    AnswerState, Enqueued, EntryKind, MAX_OPEN_PER_SERVER, QUESTION_KEPT_SECONDS, QueueEntry, Waiter,
};

use crate::fixture::{EXPIRES, Fixture, call, count_true, no, yes};

async fn wait_on(store: &dyn Store, entry: &QueueEntry) -> Waiter {
    store.enqueue_and_wait(entry.digest(), entry, EXPIRES).await.unwrap().unwrap()
}

pub async fn questions_read_back_as_they_were_asked_and_in_order(t: &Fixture) {
    let odd = QueueEntry { arguments: r#"{"text":"'); DROP TABLE x; -- é"}"#.into(), ..call("it's", "fe\"tch") };
    let entries = [odd, QueueEntry::about(EntryKind::Notice, "web", "", "It restarted."), call("chat", "fetch")];
    let mut ids = Vec::new();
    for entry in &entries {
        ids.push(t.ask(entry).await);
    }
    assert_eq!(t.pending_ids().await, ids);
    let pending = t.other.pending().await.unwrap();
    assert!(pending.iter().map(|pending| &pending.entry).eq(&entries));
    assert!(pending.iter().all(|pending| !pending.is_awaited));
    assert!(t.other.was_asked_with(&ids[0], entries[0].digest()).await.unwrap());
    assert!(!t.other.was_asked_with(&ids[0], entries[1].digest()).await.unwrap());
    assert_eq!((t.answer_state(&ids[0]).await, t.answer_state("none").await), (AnswerState::Open, AnswerState::Gone));
}

pub async fn identical_questions_that_come_at_once_are_one(t: &Fixture) {
    let entry = call("chat", "fetch");
    let outcomes = t.race(async |store, _| store.enqueue(entry.digest(), &entry, EXPIRES).await.unwrap()).await;
    let [id] = &t.pending_ids().await[..] else { panic!("{outcomes:?}") };
    let count = |wanted: Enqueued| outcomes.iter().filter(|outcome| **outcome == wanted).count();
    assert_eq!((count(Enqueued::New(id.clone())), count(Enqueued::Merged(id.clone()))), (1, outcomes.len() - 1));
}

pub async fn a_yes_is_spent_once(t: &Fixture) {
    for _ in 0..10 {
        // Each round's question is new, since the last one's yes has been spent.
        let id = t.allow(&call("chat", "fetch"), None).await;
        assert_eq!(t.answer_state(&id).await, AnswerState::Allowed);
        assert_eq!(count_true(t.race(async |store, _| store.spend_answer(&id).await.unwrap()).await), 1);
        assert_eq!(t.answer_state(&id).await, AnswerState::Gone);
    }
}

pub async fn a_yes_waits_for_the_repeated_call_until_it_expires(t: &Fixture) {
    let entry = call("chat", "fetch");
    let id = t.allow(&entry, None).await;
    t.database.let_time_pass(i64::from(EXPIRES) / 2).await;
    assert_eq!(
        (t.enqueue(&entry).await, t.answer_state(&id).await),
        (Enqueued::Merged(id.clone()), AnswerState::Allowed)
    );
    t.database.let_time_pass(EXPIRES.into()).await;
    assert_eq!(t.answer_state(&id).await, AnswerState::Gone);
    assert_ne!(t.ask(&entry).await, id);
}

pub async fn a_no_reaches_every_call_that_waited(t: &Fixture) {
    let id = t.ask(&call("chat", "fetch")).await;
    t.settle(no(&id)).await;
    assert!(t.store.spend_answer(&id).await.unwrap());
    assert_eq!(t.answer_state(&id).await, AnswerState::Denied);
}

pub async fn a_full_queue_stops_only_its_own_server_context_and_principal(t: &Fixture) {
    for number in 1..MAX_OPEN_PER_SERVER {
        t.ask(&call("chat", &format!("tool{number}"))).await;
    }
    let ask_last = async |store: &dyn Store, number: usize| {
        let entry = call("chat", &format!("last{number}"));
        store.enqueue(entry.digest(), &entry, EXPIRES).await.unwrap() != Enqueued::QueueFull
    };
    assert_eq!(count_true(t.race(ask_last).await), 1);
    let extra = call("chat", "extra");
    assert!(t.store.enqueue_and_wait(extra.digest(), &extra, EXPIRES).await.unwrap().is_none());
    assert!(matches!(t.enqueue(&call("chat", "tool1")).await, Enqueued::Merged(_)));

    t.ask(&call("job", "extra")).await;
    t.ask(&QueueEntry { server: "mail".into(), ..extra.clone() }).await;
    t.ask(&QueueEntry { principal: t.enter_token("robot").await.principal().clone(), ..extra.clone() }).await;
    t.settle(no(&t.pending_ids().await[0])).await;
    t.ask(&extra).await;
}

pub async fn a_cancelled_call_takes_its_question_and_its_yes_with_it(t: &Fixture) {
    let entry = call("chat", "fetch");
    let waiter = wait_on(&*t.store, &entry).await;
    let first = waiter.id.clone();
    assert!(t.other.pending().await.unwrap()[0].is_awaited);
    assert!(matches!(t.answer(yes(&first)).await, AnswerOutcome::Settled { is_awaited: true, .. }));
    drop(waiter);

    let waiter = wait_on(&*t.other, &entry).await;
    let second = waiter.id.clone();
    assert_eq!((t.answer_state(&first).await, t.answer_state(&second).await), (AnswerState::Gone, AnswerState::Open));
    drop(waiter);
    assert!(matches!(t.answer(yes(&second)).await, AnswerOutcome::NotWaiting));
    assert!(t.pending_ids().await.is_empty());
}

pub async fn a_question_stays_while_another_call_waits_or_once_it_is_released(t: &Fixture) {
    let entry = call("chat", "fetch");
    let cancelled = [wait_on(&*t.store, &entry).await, wait_on(&*t.other, &entry).await];
    let patient = [wait_on(&*t.store, &entry).await, wait_on(&*t.store, &entry).await];
    let id = patient[0].id.clone();
    drop(cancelled);
    for waiter in &patient {
        assert!(t.other.pending().await.unwrap()[0].is_awaited);
        waiter.release();
    }
    drop(patient);
    assert!(!t.other.pending().await.unwrap()[0].is_awaited);
    assert!(matches!(t.answer(yes(&id)).await, AnswerOutcome::Settled { is_awaited: false, .. }));
}

pub async fn a_call_that_is_cancelled_while_it_asks_leaves_no_question(t: &Fixture) {
    let (entry, connection) = (call("chat", "fetch"), t.database.connect());
    connection.generation().await.unwrap();
    drop(connection.enqueue_and_wait(entry.digest(), &entry, EXPIRES).now_or_never());
    // The connection is still of use.
    connection.tokens().await.unwrap();
    drop(connection);
    assert!(t.pending_ids().await.is_empty());
}

pub async fn withdrawing_takes_only_one_servers_questions_of_one_kind(t: &Fixture) {
    let review = |server, item| QueueEntry::about(EntryKind::Review, server, item, "It changed.");
    t.ask(&review("web", "settled")).await;
    let kept = [
        t.ask(&review("web", "left")).await,
        t.ask(&review("mail", "settled")).await,
        t.ask(&call("", "settled")).await,
    ];
    t.store.withdraw("web", EntryKind::Review, &|entry| entry.tool == "left").await.unwrap();
    assert_eq!(t.pending_ids().await, kept);
}

pub async fn questions_leave_after_a_day_but_a_finding_stays_while_it_stops_a_job(t: &Fixture) {
    let job = t.enter_named("job").await;
    t.ask(&call("job", "fetch")).await;
    // Nobody put this finding in the queue, as happens when that is full.
    t.label(&job, LabelKind::Finding, "web", "f1").await;
    t.database.let_time_pass(QUESTION_KEPT_SECONDS + 60).await;
    let pending = t.other.pending().await.unwrap();
    let [finding] = &pending[..] else { panic!("{pending:?}") };
    assert_eq!((finding.entry.kind, &*finding.entry.tool), (EntryKind::Finding, "f1"));
    t.settle(no(&finding.id)).await;
    assert_eq!(t.pending_ids().await, [&*finding.id]);
    t.settle(yes(&finding.id)).await;
    assert!(t.pending_ids().await.is_empty());
}
