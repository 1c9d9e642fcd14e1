//! Gathers the facts about a call that is never sent.

use std::rc::Rc;

use toolweir_engine::{Caller, Engine};
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::Server;
use toolweir_policy::{Call, Facts, Method, Refusal};
use toolweir_store::contexts::ClientIdentity;
use toolweir_wire::Json;

/// Hands `work` the facts on which the gateway would judge a call, if the server still matches its pins. A `context`
/// that does not exist counts as an empty one.
pub fn with_facts<T>(
    engine: &Rc<Engine>,
    server: &Server,
    name: &str,
    arguments: Json<'_>,
    context: Option<String>,
    work: impl FnOnce(&Facts<'_>) -> T,
) -> Result<T, Refusal> {
    let is_known = |name: &String| engine.with_state(|state| Ok(state.holdings_of(name).is_ok())) == Ok(true);
    let context = context.filter(is_known).map(|name| Caller::new(engine.clone(), ClientIdentity::Existing(name)));
    let mut holdings = context.as_ref().map(Caller::holdings).transpose()?.unwrap_or_default().as_ref().clone();
    holdings.used.insert(server.name.clone());
    let context = context.unwrap_or_else(|| Caller::new(engine.clone(), ClientIdentity::Named(String::new())));
    let (offer, memory) = (Offer::as_pinned(&server.pins), context.memory_for(&server.name));
    let call = Call { method: Method::Tool, name, arguments };
    let facts = Facts {
        server,
        call,
        offer: Some(&offer),
        context: &holdings,
        lookups: &memory,
        consent: None,
        paid: &[],
        consented: &[],
        paths: &engine.paths,
    };
    Ok(work(&facts))
}
