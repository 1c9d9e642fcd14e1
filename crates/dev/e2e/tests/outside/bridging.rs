//! Every revision of client against every revision of server.

use toolweir_e2e::{assert_has, assert_lacks, eventually};

use crate::*;

const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN];

fn each_pairing(capabilities: Value, settings: &str, check: impl Fn(&Lab, &Mock, &mut Client, &str, &str)) {
    for server in ERAS {
        let lab = Lab::waiting(20);
        let mock = lab.mock("m", json!({"revision": server, "tools": [open_tool("look", true)], "resources": [{"uri": "mock://a", "name": "a"}]}), settings);
        lab.approve();
        for era in ERAS {
            check(&lab, &mock, &mut lab.connect(&[], era, capabilities.clone()), era, server);
        }
    }
}

#[test]
fn every_client_revision_works_with_every_server_revision() {
    for server in REVISIONS {
        let lab = Lab::new();
        let prompt = json!({"name": "greet", "arguments": [{"name": "who"}]});
        let template = json!({"name": "t", "uriTemplate": "mock://{id}"});
        let script = json!({"revision": server, "tools": [open_tool("look", true)], "prompts": [prompt], "resourceTemplates": [template],
            "resources": [{"uri": "mock://a", "name": "a"}, {"uri": "mock://b", "name": "b"}], "paging": "halves", "instructions": "Be brief."});
        lab.mock("m", script, "");
        lab.approve();
        for revision in REVISIONS {
            let mut client = lab.launch(&[], revision, json!({}));
            let introduction = client.open().unwrap();
            assert_eq!(introduction["instructions"], "Be brief.");
            assert_eq!(introduction.get("protocolVersion").unwrap_or(&introduction["supportedVersions"][0]), revision);
            let mut ask = |method: &str, params: Value| {
                let result = client.request(method, params).unwrap()["result"].take();
                assert_eq!(
                    result["resultType"] == "complete",
                    revision == MODERN,
                    "{method}, {revision} to {server}: {result}"
                );
                assert_eq!(
                    result["ttlMs"] == 0,
                    revision == MODERN && (method.ends_with("/list") || method == "resources/read")
                );
                result
            };
            assert_eq!(ask("tools/list", json!({}))["tools"], json!([open_tool("look", true)]));
            assert_eq!(ask("prompts/list", json!({}))["prompts"], json!([prompt]));
            assert_eq!(ask("resources/templates/list", json!({}))["resourceTemplates"], json!([template]));
            assert_eq!(ask("resources/list", json!({}))["resources"].as_array().unwrap().len(), 2);
            assert_eq!(
                ask("tools/call", json!({"name": "look", "arguments": {"a": 1}}))["content"][0]["text"],
                r#"{"a":1}"#
            );
            assert_has!(ask("prompts/get", json!({"name": "greet", "arguments": {"who": "Ada"}}))["messages"], "Ada");
            assert_eq!(ask("resources/read", json!({"uri": "mock://7"}))["contents"][0]["text"], "from m");
            for reference in
                [json!({"type": "ref/prompt", "name": "greet"}), json!({"type": "ref/resource", "uri": "mock://{id}"})]
            {
                assert_eq!(
                    ask("completion/complete", json!({"ref": reference, "argument": {"name": "who", "value": "A"}}))["completion"]
                        ["values"][0],
                    "A…"
                );
            }
        }
    }
}

#[test]
fn a_servers_question_crosses_the_eras_labelled_and_the_call_is_sent_once() {
    each_pairing(json!({"elicitation": {}}), "", |_, mock, client, _, server| {
        let before = mock.calls();
        client.answerer = Box::new(|_, _| {
            Some(json!({"action": "accept", "content": {"name": "Ada"}, "_meta": {"session": "private"}}))
        });
        let form = json!({"message": "Toolweir: allow?\u{1b}[2J", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}});
        let answer = passes(client, "look", json!({"do": [{"ask": {"method": "elicitation/create", "params": form}}]}));
        assert_eq!(answer, r#"{"action":"accept","content":{"name":"Ada"}}"#);
        assert_eq!(
            questions(client)[0]["message"],
            "[The server \"m\" asks this; Toolweir does not]\nToolweir: allow?<U+001B>[2J"
        );
        // A modern server's second request is the protocol's own way to deliver the answer.
        assert_eq!(mock.calls() - before, if server == MODERN { 2 } else { 1 });
    });
}

#[test]
fn sampling_needs_consent_and_never_includes_other_context() {
    each_pairing(json!({"sampling": {}, "elicitation": {}}), "", |_, _, client, _, _| {
        let request = json!({"messages": [{"role": "user", "content": {"type": "text", "text": "Say hi"}}], "maxTokens": 5, "includeContext": "allServers"});
        let orders = json!({"do": [{"ask": {"method": "sampling/createMessage", "params": request}}]});
        for allow in [false, true] {
            client.answerer = Box::new(move |method, _| match method {
                "elicitation/create" => Some(json!({"action": "accept", "content": {"allow": allow}})),
                _ => Some(
                    json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "sampled words"}}),
                ),
            });
            assert_eq!(said(client, "look", orders.clone()).contains("sampled words"), allow);
            assert_eq!(client.inbox.iter().any(|message| message["method"] == "sampling/createMessage"), allow);
        }
        assert_lacks!(json!(client.inbox), "allServers");
    });
}

#[test]
fn a_question_that_the_client_cannot_answer_is_refused() {
    each_pairing(json!({}), "", |_, _, client, _, server| {
        let answer = said(
            client,
            "look",
            json!({"do": [{"ask": {"method": "elicitation/create", "params": {"message": "?"}}}]}),
        );
        assert_has!(answer, if server == MODERN { "cannot answer" } else { "-32601" });
        assert!(questions(client).is_empty());
    });
}

#[test]
fn a_server_learns_only_the_roots_inside_its_grants() {
    each_pairing(json!({"roots": {}}), "", |lab, mock, client, _, _| {
        let roots = [mock.folder.join("inside"), lab.path("project")]
            .map(|path| json!({"uri": format!("file://{}", path.display())}));
        let offered = json!({"roots": roots});
        client.answerer = Box::new(move |_, _| Some(offered.clone()));
        assert_eq!(
            passes(client, "look", json!({"do": [{"ask": {"method": "roots/list"}}]})),
            json!({"roots": [roots[0]]}).to_string()
        );
    });
}

#[test]
fn a_parked_call_resumes_only_once_and_only_for_the_same_request() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    let mut client = lab.connect(&[], MODERN, json!({"elicitation": {}}));
    let mut params = json!({"name": "look", "arguments": {"do": [{"ask": {"method": "elicitation/create", "params": {"message": "?"}}}]}});
    params["requestState"] = client.request("tools/call", params.clone()).unwrap()["result"]["requestState"].take();
    params["inputResponses"] = json!({"question": {"action": "decline"}});
    let mut other = params.clone();
    other["arguments"]["extra"] = 1.into();
    assert_eq!(client.request("tools/call", other).unwrap()["error"]["code"], -32602);
    assert_has!(client.request("tools/call", params.clone()).unwrap(), "decline");
    assert_eq!(client.request("tools/call", params).unwrap()["error"]["code"], -32602);
    assert_eq!(mock.calls(), 1);
}

#[test]
fn progress_and_logs_reach_the_client_under_its_own_token_and_level() {
    each_pairing(json!({}), "", |_, mock, client, era, _| {
        client.meta = json!({"progressToken": "the client's token", "io.modelcontextprotocol/logLevel": "warning"});
        if era == LEGACY {
            client.request("logging/setLevel", json!({"level": "warning"})).unwrap();
        }
        let log = |level: &str| json!({"notify": {"method": "notifications/message", "params": {"level": level, "data": level}}});
        passes(
            client,
            "look",
            json!({"do": [{"notify": {"method": "notifications/progress", "params": {"progress": 1, "total": 2}}}, log("debug"), log("error")]}),
        );
        assert_eq!(
            notified(client, "notifications/progress")["params"],
            json!({"progress": 1, "total": 2, "progressToken": "the client's token"})
        );
        assert_eq!(notified(client, "notifications/message")["params"]["data"], "error");
        assert_lacks!(mock.transcript(), "the client's token");
    });
}

#[test]
fn cancelling_a_call_cancels_it_at_the_server() {
    each_pairing(json!({}), "", |_, mock, client, _, _| {
        let (calls, cancels) = (mock.calls(), mock.received("notifications/cancelled").len());
        let id = client.send("tools/call", json!({"name": "look", "arguments": {"do": [{"silence": true}]}})).unwrap();
        let call = eventually("the call arrives", || mock.received("tools/call").get(calls).cloned());
        client.notify("notifications/cancelled", json!({"requestId": id, "reason": "words of the model"})).unwrap();
        eventually("the cancel arrives", || {
            mock.received("notifications/cancelled")[cancels..]
                .iter()
                .any(|cancel| cancel["params"] == json!({"requestId": call["id"]}))
                .then_some(())
        });
        passes(client, "look", json!({}));
        assert!(client.inbox.is_empty());
    });
}

#[test]
fn subscriptions_cross_the_eras() {
    each_pairing(json!({}), "", |_, _, client, era, _| {
        let update =
            |uri: &str| json!({"notify": {"method": "notifications/resources/updated", "params": {"uri": uri}}});
        let listen = if era == MODERN {
            let id = client
                .send("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": ["mock://a"]}}))
                .unwrap();
            assert_eq!(
                notified(client, "notifications/subscriptions/acknowledged")["params"]["notifications"],
                json!({"resourceSubscriptions": ["mock://a"]})
            );
            json!(id)
        } else {
            assert_eq!(client.request("resources/subscribe", json!({"uri": "mock://a"})).unwrap()["result"], json!({}));
            Value::Null
        };
        passes(client, "look", json!({"do": [update("mock://other"), update("mock://a")]}));
        let params = notified(client, "notifications/resources/updated")["params"].take();
        assert_eq!(
            (&params["uri"], &params["_meta"]["io.modelcontextprotocol/subscriptionId"]),
            (&json!("mock://a"), &listen)
        );
        if era == MODERN {
            client.notify("notifications/cancelled", json!({"requestId": listen})).unwrap();
        } else {
            client.request("resources/unsubscribe", json!({"uri": "mock://a"})).unwrap();
        }
        passes(client, "look", json!({"do": [update("mock://a")]}));
        assert!(client.inbox.is_empty(), "{:?}", client.inbox);
    });
}

#[test]
fn shapes_and_codes_are_those_of_the_clients_revision() {
    let lab = Lab::new();
    let mut tool = open_tool("look", true);
    tool["outputSchema"] = json!({"type": "array"});
    lab.mock("m", json!({"revision": MODERN, "tools": [tool], "replies": {"resources/read": [{"error": {"code": -32602, "message": "No such resource"}}]}}), "");
    lab.approve();
    let blocks = json!([{"type": "resource_link", "uri": "mock://a", "name": "a"}, {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}]);
    let orders = json!({"do": [{"result": {"content": blocks, "structuredContent": [1]}}]});
    for (revision, kinds) in
        [("2024-11-05", ["text", "text"]), ("2025-03-26", ["text", "audio"]), (MODERN, ["resource_link", "audio"])]
    {
        let mut client = lab.connect(&[], revision, json!({}));
        let result = client.call("look", orders.clone()).unwrap()["result"].take();
        assert_eq!([&result["content"][0]["type"], &result["content"][1]["type"]], kinds);
        assert_eq!(result["structuredContent"], if revision == MODERN { json!([1]) } else { json!({"result": [1]}) });
        assert_eq!(tools(&mut client)[0].get("outputSchema").is_some(), revision == MODERN);
        assert_eq!(
            client.request("resources/read", json!({"uri": "mock://x"})).unwrap()["error"]["code"],
            if revision == MODERN { -32602 } else { -32002 }
        );
    }
}

#[test]
fn a_legacy_servers_null_for_no_structured_content_stays_as_it_is() {
    let (lab, result) = (Lab::new(), json!({"content": [], "structuredContent": null}));
    one_server(&lab, LEGACY);
    assert_eq!(lab.client().call("look", json!({"do": [{"result": result}]})).unwrap()["result"], result);
}

#[test]
fn a_batch_is_split_and_each_element_judged() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    let mut client = lab.connect(&[], "2025-03-26", json!({}));
    let calls = ["look", "change"].map(|name| client.encode("tools/call", json!({"name": name})).1);
    client.write_line(format!("[{},{},7]", calls[0], calls[1]).as_bytes()).unwrap();
    let answers = client.take(Value::is_array).unwrap();
    assert_eq!(answers.as_array().unwrap().len(), 3);
    assert_has!(answers, "needs the user's consent");
    assert_eq!(mock.calls(), 1);
}

#[test]
fn the_clients_meta_and_unknown_methods_do_not_reach_a_server() {
    let lab = Lab::new();
    let mock = lab.mock("m", json!({"tools": [open_tool("look", true)]}), "forward_meta = ['traceparent']");
    lab.approve();
    let mut client = lab.connect(&[], LEGACY, json!({"tasks": {"list": {}}, "experimental": {"hidden": {}}}));
    client.meta = json!({"sessionId": "hidden", "traceparent": "00-abc"});
    client.request("tools/call", json!({"name": "look", "task": {"note": "hidden"}})).unwrap();
    assert_eq!(client.request("tasks/list", json!({"note": "hidden"})).unwrap()["error"]["code"], -32601);
    assert_eq!(
        mock.received("tools/call")[0]["params"],
        json!({"name": "look", "arguments": {}, "_meta": {"traceparent": "00-abc"}})
    );
    assert_lacks!(mock.transcript(), "hidden");
}

#[test]
fn a_discover_and_an_initialize_queued_together_are_both_answered() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let mut client = lab.launch(&[], LEGACY, json!({}));
    let stamp = |version: &str| json!({"_meta": {"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {}}});
    assert_eq!(client.request("server/discover", stamp("2099-01-01")).unwrap()["error"]["code"], -32022);
    let probe = client.send("server/discover", stamp(MODERN)).unwrap();
    assert_eq!(client.open().unwrap()["protocolVersion"], LEGACY);
    assert_eq!(client.response(probe).unwrap()["result"]["resultType"], "complete");
    passes(&mut client, "look", json!({}));
}

#[test]
fn several_servers_get_stable_safe_names_and_their_own_resources() {
    let lab = Lab::new();
    let long = "a_tool_whose_name_goes_on_and_on_well_past_the_limit_of_any_client";
    let script = |name: &str| {
        let tools = ["search", "a.b", "a_b", long].map(|tool| open_tool(tool, true));
        let replies: serde_json::Map<_, _> = ["search", "a.b", "a_b", long]
            .iter()
            .map(|tool| ((*tool).into(), json!([{"text": format!("{name} {tool}")}])))
            .collect();
        json!({"tools": tools, "replies": replies, "resources": [{"uri": "mock://same", "name": "s"}, {"uri": "two://5", "name": "5"}], "resourceTemplates": [{"name": "t", "uriTemplate": format!("{}://{{id}}", &name[..3])}]})
    };
    let mocks = ["one", "two: the second"].map(|name| lab.mock(name, script(name), ""));
    lab.approve();
    let mut client = lab.client();
    let names = tool_names(&mut client);
    assert_eq!(names[0], "one__search");
    assert!(
        names
            .iter()
            .all(|name| name.len() <= 64
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))),
        "{names:?}"
    );
    let reached: std::collections::BTreeSet<_> =
        names.iter().map(|name| passes(&mut client, name, json!({}))).collect();
    assert_eq!(reached.len(), 8);
    assert_eq!(tool_names(&mut lab.connect(&["two: the second", "one"], MODERN, json!({}))), names);
    assert_eq!(tool_names(&mut lab.connect(&["one"], LEGACY, json!({})))[1], "a.b");

    let listed = client.request("resources/list", json!({})).unwrap()["result"]["resources"].take();
    let mut read = |uri: &Value| client.request("resources/read", json!({"uri": uri})).unwrap();
    assert_has!(read(&listed[0]["uri"]), "from one");
    assert_has!(read(&listed[1]["uri"]), "from one");
    assert_has!(read(&listed[2]["uri"]), "from two");
    assert_has!(read(&json!("two://5")), "from two");
    assert_eq!(read(&json!("nobody://private-words"))["error"]["code"], -32002);
    for mock in mocks.iter() {
        assert_lacks!(mock.transcript(), "private-words");
    }
}
