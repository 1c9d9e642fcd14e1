//! What calls are charged, when several connections want the same at once.

use toolweir_policy::decide::context::{ALLOWANCE_BYTES, Charge, Renewal, VISITS};
use toolweir_store::Store;

use crate::fixture::{Fixture, count_true};

/// Every connection charges until it is refused. Returns how many charges succeeded in all.
async fn exhaust(t: &Fixture, charge: Charge) -> u32 {
    let take_all = async |store: &dyn Store, _| {
        let mut taken = 0;
        while taken < 100 && store.charge("chat", "web", &charge).await.unwrap() {
            taken += 1;
        }
        taken
    };
    t.race(take_all).await.into_iter().sum()
}

pub async fn visits_are_never_overdrawn(t: &Fixture) {
    let (chat, job) = (t.enter_named("chat").await, t.enter_named("job").await);
    assert_eq!(exhaust(t, Charge::Visit).await, VISITS);
    assert_eq!((t.context_of(&chat).await.visits_left, t.context_of(&job).await.visits_left), (0, VISITS));
    t.store.renew("chat", "web", &Renewal::Visits).await.unwrap();
    assert_eq!(exhaust(t, Charge::Visit).await, VISITS);
}

pub async fn an_allowance_is_never_overdrawn_and_is_for_one_server(t: &Fixture) {
    let (chat, _) = (t.enter_named("chat").await, t.enter_named("job").await);
    assert!(!t.store.charge("chat", "web", &Charge::Bytes(1)).await.unwrap());
    t.store.renew("chat", "web", &Renewal::Allowance(["notes".into()].into())).await.unwrap();
    for (context, server) in [("chat", "search"), ("job", "web")] {
        assert!(!t.store.charge(context, server, &Charge::Bytes(1)).await.unwrap());
    }
    assert_eq!(exhaust(t, Charge::Bytes(100)).await, ALLOWANCE_BYTES / 100);
    assert_eq!(t.context_of(&chat).await.allowances["web"].bytes, ALLOWANCE_BYTES % 100);

    // A new yes replaces what is left, and does not add to it.
    t.store.renew("chat", "web", &Renewal::Allowance(["mail".into()].into())).await.unwrap();
    let renewed = t.context_of(&chat).await.allowances.remove("web").unwrap();
    assert_eq!((renewed.bytes, renewed.sources), (ALLOWANCE_BYTES, ["mail".into()].into()));
}

pub async fn of_servers_that_are_kept_apart_only_one_enters_a_context(t: &Fixture) {
    for round in 0..10 {
        let name = format!("chat{round}");
        let client = t.enter_named(&name).await;
        let enter = async |store: &dyn Store, own: usize| {
            let rivals = (0..100).filter(|rival| *rival != own).map(|rival| format!("server{rival}")).collect();
            store.charge(&name, &format!("server{own}"), &Charge::Enter { rivals }).await.unwrap()
        };
        assert_eq!(count_true(t.race(enter).await), 1);
        assert_eq!(t.context_of(&client).await.used.len(), 1);
        assert!(t.store.charge(&name, "clock", &Charge::Enter { rivals: vec!["mail".into()] }).await.unwrap());
    }
}
