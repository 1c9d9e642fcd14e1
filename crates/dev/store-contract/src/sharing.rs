//! What a connection may keep in memory.

use toolweir_policy::decide::context::Charge;
use toolweir_store::Store;
use toolweir_store::contexts::LabelKind;
use toolweir_store::queue::Remember;
use toolweir_store::untrusted_writes::StorageExtent;

use crate::fixture::{Fixture, call};

pub async fn each_change_that_bears_on_a_call_is_noticed_by_every_connection(t: &Fixture) {
    let client = t.enter_named("chat").await;
    is_noticed(t, "a label", t.label(&client, LabelKind::Finding, "web", "f1")).await;
    is_noticed(t, "a dismissal", async { t.store.dismiss_findings("chat").await.unwrap() }).await;
    is_noticed(t, "a charge", async { t.store.charge("chat", "web", &Charge::Visit).await.unwrap() }).await;
    is_noticed(t, "a grant", t.allow(&call("chat", "fetch"), Some(Remember::Always))).await;
    is_noticed(t, "forgetting", async { t.store.forget_grants(None, "web").await.unwrap() }).await;
    is_noticed(t, "a write", async { t.store.mark_untrusted_write("web", &StorageExtent::Whole).await.unwrap() }).await;
    is_noticed(t, "a reset", async { t.store.reset_context("chat").await.unwrap() }).await;
    is_noticed(t, "a token", async { t.store.add_token("robot", &[]).await.unwrap() }).await;
    is_noticed(t, "a rotation", async { t.store.rotate_token("robot").await.unwrap() }).await;
    let token = t.store.token("robot").await.unwrap();
    is_noticed(t, "a revocation", async { t.store.revoke_token(&token).await.unwrap() }).await;
}

async fn is_noticed<T>(t: &Fixture, what: &str, change: impl Future<Output = T>) {
    let (own, others) = (t.store.generation().await.unwrap(), t.other.generation().await.unwrap());
    assert!(t.store.is_unchanged_since(own) && t.other.is_unchanged_since(others), "before {what}");
    change.await;
    assert!(!t.store.is_unchanged_since(own), "the connection that made {what} missed it");
    tokio::time::sleep(t.database.notice_delay()).await;
    assert!(!t.other.is_unchanged_since(others), "another connection missed {what}");
}

pub async fn a_snapshot_stays_current_while_others_only_read(t: &Fixture) {
    let client = t.enter_named("chat").await;
    let snapshot = t.store.load_context(&client).await.unwrap();
    t.other.enter_context(&client, None).await.unwrap();
    t.other.load_context(&client).await.unwrap();
    t.other.pending().await.unwrap();
    t.other.tokens().await.unwrap();
    assert!(t.store.is_unchanged_since(snapshot.generation));
    t.label(&client, LabelKind::Private, "notes", "read").await;
    assert!(!t.store.is_unchanged_since(snapshot.generation));
}

pub async fn connections_that_open_an_empty_database_at_once_get_one_key(t: &Fixture) {
    let digest = async |store: &dyn Store| store.digest_key().await.unwrap().digest(&[b"guess"]);
    let (first, second) = tokio::join!(digest(&*t.store), digest(&*t.other));
    assert_eq!(first, second);
    assert_eq!(first, digest(&*t.database.connect()).await);
    assert_ne!(first, toolweir_store::DigestKey::new([0; 32]).digest(&[b"guess"]));
}
