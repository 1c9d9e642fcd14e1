//! Taking an answer, and the grants that it gives.

use std::fs;

use toolweir_policy::servers::StandingGrant;
use toolweir_store::answers::{AnswerOutcome, UserAnswer};
use toolweir_store::audit::{AuditLog, LoggedVerdict};
use toolweir_store::grants::{GrantKind, StoredGrant};
use toolweir_store::queue::{AnswerState, EntryKind, QUESTION_KEPT_SECONDS, QueueEntry, Remember};
use toolweir_store::{Principal, Store};

use crate::fixture::{Fixture, call, no, yes};

pub async fn of_answers_that_come_at_once_one_counts_and_is_logged(t: &Fixture) {
    let id = t.ask(&call("chat", "fetch")).await;
    let answer = async |store: &dyn Store, number: usize| {
        let answer = if number.is_multiple_of(2) { yes(&id) } else { no(&id) };
        let outcome = store.take_answer(answer, &t.places, &t.log).await.unwrap();
        matches!(outcome, AnswerOutcome::Settled { .. }).then_some(answer.allowed)
    };
    let counted: Vec<_> = t.race(answer).await.into_iter().flatten().collect();
    let (state, verdict) = match counted[..] {
        [true] => (AnswerState::Allowed, LoggedVerdict::Approved),
        [false] => (AnswerState::Denied, LoggedVerdict::Declined),
        _ => panic!("these answers counted: {counted:?}"),
    };
    let logged = t.logged();
    let lines: Vec<_> = logged.iter().map(|line| (line.event().verdict, line.event().question)).collect();
    assert_eq!((t.answer_state(&id).await, lines), (state, vec![(verdict, id.into())]));
}

pub async fn an_answer_that_cannot_be_logged_does_not_count(t: &Fixture) {
    let entry = call("chat", "fetch");
    let id = t.ask(&entry).await;
    let answer = UserAnswer { remember: Some(Remember::Always), ..yes(&id) };
    let inside_a_file = AuditLog::new(&t.places.config, u64::MAX);
    assert!(t.store.take_answer(answer, &t.places, &inside_a_file).await.is_err());
    assert_eq!(t.other.pending().await.unwrap()[0].entry, entry);
    assert_eq!(t.other.grants(None).await.unwrap(), []);
    t.settle(answer).await;
}

pub async fn a_yes_cannot_stand_in_for_a_review(t: &Fixture) {
    let id = t.ask(&QueueEntry::about(EntryKind::Review, "web", "fetch", "It changed.")).await;
    assert!(matches!(t.answer(yes(&id)).await, AnswerOutcome::NeedsReview { server } if server == "web"));
    assert!(t.answer_state(&id).await == AnswerState::Open && t.logged().is_empty());
    t.settle(no(&id)).await;
}

pub async fn a_yes_lasts_as_long_as_the_user_said_and_a_no_grants_nothing(t: &Fixture) {
    let (chat, job) = (t.enter_named("chat").await, t.enter_named("job").await);
    let remembers = async |client| {
        let remembered = t.context_of(client).await.remembered.remove("web").unwrap_or_default();
        [StandingGrant::Accepts("notes".into()), StandingGrant::Host("example.com".into())]
            .map(|grant| remembered.contains(&grant))
    };
    let is_for_good =
        async || t.other.has_grant(&Principal::Local, GrantKind::Host, "web", "example.com").await.unwrap();
    t.allow(&call("chat", "once"), None).await;
    t.settle(UserAnswer { remember: Some(Remember::Always), ..no(&t.ask(&call("chat", "never")).await) }).await;
    assert_eq!(remembers(&chat).await, [false; 2]);

    t.allow(&call("chat", "here"), Some(Remember::Context)).await;
    assert_eq!((remembers(&chat).await, remembers(&job).await, is_for_good().await), ([true; 2], [false; 2], false));
    assert_eq!((t.other.grants(Some("chat")).await.unwrap().len(), t.other.grants(None).await.unwrap().len()), (2, 0));

    t.allow(&call("chat", "always"), Some(Remember::Always)).await;
    assert_eq!((remembers(&job).await, is_for_good().await), ([true; 2], true));
    assert_eq!(t.store.forget_grants(None, "mail").await.unwrap(), 0);
    assert_eq!(t.store.forget_grants(None, "web").await.unwrap(), 4);
    assert_eq!(remembers(&chat).await, [false; 2]);
}

pub async fn a_yes_to_a_folder_grants_that_folder_to_that_server(t: &Fixture) {
    t.allow(&QueueEntry::about(EntryKind::Root, "web", "/project", "It wants the folder."), None).await;
    let (principal, kind) = (Principal::Local, GrantKind::Root);
    for (server, folder, is_granted) in
        [("web", "/project", true), ("web", "/other", false), ("mail", "/project", false)]
    {
        assert_eq!(t.other.has_grant(&principal, kind, server, folder).await.unwrap(), is_granted);
    }
    assert!(!t.other.has_grant(&principal, GrantKind::Host, "web", "/project").await.unwrap());
    let grant = StoredGrant { principal, kind, server: "web".into(), subject: "/project".into() };
    t.store.forget_projects("mail").await.unwrap();
    assert_eq!(t.other.grants(None).await.unwrap(), [grant]);
    t.store.forget_projects("web").await.unwrap();
    assert_eq!(t.other.grants(None).await.unwrap(), []);
}

pub async fn a_yes_to_a_host_reaches_the_config_and_closes_everyones_question_about_it(t: &Fixture) {
    let host = |server, host| QueueEntry::about(EntryKind::Host, server, host, "It was refused.");
    let robot = t.enter_token("robot").await.principal().clone();
    t.ask(&QueueEntry { principal: robot, ..host("web", "a.example") }).await;
    let others = [t.ask(&host("web", "b.example")).await, t.ask(&host("removed", "a.example")).await];
    t.allow(&host("web", "a.example"), None).await;
    assert!(fs::read_to_string(&t.places.config).unwrap().contains("a.example"));
    assert_eq!(t.pending_ids().await, others);

    // The config has no such server, so this yes cannot take effect.
    assert!(t.store.take_answer(yes(&others[1]), &t.places, &t.log).await.is_err());
    assert_eq!(t.pending_ids().await, others);
}

pub async fn yeses_to_the_same_targets_are_counted_for_a_day(t: &Fixture) {
    let elsewhere = QueueEntry { arguments: r#"{"path":"/other/notes.txt"}"#.into(), ..call("a", "save") };
    for entry in [call("a", "save"), call("b", "save"), call("a", "delete"), elsewhere] {
        t.allow(&entry, None).await;
    }
    t.settle(no(&t.ask(&call("c", "save")).await)).await;
    let rule = call("a", "save").narrow_rule(&t.places).unwrap();
    assert_eq!(t.other.count_yeses(&rule).await.unwrap(), 2);
    t.database.let_time_pass(QUESTION_KEPT_SECONDS + 60).await;
    assert_eq!(t.other.count_yeses(&rule).await.unwrap(), 0);
}
