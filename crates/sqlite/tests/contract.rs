//! SQLite keeps the store's contract, with a worker thread and without, and its worker holds nobody up.

use std::fs;
use std::path::{Path, PathBuf};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rusqlite::Connection;
use toolweir_sqlite::SqliteStore;
use toolweir_store::contexts::{ClientIdentity, LONG_REST_SECONDS};
use toolweir_store::{Store, StoreError};
use toolweir_store_contract::{TestDatabase, contract_tests};

struct Sqlite<const HAS_WORKER: bool>(PathBuf);

impl<const HAS_WORKER: bool> TestDatabase for Sqlite<HAS_WORKER> {
    async fn create(state: &Path) -> Self {
        Self(state.into())
    }

    fn connect(&self) -> Box<dyn Store> {
        Box::new(if HAS_WORKER { SqliteStore::new(&self.0) } else { SqliteStore::blocking(&self.0) })
    }

    fn let_time_pass(&self, seconds: i64) -> LocalBoxFuture<'_, ()> {
        let updates = format!(
            "UPDATE questions SET asked_at = asked_at - {seconds}, answered_at = answered_at - {seconds};
             UPDATE contexts SET touched_at = touched_at - {seconds};
             UPDATE labels SET since = since - {seconds}"
        );
        Box::pin(async move { open_directly(&self.0).execute_batch(&updates).unwrap() })
    }
}

mod with_worker {
    super::contract_tests!(super::Sqlite<true>);
}

mod blocking {
    super::contract_tests!(super::Sqlite<false>);
}

fn open_directly(state: &Path) -> Connection {
    Connection::open(state.join("state.db")).unwrap()
}

/// A store with a worker, whose database exists.
async fn opened() -> (tempfile::TempDir, Box<dyn Store>) {
    let state = tempfile::tempdir().unwrap();
    let store: Box<dyn Store> = Box::new(SqliteStore::new(state.path()));
    store.generation().await.unwrap();
    (state, store)
}

#[tokio::test]
async fn nothing_is_opened_before_the_first_operation() {
    let (folder, other) = opened().await;
    let state = folder.path().join("unused");
    for store in [SqliteStore::new(&state), SqliteStore::blocking(&state)] {
        assert!(!store.is_unchanged_since(other.generation().await.unwrap()));
    }
    assert!(!state.exists());
}

#[tokio::test]
async fn a_write_that_waits_for_the_lock_holds_up_no_read_and_outlives_its_future() {
    let (state, store) = opened().await;
    let holder = open_directly(state.path());
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(store.add_token("dropped", &[]).now_or_never().is_none());
    let mut awaited = store.add_token("awaited", &[]);
    assert!((&mut awaited).now_or_never().is_none());
    assert_eq!(store.tokens().await.unwrap(), []);

    holder.execute_batch("COMMIT").unwrap();
    assert!(awaited.await.unwrap());
    drop(store);
    assert_eq!(holder.query_row("SELECT count(*) FROM tokens", [], |row| row.get(0)), Ok(2));
}

#[tokio::test]
async fn a_known_client_does_not_wait_for_the_lock_and_its_use_is_noted_afterwards() {
    let (state, store) = opened().await;
    let (client, database) = (ClientIdentity::Named("chat".into()), Sqlite::<true>(state.path().into()));
    store.enter_context(&client, None).await.unwrap();
    database.let_time_pass(LONG_REST_SECONDS + 60).await;
    let holder = open_directly(state.path());
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    store.enter_context(&client, None).await.unwrap();

    holder.execute_batch("COMMIT").unwrap();
    drop(store);
    assert!(database.connect().take_long_rest("chat").await.unwrap());
}

#[tokio::test]
async fn writes_fail_if_the_lock_never_comes_free_and_work_again_afterwards() {
    let (state, store) = opened().await;
    let holder = open_directly(state.path());
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    let outcomes = tokio::join!(store.add_token("first", &[]), store.add_token("second", &[]));
    assert!(matches!(outcomes, (Err(StoreError::Database(_)), Err(StoreError::Database(_)))));
    drop(holder);
    assert!(store.add_token("first", &[]).await.unwrap());
}

#[tokio::test]
async fn a_deleted_database_is_neither_trusted_nor_made_anew() {
    let (state, store) = opened().await;
    let generation = store.generation().await.unwrap();
    fs::remove_dir_all(&state).unwrap();
    assert!(!store.is_unchanged_since(generation));
    assert!(matches!(store.tokens().await, Err(StoreError::Removed(_))));
    assert!(!state.path().exists());
}
