//! Finding a client's context, and what it holds.

use std::collections::BTreeSet;

use toolweir_policy::decide::context::{Charge, Renewal, VISITS};
use toolweir_store::StoreError;
use toolweir_store::contexts::{ClientIdentity, FINGERPRINTS_KEPT_SECONDS, LONG_REST_SECONDS, LabelKind};
use toolweir_store::queue::{AnswerState, MAX_OPEN_PER_SERVER, Remember};

use crate::fixture::{Fixture, call};

fn found(process: &str, program: &str, conversation: Option<&str>) -> ClientIdentity {
    let (process, program, conversation) = (process.into(), program.into(), conversation.map(Into::into));
    ClientIdentity::Found { process, relays: Vec::new(), program, conversation }
}

fn names<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
    names.map(Into::into).into()
}

pub async fn labels_reach_their_own_context_and_no_other(t: &Fixture) {
    let (chat, job) = (t.enter_named("chat").await, t.enter_named("job").await);
    t.store.add_labels(&chat, &[LabelKind::Private, LabelKind::Untrusted], "mail", "read").await.unwrap();
    t.label(&chat, LabelKind::Used, "clock", "now").await;
    let state = t.context_of(&chat).await;
    assert_eq!((state.used, state.private), (names(["clock", "mail"]), names(["mail"])));
    assert_eq!(state.untrusted, [("mail".into(), "read".into())].into());
    assert!(!state.is_suspended);
    assert!(t.context_of(&job).await.used.is_empty());
    assert_eq!(t.other.context_state("chat").await.unwrap().unwrap().private, names(["mail"]));
    assert_eq!(t.context_of(&ClientIdentity::Existing("chat".into())).await.private, names(["mail"]));
}

pub async fn a_context_that_was_never_entered_is_not_an_empty_one(t: &Fixture) {
    let stranger = ClientIdentity::Named("stranger".into());
    assert!(matches!(t.store.load_context(&stranger).await, Err(StoreError::NoContext)));
    assert!(matches!(
        t.store.add_labels(&stranger, &[LabelKind::Private], "notes", "read").await,
        Err(StoreError::NoContext)
    ));
    assert!(matches!(t.store.reset_context("stranger").await, Err(StoreError::NoContext)));
    assert!(t.store.context_state("stranger").await.unwrap().is_none());
}

pub async fn gateways_that_start_at_once_under_one_client_share_a_context(t: &Fixture) {
    let client = found("1", "editor", Some("a"));
    let enter_and_label = async |store: &dyn toolweir_store::Store, number: usize| {
        store.enter_context(&client, None).await.unwrap();
        store.add_labels(&client, &[LabelKind::Private], &format!("server{number}"), "read").await.unwrap();
    };
    let gateways = t.race(enter_and_label).await.len();
    assert_eq!(t.context_of(&client).await.private.len(), gateways);
    assert_eq!(t.other.recent_contexts(10).await.unwrap().len(), 1);
}

pub async fn a_resumed_conversation_merges_labels_and_drops_what_was_allowed(t: &Fixture) {
    let (old, new) = (found("1", "editor", Some("a")), found("2", "editor", Some("b")));
    let (kept, absorbed) = (t.enter(&old).await.name, t.enter(&new).await.name);
    assert_ne!(kept, absorbed);
    t.label(&old, LabelKind::Private, "notes", "read").await;
    t.label(&new, LabelKind::Private, "mail", "read").await;
    t.allow(&call(&absorbed, "fetch"), Some(Remember::Context)).await;
    t.store.renew(&absorbed, "web", &Renewal::Allowance(names(["mail"]))).await.unwrap();

    let merged = t.enter(&found("2", "editor", Some("a"))).await;
    assert_eq!((&merged.name, &merged.private), (&kept, &names(["mail", "notes"])));
    assert!(merged.remembered.is_empty() && merged.allowances.is_empty());
    assert!(t.other.context_state(&absorbed).await.unwrap().is_none());

    // A gateway that has not heard of the merge still labels the right context.
    t.label(&new, LabelKind::Private, "files", "read").await;
    assert!(t.context_of(&old).await.private.contains("files"));
}

pub async fn a_relay_and_the_client_above_it_share_a_context(t: &Fixture) {
    let relay = found("1", "wrapper", None);
    t.enter(&relay).await;
    t.label(&relay, LabelKind::Private, "notes", "read").await;
    let (process, relays, program) = ("2".into(), vec!["1".into()], "editor".into());
    let above = t.enter(&ClientIdentity::Found { process, relays, program, conversation: None }).await;
    assert_eq!(above.private, names(["notes"]));
    assert_eq!(t.context_of(&relay).await.name, above.name);
}

pub async fn a_program_goes_on_in_its_last_context_until_that_has_been_idle(t: &Fixture) {
    let enter = async |process, program, idle_hours| {
        let client = found(process, program, None);
        t.store.enter_context(&client, idle_hours).await.unwrap();
        t.context_of(&client).await.name
    };
    let first = enter("1", "editor", Some(2)).await;
    assert_ne!(enter("2", "terminal", Some(2)).await, first);
    t.database.let_time_pass(3600).await;
    assert_eq!(enter("3", "editor", Some(2)).await, first);
    t.database.let_time_pass(3 * 3600).await;
    assert_eq!(enter("4", "editor", None).await, first);
    t.database.let_time_pass(3 * 3600).await;
    assert_ne!(enter("5", "editor", Some(2)).await, first);
}

pub async fn a_reset_empties_one_context_and_keeps_what_lasts_for_good(t: &Fixture) {
    let (chat, job) = (t.enter_named("chat").await, t.enter_named("job").await);
    for client in [&chat, &job] {
        t.label(client, LabelKind::Private, "notes", "read").await;
    }
    let allowed = t.allow(&call("chat", "fetch"), Some(Remember::Context)).await;
    let mut for_good = call("chat", "search");
    for_good.server = "search".into();
    t.allow(&for_good, Some(Remember::Always)).await;
    t.store.renew("chat", "web", &Renewal::Allowance(names(["notes"]))).await.unwrap();
    assert!(t.store.charge("chat", "web", &Charge::Visit).await.unwrap());
    let before = t.context_of(&chat).await;

    t.store.reset_context("chat").await.unwrap();
    let after = t.context_of(&chat).await;
    assert!(after.used.is_empty() && after.allowances.is_empty() && after.epoch != before.epoch);
    assert_eq!((after.visits_left, after.remembered.into_keys().collect()), (VISITS, names(["search"])));
    assert_eq!(t.answer_state(&allowed).await, AnswerState::Gone);
    assert_eq!(t.context_of(&job).await.private, names(["notes"]));
}

pub async fn findings_are_bounded_and_are_dismissed_without_the_other_labels(t: &Fixture) {
    let (chat, job) = (t.enter_named("chat").await, t.enter_named("job").await);
    t.label(&job, LabelKind::Finding, "web", "f").await;
    t.label(&chat, LabelKind::Private, "notes", "read").await;
    for number in 0..MAX_OPEN_PER_SERVER + 5 {
        t.label(&chat, LabelKind::Finding, "web", &format!("f{number}")).await;
    }
    assert!(t.context_of(&chat).await.is_suspended);
    assert_eq!(t.store.dismiss_findings("chat").await.unwrap(), MAX_OPEN_PER_SERVER as usize + 1);
    let state = t.context_of(&chat).await;
    assert!(!state.is_suspended && state.private == names(["notes"]));
    assert!(t.context_of(&job).await.is_suspended);
}

pub async fn a_long_rest_is_reported_once_and_ages_the_labels(t: &Fixture) {
    let (chat, job) = (t.enter_named("chat").await, t.enter_named("job").await);
    t.label(&chat, LabelKind::Private, "notes", "read").await;
    t.label(&job, LabelKind::Used, "clock", "now").await;
    assert!(!t.store.take_long_rest("chat").await.unwrap() && !t.store.has_old_label("chat", true).await.unwrap());
    t.database.let_time_pass(LONG_REST_SECONDS + 60).await;
    t.enter(&chat).await;
    assert!(t.other.take_long_rest("chat").await.unwrap() && !t.store.take_long_rest("chat").await.unwrap());
    assert!(t.other.has_old_label("chat", false).await.unwrap());
    assert!(t.other.has_old_label("job", true).await.unwrap() && !t.other.has_old_label("job", false).await.unwrap());
}

pub async fn an_old_conversation_keeps_its_labels_and_knows_that_its_fingerprints_are_gone(t: &Fixture) {
    let (old, robot) = (found("1", "editor", Some("a")), t.enter_token("robot").await);
    t.enter(&old).await;
    t.label(&old, LabelKind::Private, "notes", "read").await;
    t.database.let_time_pass(FINGERPRINTS_KEPT_SECONDS + 60).await;
    assert!(!t.enter(&found("2", "editor", Some("b"))).await.has_lost_fingerprints);
    let state = t.context_of(&old).await;
    assert!(state.has_lost_fingerprints && state.private == names(["notes"]));
    assert!(!t.context_of(&robot).await.has_lost_fingerprints);
    // The loss goes with the labels into a merged context.
    assert!(t.enter(&found("1", "editor", Some("b"))).await.has_lost_fingerprints);
}

pub async fn contexts_are_listed_by_their_last_use(t: &Fixture) {
    let chat = t.enter_named("chat").await;
    t.label(&chat, LabelKind::Untrusted, "web", "fetch").await;
    t.enter_named("job").await;
    t.database.let_time_pass(600).await;
    t.enter(&found("1", "editor", None)).await;
    t.database.let_time_pass(600).await;
    t.enter(&chat).await;
    let listed = t.other.recent_contexts(2).await.unwrap();
    let [first, second] = &listed[..] else { panic!("{listed:?}") };
    assert_eq!((&*first.name, &*first.client, &*second.client), ("chat", "", "editor"));
    let labels: Vec<_> = first.labels.iter().map(|label| (label.kind, &*label.server, &*label.tool)).collect();
    assert_eq!(labels, [(LabelKind::Untrusted, "web", "fetch")]);
}
