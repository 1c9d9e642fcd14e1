//! What reviews left unapproved.

use toolweir_store::reviews::ItemDecision::{Approved, Declined, Skipped};
use toolweir_wire::Digest;

use crate::fixture::Fixture;

pub async fn a_no_lasts_until_its_item_is_approved_and_only_the_latest_review_is_counted(t: &Fixture) {
    let [first, second, third] = [b"1", b"2", b"3"].map(|name| Digest::of(&[name]));
    t.store.record_review("mail", &[(first, Declined)]).await.unwrap();
    for (decisions, declined, unapproved) in [
        (vec![(first, Declined), (second, Skipped), (third, Approved)], Some(first), 2),
        (vec![(first, Skipped)], Some(first), 1),
        (vec![], Some(first), 0),
        (vec![(first, Approved)], None, 0),
    ] {
        t.store.record_review("web", &decisions).await.unwrap();
        assert_eq!(t.other.declined_items("web").await.unwrap(), declined.into_iter().collect(), "{decisions:?}");
        assert_eq!(t.other.count_unapproved("web").await.unwrap(), unapproved, "{decisions:?}");
    }
    assert_eq!(t.other.declined_items("mail").await.unwrap(), [first].into());
    assert_eq!(t.other.count_unapproved("mail").await.unwrap(), 1);
}
