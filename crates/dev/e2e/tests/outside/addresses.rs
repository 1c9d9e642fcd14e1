//! Tools that are told an address, on servers that no sandbox keeps from it.

use toolweir_e2e::assert_has;
use toolweir_e2e::web::MockSite;

use crate::remote::{at, speak};
use crate::*;

#[test]
fn a_remote_server_asks_before_it_takes_its_own_documents_to_another_address() {
    let (lab, site) = (Lab::new(), MockSite::new(|request| speak(request, "The plan")));
    at(&lab, &format!("http://127.0.0.1:{}/mcp", site.port), "");
    lab.approve();
    let mut client = lab.client();
    passes(&mut client, "look", json!({"url": "https://away.example/"}));
    passes(&mut client, "look", json!({"query": "who links to https://away.example/"}));
    assert_has!(refused(&mut client, "look", json!({"url": "https://away.example/?q=plan"})), "consent");
    let question = lab.pending().remove(0);
    assert_has!(question["reason"], "any address");
    lab.run(&["allow", question["id"].as_str().unwrap(), "--remember", "context"]).exits(0);
    passes(&mut client, "look", json!({"url": "https://away.example/next"}));
    assert_has!(refused(&mut client, "look", json!({"url": "https://other.example/"})), "consent");
}
