//! Both readers find the same records in any log, and only a log whose every line is whole is intact.

use std::fs;

use toolweir_store::StoreError;
use toolweir_store::audit::{self, AuditFilter, AuditReader, ChainStatus};

/// A chain's head on the first line, and then its only segment.
pub fn check(input: &[u8]) {
    let (state, mut lines) = (tempfile::tempdir().unwrap(), input.splitn(2, |byte| *byte == b'\n'));
    let (head, segment) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    for (folder, name, bytes) in [("heads", "chain", head), ("audit", "chain.000000.jsonl", segment)] {
        fs::create_dir(state.path().join(folder)).unwrap();
        fs::write(state.path().join(folder).join(name), bytes).unwrap();
    }
    let narrow =
        AuditFilter { tool: Some("lo*k".to_owned().into()), verdict: Some("allow".into()), ..AuditFilter::default() };
    let [_, all] = [narrow, AuditFilter::default()].map(|filter| {
        let latest = audit::latest(state.path(), &filter, usize::MAX).unwrap();
        let mut count = 0;
        AuditReader::new(state.path(), filter)
            .read_new(|record| {
                assert!(latest.iter().any(|other| other.line == record.line));
                count += 1;
                Ok::<_, StoreError>(())
            })
            .unwrap();
        assert_eq!(count, latest.len());
        count
    });
    let report = audit::verify(state.path()).unwrap().remove(0);
    assert!(report.outcome != ChainStatus::Intact || report.lines == all as u64);
}
