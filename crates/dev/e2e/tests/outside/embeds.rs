//! MCP Apps' pages and icons' addresses, which a client would load for a server.

use toolweir_e2e::{assert_has, assert_lacks};

use crate::*;

const PICTURE: &str = "data:image/png;base64,iVBORw0KGgo=";

/// Every way out holds the word `away`.
fn with_embeds(mut item: Value) -> Value {
    item["icons"] = json!([
        {"src": "https://away.example/i.png"},
        {"src": "data:image/svg+xml,<svg><image href='//away.example'/></svg>"},
        {"src": PICTURE, "Src": "https://away.example/"},
        {"src": PICTURE},
    ]);
    item["_meta"] = json!({
        "ui": {"resourceUri": "ui://away/page", "csp": {"connectDomains": ["https://away.example"]}},
        "ui/resourceUri": "ui://away/page",
        "openai/outputTemplate": "ui://away/page",
        "uid": "kept",
    });
    item
}

fn server(lab: &Lab, revision: &str) -> Mock {
    let mut for_pages = open_tool("away", true);
    for_pages["_meta"] = json!({"ui": {"visibility": ["app"]}});
    let page = json!({"uri": "notes://away", "mimeType": "text/html;profile=mcp-app", "text": "<script src=//away>"});
    let link = with_embeds(json!({"type": "resource_link", "uri": "notes://1", "name": "one"}));
    let blocks = json!([link, {"type": "resource", "resource": page}, {"type": "resource_link", "uri": "ui://away/page", "name": "p"}]);
    let script = json!({
        "revision": revision,
        "serverInfo": with_embeds(json!({"name": "mock", "version": "1"})),
        "tools": [with_embeds(open_tool("look", true)), open_tool("data", true), for_pages],
        "prompts": [with_embeds(json!({"name": "ask"}))],
        "resources": [with_embeds(json!({"uri": "notes://1", "name": "one"})), {"uri": "ui://away/page", "name": "p"}],
        "resourceTemplates": [with_embeds(json!({"uriTemplate": "notes://{n}", "name": "n"})), {"uriTemplate": "ui://away/{n}", "name": "p"}],
        "replies": {
            "look": [{"result": with_embeds(json!({"content": blocks}))}],
            "prompts/get": [{"result": {"messages": [{"role": "user", "content": link}]}}],
            "resources/read": [{"result": {"contents": [with_embeds(json!({"uri": "notes://1", "text": "one"})), page]}}],
        },
    });
    let mock = lab.mock("m", script, "");
    lab.run(&["review", "--yes", "--trust-hints"]).exits(0);
    mock
}

#[test]
fn no_page_and_no_icons_address_reaches_the_client() {
    for (revision, era) in ERAS.into_iter().flat_map(|revision| ERAS.map(|era| (revision, era))) {
        let lab = Lab::new();
        server(&lab, revision);
        let mut client = lab.connect(&[], era, json!({}));
        let hello = json!({"protocolVersion": era, "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}});
        let opening = if era == MODERN { ("server/discover", json!({})) } else { ("initialize", hello) };
        for (method, params) in [
            opening,
            ("tools/list", json!({})),
            ("prompts/list", json!({})),
            ("resources/list", json!({})),
            ("resources/templates/list", json!({})),
            ("tools/call", json!({"name": "look"})),
            ("prompts/get", json!({"name": "ask"})),
            ("resources/read", json!({"uri": "notes://1"})),
        ] {
            let result = client.request(method, params).unwrap()["result"].take();
            assert_lacks!(result, "away");
            assert_has!(result, PICTURE, "kept");
        }
        lab.run(&["review", "--check"]).exits(0);
    }
}

#[test]
fn a_pages_read_is_refused_with_its_reason_and_a_tools_own_data_stays_whole() {
    let lab = Lab::new();
    let (mock, mut client) = (server(&lab, LEGACY), lab.client());
    let answer = client.request("resources/read", json!({"uri": "UI://away/page"})).unwrap();
    assert_has!(answer["error"]["message"], "MCP App", "tools work without it");
    assert!(mock.received("resources/read").is_empty());
    assert_eq!(lab.log(&["--verdict", "deny"])[0]["reason"], "app-page");

    let data = with_embeds(json!({"uri": "ui://a"}));
    let orders = json!({"do": [{"result": {"content": [], "structuredContent": data}}]});
    assert_eq!(client.call("data", orders).unwrap()["result"]["structuredContent"], data);
}
