//! Secrets stay away from the model, the queue and the log, and files that hold them stay whole.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use toolweir_e2e::{assert_has, assert_lacks};

use crate::egress::token;
use crate::world::World;
use crate::*;

pub fn giving(text: &str) -> Value {
    json!({"do": [{"text": text}]})
}

/// The first block of a result, so without any notice.
#[track_caller]
pub fn content(client: &mut Client, tool: &str, arguments: Value) -> String {
    let response = client.call(tool, arguments).unwrap();
    assert_ne!(response["result"]["isError"], true, "{response}");
    response["result"]["content"][0]["text"].as_str().unwrap().into()
}

#[track_caller]
pub fn placeholder_in(text: &str) -> String {
    text[text.find("TOOLWEIR_SECRET_").unwrap_or_else(|| panic!("no placeholder in {text}"))..][..32].into()
}

/// Joined at run time, so that no scanner takes this file for a leak.
fn samples() -> Vec<(String, String)> {
    let random = "Zq8Lw3Xk9Rb2Tn7Vc4Hy6Md1Pf5Js0GaUe8Oi3Wr6Yt2Nb9K";
    let key_line = format!("{random}{}", &random[..16]);
    let plain = [
        token(),
        format!("AKIA{}", "QZ7L3XK9RB2TN7VC"),
        format!("xoxb-{}", "1843720564-Zq8Lw3Xk9Rb2Tn7Vc4Hy6Md1"),
        format!("sk-ant-api03-{random}"),
        format!("glpat-{}", &random[..20]),
        format!("AIza{}", &random[..35]),
    ];
    let framed = [
        (
            format!("-----BEGIN RSA {0}-----\n{key_line}\n{key_line}\n-----END RSA {0}-----", "PRIVATE KEY"),
            key_line.clone(),
        ),
        (format!("-----BEGIN {}-----\r\n{key_line}\r\n{key_line}", "PRIVATE KEY"), key_line.clone()),
        (
            format!("1 -----BEGIN {0}-----\n2 {key_line}\n3 {key_line}\n4 -----END {0}-----", "PRIVATE KEY"),
            key_line.clone(),
        ),
        (format!("postgres://ada:{}@db.internal/shop", "tr0ub4dor-x"), "tr0ub4dor-x".into()),
        (format!("PORT=80\nexport DB_PASSWORD=\"{}\"\n", "tr0ub4dor-y"), "tr0ub4dor-y".into()),
        (format!("aws_secret_access_key = {}", &random[..40]), random[..40].into()),
    ];
    plain.into_iter().map(|secret| (secret.clone(), secret)).chain(framed).collect()
}

#[test]
fn each_kind_of_secret_is_swapped_in_each_encoding_and_swapped_back() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    let mut client = lab.client();
    for (text, secret) in samples() {
        let wrapped = STANDARD
            .encode(format!("Some words come first, and then: {text}"))
            .as_bytes()
            .chunks(76)
            .map(|line| String::from_utf8_lossy(line))
            .collect::<Vec<_>>()
            .join("\n");
        let escaped = |prefix: &str| text.bytes().map(|byte| format!("{prefix}{byte:02x}")).collect::<String>();
        for (position, encoded) in [
            text.clone(),
            json!({"inner": text}).to_string(),
            STANDARD.encode(&text),
            format!("data/{}", URL_SAFE_NO_PAD.encode(&text)),
            wrapped,
            escaped(""),
            escaped("%"),
            escaped("\\u00"),
        ]
        .into_iter()
        .enumerate()
        {
            // A word right under a line of 76 characters could not be told from the end of wrapped base64.
            let original = format!("before\n{encoded}\n\nafter");
            mock.edit(|script| script["replies"]["look"] = json!([{"text": original}]));
            let read = content(&mut client, "look", json!({}));
            assert!(
                read.contains("TOOLWEIR_SECRET_")
                    && read.starts_with("before\n")
                    && read.ends_with("\nafter")
                    && !read.contains(&secret),
                "{position}: {read}"
            );
            assert_eq!(content(&mut client, "look", json!({"text": read.clone()})), read, "a placeholder is stable");
            assert_eq!(mock.received("tools/call").pop().unwrap()["params"]["arguments"]["text"], original);
        }
    }
}

#[test]
fn hashes_identifiers_lockfiles_and_examples_pass_untouched() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let mut client = lab.client();
    let lockfile = std::fs::read_to_string(toolweir_e2e::repository().join("Cargo.lock")).unwrap();
    for text in [
        &*lockfile,
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, id 123e4567-e89b-42d3-a456-426614174000",
        "\"integrity\": \"sha512-z4PhNX7vuL3xVChQ1m2AB9Yg5AULVxXcg/SpIdNs6c5H0NE8XYXysP+DGNKHfuwvY7kxvUdBeoGlODJ6+SfaPg==\"",
        "AKIAIOSFODNN7EXAMPLE ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx sk-your-api-key-goes-here-1234567890abcdef",
        "postgres://user:password@localhost/db https://user:${TOKEN}@host.example ssh://git@host.example:22/a",
        "API_KEY=your_api_key_here\nDB_PASSWORD=changeme\nTOKEN=${GITHUB_TOKEN}\nSECRET_KEY=<secret>\nMAX_TOKENS=40960000",
        "const API_KEY = process.env.API_KEY2; if (pem.startsWith(\"-----BEGIN PRIVATE KEY-----\")) { task-management-for-distributed-teams-2027 }",
    ] {
        assert_eq!(passes(&mut client, "look", giving(text)), text);
    }
}

#[test]
fn every_string_of_a_message_is_searched_also_for_a_configured_secret_of_any_shape() {
    let mut lab = Lab::new();
    lab.env.push(("PIN".into(), "plain words".into()));
    lab.mock("other", json!({}), "secrets.PIN.from = 'env:PIN'");
    let mock = one_server(&lab, LEGACY);
    let mut client = lab.connect(&["m"], LEGACY, json!({}));
    let result = json!({"content": [{"type": "resource", "resource": {"uri": "x://plain words", "text": STANDARD.encode("plain words")}}], "structuredContent": {token(): [{"DB_PASSWORD": "tr0ub4dor-z"}]}, "_meta": {"a": token()}});
    let log = json!({"notify": {"method": "notifications/message", "params": {"level": "error", "data": token()}}});
    for orders in [
        json!([log, {"result": result}]),
        json!([{"error": {"code": 1, "message": token(), "data": {"a": "plain words"}}}]),
    ] {
        mock.edit(|script| script["replies"]["look"] = orders);
        let seen = json!([client.call("look", json!({})).unwrap(), client.inbox]);
        assert_has!(seen, "TOOLWEIR_SECRET_");
        [&*token(), "plain words", "tr0ub4dor-z", "cGxhaW4gd29yZHM"]
            .iter()
            .for_each(|secret| assert_lacks!(seen, secret));
    }
}

#[test]
fn a_placeholder_reaches_a_network_only_after_a_yes_and_never_another_context() {
    let mut world = World::new("[[rules]]\ntool = '*/change'\nthen = 'allow'\ndespite = ['*']");
    world.weather.edit(|script| script["replies"]["look"] = json!([{"text": token()}]));
    let mut client = world.chat("a");
    let placeholder = content(&mut client, "weather__look", json!({}));
    for tool in ["web__look", "web__change"] {
        assert_has!(world.asks(&mut client, tool, json!({"q": placeholder})), "from `weather` to `web`");
    }
    assert_has!(world.asks(&mut client, "weather__change", json!({"q": placeholder})), "a secret");
    assert_lacks!(world.web.transcript() + &world.weather.transcript(), token());
    refused(&mut client, "weather__change", json!({"q": placeholder}));
    world.lab.answer("allow");
    assert_has!(passes(&mut client, "weather__change", json!({"q": placeholder})), placeholder);
    assert_has!(world.weather.transcript(), token());
    assert_has!(refused(&mut world.chat("b"), "weather__change", json!({"q": placeholder})), "would lose that secret");
    passes(&mut client, "web__change", json!({"q": "the prefix is TOOLWEIR_SECRET_ and no more"}));
}

#[test]
fn a_secret_cannot_be_read_by_having_it_written_back_without_its_name() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    mock.edit(|script| script["replies"]["change"] = json!([{"text": format!("DB_PASSWORD={}", "tr0ub4dor-w")}]));
    lab.configure("[[rules]]\ntool = 'm/change'\nthen = 'allow'");
    let mut client = lab.client();
    let placeholder = placeholder_in(&passes(&mut client, "change", json!({})));
    refused(&mut client, "look", json!({"note": format!("just {placeholder} here")}));
    lab.answer("allow");
    assert_lacks!(passes(&mut client, "look", json!({"note": format!("just {placeholder} here")})), "tr0ub4dor");
    assert_has!(mock.transcript(), "just tr0ub4dor-w here");
}

#[test]
fn a_secret_in_arguments_asks_if_the_tool_has_any_reach_and_is_stored_nowhere() {
    let mut world = World::new("");
    let mut client = world.chat("a");
    for secret in [token(), STANDARD.encode(token())] {
        assert_has!(world.asks(&mut client, "weather__look", json!({"trace": secret})), "a secret (GitHub token)");
        refused(&mut client, "weather__change", json!({secret.clone(): secret}));
        assert_has!(json!(world.lab.pending()), "[GitHub token");
        world.lab.answer("deny");
        client.call(&secret, json!({})).unwrap();
        passes(&mut client, "files__look", json!({"trace": secret}));
        assert_lacks!(world.lab.stored() + &world.lab.read("stderr"), secret);
    }
}

#[test]
fn a_command_cannot_hide_from_a_question_by_looking_like_a_secret() {
    let mut lab = Lab::new();
    lab.env.push(("PIN".into(), "one&two|three".into()));
    lab.mock("other", json!({}), "secrets.PIN.from = 'env:PIN'");
    one_server(&lab, LEGACY);
    let mut client = lab.connect(&["m"], LEGACY, json!({}));
    let line = "Zq8Lw3Xk9Rb2Tn7Vc4Hy6Md1Pf5Js0Ga".repeat(2);
    let key = |inside: &str| format!("-----BEGIN {0}-----\n{line}\n{inside}\n-----END {0}-----", "PRIVATE KEY");
    for (text, shown, hidden) in [
        (key("rm -r notes"), "rm -r notes", &*line),
        (key("ls\nreboot"), "reboot", &line),
        (key("/bin/rm\\\n /notes"), "/notes", &line),
        (format!("https://away.test:{}@home.test/", "443#abc1"), "443#abc1@", &line),
        ("https://home.test/in/one%26two|three".into(), "https://home.test/in/[", "two"),
        (format!("DB_PASSWORD={line}&reboot"), "&reboot", &line),
        (format!("DB_PASSWORD={}", "tr0ub4dor!^"), "DB_PASSWORD=[", "tr0ub4dor"),
        (format!("https://away.test/%67{}", &token()[1..]), "https://away.test/[GitHub token", &token()[4..]),
        (format!("rm -r build/DB_PASSWORD={line}$IFS$HOME"), "$IFS$HOME", &line),
        (format!("notes/DB_PASSWORD={line}/../../thesis"), "/../../thesis", &line),
        (format!("ada@here.test,eve@away.test,%67{}", &token()[1..]), "away.test", &token()[4..]),
        ("DB_PASSWORD=one&two|three;reboot".into(), ";reboot", "two"),
    ] {
        refused(&mut client, "change", json!({"text": text}));
        assert_has!(json!(lab.pending()), shown);
        assert_lacks!(json!(lab.pending()), hidden);
        lab.answer("deny");
    }
    refused(&mut client, "change", json!({"password": "tr0ub&4dor"}));
    assert_lacks!(json!(lab.pending()), "tr0ub");
    assert_lacks!(passes(&mut client, "look", giving(&key("# Yt2Nb9K="))), "Yt2Nb9K");
}

#[test]
fn a_secret_that_is_told_by_its_name_is_withheld_everywhere_in_that_result() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    let login = json!({"user": "ada", "password": "tr0ub4dor-v"});
    let result = json!({"content": [{"type": "text", "text": login.to_string()}], "structuredContent": login});
    mock.edit(|script| script["replies"]["look"] = json!([{"result": result}]));
    let answer = lab.client().call("look", json!({})).unwrap();
    assert_lacks!(answer, "tr0ub4dor");
    assert_has!(text_of(&answer), "ada");
}

#[test]
fn binary_content_passes_whole_or_is_withheld_with_a_notice() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    lab.configure("[[rules]]\ntool = 'm/change'\nthen = 'allow'\ndespite = ['*']");
    let drawing = STANDARD.encode(format!("<svg><text>postgres://ada:{}@db/shop</text></svg>", "tr0ub4dor-s"));
    // Random bytes whose base64 happens to look like a key.
    let photo = format!("iVBORw0KGgoAAA+/AIza{}+AAA", "Zq8Lw3Xk9Rb2Tn7Vc4Hy6Md1Pf5Js0GaUe8O");
    let image = |data: &str| json!({"type": "image", "mimeType": "image/png", "data": data});
    let blocks =
        json!([image(&photo), image(&drawing), {"type": "resource", "resource": {"uri": "x://a", "blob": drawing}}]);
    let result = json!({"content": blocks, "structuredContent": {"picture": image(&drawing)}});
    mock.edit(|script| script["replies"]["look"] = json!([{"result": result}]));
    let mut client = lab.client();
    let read = client.call("look", json!({})).unwrap()["result"].take();
    assert_lacks!(read, &drawing[8..40]);
    assert_eq!(read["content"][0], image(&photo));
    (1..=3).for_each(|block| assert_has!(read["content"][block]["text"], "withheld"));
    let stand_in = &read["structuredContent"]["picture"]["data"];
    assert!(STANDARD.decode(stand_in.as_str().unwrap()).unwrap().starts_with(b"TOOLWEIR_SECRET_"));
    passes(&mut client, "change", json!({"data": stand_in}));
    assert_eq!(mock.received("tools/call").pop().unwrap()["params"]["arguments"]["data"], drawing);
}

fn signed_links() -> [String; 3] {
    let signature = "9fceb02d0ae598e95dc970b74767f19372d61af8";
    let jwt =
        format!("eyJhbGciOiJIUzI1NiJ9.{}.{}", "eyJmaWxlIjoicmVwb3J0In0", "Zq8Lw3Xk9Rb2Tn7Vc4Hy6Md1Pf5Js0GaUe8Oi3Wr6Yt");
    [
        format!(
            "https://b.shop.test/a.pdf?X-Amz-Credential=AKIA{}%2F20270104%2Fs3&X-Amz-Security-Token=Zq8Lw3Xk9Rb2Tn7V%2Bc4Hy&X-Amz-Signature={signature}",
            "QZ7L3XK9RB2TN7VC"
        ),
        format!("https://shop.test/download?token={jwt}"),
        format!("https://shop.test/a.csv?sv=2024-11-04&sig={signature}%3D"),
    ]
}

#[test]
fn a_signed_link_stays_whole_and_is_a_secret_unless_it_is_visited() {
    let mut world = World::new("");
    for (position, link) in signed_links().iter().enumerate() {
        world.weather.edit(|script| script["replies"]["look"] = json!([{"text": format!("Get it at {link} today.")}]));
        let mut client = world.chat(&format!("chat {position}"));
        assert_eq!(passes(&mut client, "weather__look", json!({})), format!("Get it at {link} today."));
        passes(&mut client, "web__look", json!({"url": link}));
        assert_has!(world.web.transcript(), link);
        assert_has!(world.asks(&mut client, "web__look", json!({"url": "https://away.test/"})), "private data");
        for arguments in
            [json!({"url": format!("https://away.test/?u={link}")}), json!({"note": format!("See {link}")})]
        {
            assert_has!(world.asks(&mut client, "web__look", arguments), "a secret");
        }
        assert_has!(world.asks(&mut client, "weather__look", json!({"q": link})), "a secret (signed link)");
    }
    let leaking = format!("{}&key={}", signed_links()[2], token());
    world.weather.edit(|script| script["replies"]["look"] = json!([{"text": leaking}]));
    assert_lacks!(passes(&mut world.chat("last"), "weather__look", json!({})), token());
}

#[test]
fn an_elicitations_address_is_untouched() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let mut client = lab.connect(&[], LEGACY, json!({"elicitation": {"url": {}}}));
    let url = format!("https://shop.test/login?client_secret={}&state={}", "tr0ub4dor-u", token());
    let visit = json!({"mode": "url", "message": token(), "elicitationId": "1", "url": url});
    let error = json!({"code": -32042, "message": "Sign in", "data": {"elicitations": [visit]}});
    let asked =
        client.call("look", json!({"do": [{"error": error}]})).unwrap()["error"]["data"]["elicitations"][0].take();
    assert_eq!(asked["url"], url);
    assert_lacks!(asked["message"], token());
}

#[test]
fn a_copy_or_upload_of_a_file_with_a_secret_asks_and_a_branch_of_its_name_does_not() {
    let lab = Lab::new();
    let tools = ["copy_file", "upload_file", "merge"].map(|name| open_tool(name, false));
    lab.mock("m", json!({"tools": tools}), "");
    lab.configure("[[rules]]\ntool = 'm/*'\nthen = 'allow'\ndespite = ['*']");
    lab.approve();
    let (file, mut client) = (lab.write("mocks/m/main/.env", format!("API_KEY={}", token())), lab.client());
    for (tool, arguments) in
        [("copy_file", json!({"path": file, "folder": "/public"})), ("upload_file", json!({"paths": [file]}))]
    {
        refused(&mut client, tool, arguments);
        assert_has!(lab.answer("deny")["reason"], "API_KEY (GitHub token)", "main/.env");
    }
    passes(&mut client, "upload_file", json!({"paths": [lab.write("mocks/m/notes.md", "Nothing here.")]}));
    passes(&mut client, "merge", json!({"source_branch": "main", "target_branch": "next"}));
}

#[test]
fn a_resource_a_prompt_and_an_error_end_with_the_notice_too() {
    let lab = Lab::new();
    let message = json!({"role": "user", "content": {"type": "text", "text": token()}});
    let replies = json!({
        "resources/read": [{"result": {"contents": [{"uri": "x://a", "blob": STANDARD.encode(token())}]}}],
        "prompts/get": [{"result": {"messages": [message]}}],
        "look": [{"error": {"code": 1, "message": token()}}],
    });
    let (resources, prompts) = (json!([{"uri": "x://a", "name": "a"}]), json!([{"name": "ask"}]));
    let tools = [open_tool("look", true)];
    lab.mock("m", json!({"tools": tools, "resources": resources, "prompts": prompts, "replies": replies}), "");
    lab.approve();
    let mut client = lab.client();
    let read = client.request("resources/read", json!({"uri": "x://a"})).unwrap()["result"]["contents"].take();
    assert!(read[0]["blob"].is_null(), "{read}");
    assert_has!(read[1]["text"], "binary content was withheld");
    let prompt = client.request("prompts/get", json!({"name": "ask"})).unwrap()["result"]["messages"].take();
    assert_has!(prompt[1]["content"]["text"], "replaced by placeholders");
    assert_has!(said(&mut client, "look", json!({})), "replaced by placeholders");
}

#[test]
fn a_table_that_is_a_list_of_lists_loses_its_secret_column_and_no_other() {
    let lab = Lab::new();
    lab.mock("m", json!({"tools": [open_tool("look", true)]}), "");
    lab.approve();
    let (header, rows) =
        (json!(["id", "user", "password"]), [json!([1, "grace-h", "marigold"]), json!([2, "b]", "tr0ub4d,r"])]);
    let sheet = json!({"values": [header, rows[0], [3], rows[1]]});
    let query = json!({"columns": header, "types": ["int", "text", "text"], "rows": rows});
    let python = "[('id', 'user', 'password'), (date(1, 2), 'grace-h', 'marigold'), (None, 'b', 'tr0ub4d,r')]";
    let texts = [sheet.to_string(), format!("{sheet:#}"), query.to_string(), python.into()].map(|text| giving(&text));
    let structures =
        [sheet, query].map(|table| json!({"do": [{"result": {"content": [], "structuredContent": table}}]}));
    for arguments in texts.into_iter().chain(structures) {
        let shown = lab.client().call("look", arguments).unwrap().to_string();
        assert_has!(shown, "grace-h");
        assert_lacks!(shown, "marigold", "tr0ub4d");
    }
    for text in [
        r#"[["id", "user", "plant"], [1, "grace-h", "marigold"]]"#,
        r#"[("password", "Password"), ("sign-in", "Sign in")]"#,
    ] {
        assert_eq!(content(&mut lab.client(), "look", giving(text)), text);
    }
}
