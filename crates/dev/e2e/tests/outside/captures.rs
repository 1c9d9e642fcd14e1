//! Captured lists of real servers, from the optional test data.

use toolweir_e2e::{captured_servers, test_data};

use crate::*;

#[test]
#[ignore = "needs TOOLWEIR_TEST_DATA"]
fn every_captured_server_pins_and_lists_unchanged() {
    let (lab, captures) = (Lab::new(), captured_servers(&test_data().unwrap()));
    for (name, script) in captures.iter() {
        lab.mock(name, script.clone(), "");
    }
    let shown = lab.run(&["review", "--yes"]).exits(0).stdout;
    assert!(!shown.contains("will be refused"), "{shown}");
    for (name, mut script) in captures.clone() {
        // What a client would load for the server is left out: one server's icons, and another's pages.
        script["serverInfo"].as_object_mut().unwrap().remove("icons");
        for tool in script["tools"].as_array_mut().unwrap().iter_mut().filter(|tool| tool["_meta"]["ui"].is_object()) {
            tool["_meta"] = json!({});
        }
        let mut client = lab.launch(&[&name], LEGACY, json!({}));
        let introduction = client.open().unwrap();
        assert_eq!(
            (&introduction["serverInfo"], &introduction["instructions"]),
            (&script["serverInfo"], &script["instructions"]),
            "{name}"
        );
        for (method, key) in
            [("tools/list", "tools"), ("prompts/list", "prompts"), ("resources/templates/list", "resourceTemplates")]
        {
            assert_eq!(client.request(method, json!({})).unwrap()["result"][key], script[key], "{name}");
        }
    }
    assert_eq!((captures.len(), tools(&mut lab.client()).len()), (18, 299));
    lab.run(&["review", "--check"]).exits(0);
}
