//! The manual explains every refusal that a user can meet, and no other.

use std::collections::BTreeSet;

use toolweir_policy::RefusalCode;

use crate::{read, repository};

#[test]
fn troubleshooting_has_one_row_for_each_refusal_code() {
    let page = read(&repository().join("docs/troubleshooting.md"));
    let section = page.split("\n## ").find(|section| section.starts_with("Refusal codes")).unwrap();
    let rows: Vec<_> =
        section.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once("` |")?.0)).collect();
    let documented: BTreeSet<_> = rows.iter().copied().collect();
    let codes: BTreeSet<_> = RefusalCode::ALL.iter().map(|code| code.as_str()).collect();
    let (missing, stale) = (&codes - &documented, &documented - &codes);
    assert!(missing.is_empty() && stale.is_empty(), "The page lacks {missing:?}, and should drop {stale:?}");
    assert_eq!(rows.len(), codes.len(), "a code has two rows");
}
