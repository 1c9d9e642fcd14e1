//! Tokens, and that nothing of one principal's holds for another.

use toolweir_policy::decide::context::Renewal;
use toolweir_store::contexts::{ClientIdentity, LabelKind};
use toolweir_store::grants::GrantKind;
use toolweir_store::queue::{AnswerState, EntryKind, QueueEntry, Remember};
use toolweir_store::tokens::BearerToken;
use toolweir_store::{Principal, StoreError};

use crate::fixture::{Fixture, call, call_by, count_true};

pub async fn a_yes_to_one_principal_does_not_answer_anothers_identical_question(t: &Fixture) {
    let entry = call("chat", "fetch");
    t.allow(&entry, None).await;
    let principal = t.enter_token("robot").await.principal().clone();
    let id = t.ask(&QueueEntry { principal: principal.clone(), ..entry }).await;
    assert_eq!(t.answer_state(&id).await, AnswerState::Open);
    assert_eq!(t.other.pending().await.unwrap()[0].entry.principal, principal);
}

pub async fn grants_hold_and_are_forgotten_for_one_principal(t: &Fixture) {
    let clients = [t.enter_token("first").await, t.enter_token("second").await, t.enter_named("chat").await];
    t.allow(&call_by(clients[0].principal(), "fetch"), Some(Remember::Always)).await;
    for (client, is_granted) in clients.iter().zip([true, false, false]) {
        let state = t.context_of(client).await;
        let by_name = t.other.context_state(&state.name).await.unwrap().unwrap();
        let has_grant = t.other.has_grant(client.principal(), GrantKind::Accepts, "web", "notes").await.unwrap();
        assert_eq!([!state.remembered.is_empty(), !by_name.remembered.is_empty(), has_grant], [is_granted; 3]);
    }
    assert_eq!(t.store.forget_grants(Some(clients[1].principal()), "web").await.unwrap(), 0);
    assert_eq!(t.store.forget_grants(Some(clients[0].principal()), "web").await.unwrap(), 2);
}

pub async fn a_local_client_that_names_a_tokens_context_gets_none_of_its_grants(t: &Fixture) {
    let robot = t.enter_token("robot").await;
    t.allow(&call_by(robot.principal(), "fetch"), Some(Remember::Context)).await;
    assert!(t.enter(&ClientIdentity::Named("token:robot".into())).await.remembered.is_empty());
    assert!(!t.context_of(&robot).await.remembered.is_empty());
}

pub async fn a_finding_is_dismissed_in_all_of_one_principals_contexts_and_in_no_others(t: &Fixture) {
    let clients = [t.enter_named("chat").await, t.enter_named("job").await, t.enter_token("robot").await];
    for client in &clients {
        t.label(client, LabelKind::Finding, "web", "f1").await;
    }
    t.allow(&QueueEntry::about(EntryKind::Finding, "web", "f1", "It gives orders."), None).await;
    for (client, is_dismissed) in clients.iter().zip([true, true, false]) {
        let has_grant = t.other.has_grant(client.principal(), GrantKind::Dismissed, "web", "f1").await.unwrap();
        assert_eq!([!t.context_of(client).await.is_suspended, has_grant], [is_dismissed; 2]);
    }
}

pub async fn a_name_has_one_token_and_rotating_changes_only_its_secret(t: &Fixture) {
    let servers = ["web".to_owned()];
    assert_eq!(count_true(t.race(async |store, _| store.add_token("robot", &servers).await.unwrap()).await), 1);
    assert!(t.store.add_token(BearerToken::DEFAULT, &[]).await.unwrap());
    let before = t.other.tokens().await.unwrap();
    let [default, robot] = &before[..] else { panic!("{before:?}") };
    assert_eq!((&default.principal, robot.principal.token_name()), (&Principal::Local, Some("robot")));
    assert!(robot.servers == servers && robot.secret != default.secret);

    t.store.rotate_token("robot").await.unwrap();
    let rotated = t.other.token("robot").await.unwrap();
    assert_ne!(rotated.secret, robot.secret);
    assert_eq!(&BearerToken { secret: robot.secret.clone(), ..rotated }, robot);
    assert_eq!(&t.other.token(BearerToken::DEFAULT).await.unwrap(), default);
}

pub async fn a_revoked_tokens_successor_inherits_its_labels_and_nothing_that_was_allowed(t: &Fixture) {
    let old = t.enter_token("robot").await;
    t.label(&old, LabelKind::Private, "notes", "read").await;
    t.allow(&call_by(old.principal(), "fetch"), Some(Remember::Always)).await;
    t.ask(&call_by(old.principal(), "search")).await;
    t.store.renew("token:robot", "web", &Renewal::Allowance(["notes".into()].into())).await.unwrap();
    t.store.revoke_token(&t.store.token("robot").await.unwrap()).await.unwrap();
    assert!(matches!(t.other.token("robot").await, Err(StoreError::NoToken(_))));
    assert!(t.pending_ids().await.is_empty() && t.other.grants(None).await.unwrap().is_empty());

    let new = t.enter_token("robot").await;
    assert_ne!(new.principal(), old.principal());
    let state = t.context_of(&new).await;
    assert!(state.private.contains("notes") && state.remembered.is_empty() && state.allowances.is_empty());
}

pub async fn revoking_the_default_token_keeps_the_local_users_answers(t: &Fixture) {
    assert!(t.store.add_token(BearerToken::DEFAULT, &[]).await.unwrap());
    t.allow(&call("chat", "fetch"), Some(Remember::Always)).await;
    let id = t.ask(&call("chat", "search")).await;
    t.store.revoke_token(&t.store.token(BearerToken::DEFAULT).await.unwrap()).await.unwrap();
    assert_eq!(t.other.tokens().await.unwrap(), []);
    assert_eq!((t.pending_ids().await, t.other.grants(None).await.unwrap().len()), (vec![id], 2));
}
