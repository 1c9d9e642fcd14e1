//! File work that is handed to another thread gives the same results as on the caller's.

use std::fs;

use toolweir_store::audit::{self, AuditEvent, AuditLog, ChainStatus, LoggedVerdict};
use toolweir_store::fingerprints::{FingerprintSet, Fingerprints};

#[tokio::test]
async fn lines_that_wait_for_the_disk_together_form_one_chain_whose_head_vouches_for_them() {
    let state = tempfile::tempdir().unwrap();
    let (log, mut calls) = (AuditLog::new(state.path(), 4000), tokio::task::JoinSet::new());
    let event = AuditEvent { verdict: LoggedVerdict::Allow, ..AuditEvent::default() };
    for _ in 0..50 {
        let (log, event) = (log.clone(), event.clone());
        calls.spawn(async move { log.append_durably(&event).await.unwrap() });
    }
    calls.join_all().await;
    log.append(&event).unwrap();

    let head = fs::read_dir(state.path().join("heads")).unwrap().next().unwrap().unwrap().path();
    let head = fs::read_to_string(head).unwrap();
    let written_and_on_disk: Vec<u64> = head.split(' ').skip(1).take(2).map(|count| count.parse().unwrap()).collect();
    assert_eq!(written_and_on_disk, [51, 50]);
    log.close();
    let chains: Vec<_> =
        audit::verify(state.path()).unwrap().into_iter().map(|chain| (chain.lines, chain.outcome)).collect();
    assert_eq!(chains, [(51, ChainStatus::Intact)]);
}

#[tokio::test]
async fn a_long_backlog_of_fingerprints_is_left_to_another_thread_and_a_short_one_is_not() {
    let (state, set) = (tempfile::tempdir().unwrap(), FingerprintSet::Private("notes"));
    let [writer, reader] = [(); 2].map(|()| Fingerprints::new(state.path(), "epoch"));
    let many: Vec<_> = (1..100_000u64).map(|number| number.wrapping_mul(0x9E37_79B9_7F4A_7C15)).collect();
    writer.add(set, &many).unwrap();
    assert!(!reader.catch_up().await.unwrap());
    assert!(reader.try_lookup(set).unwrap().is_none());
    assert!(reader.catch_up().await.unwrap());

    writer.add(set, &[7]).unwrap();
    let is_known = reader.try_lookup(set).unwrap().unwrap();
    assert!(many.into_iter().all(&is_known) && is_known(7) && !is_known(8));
    assert!(!reader.catch_up().await.unwrap());
}
