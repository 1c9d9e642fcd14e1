//! Broken and outsized messages get a clear error, and the next call works.

use std::time::{Duration, Instant};

use toolweir_e2e::{assert_has, assert_lacks};

use crate::*;

fn connected() -> (Lab, Mock, Client) {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    let client = lab.client();
    (lab, mock, client)
}

fn raw_exchange(client: &mut Client, line: impl AsRef<[u8]>) -> String {
    client.write_line(line.as_ref()).unwrap();
    let mut answer = Vec::new();
    client.read_line(&mut answer, Instant::now() + Duration::from_secs(60)).unwrap();
    String::from_utf8(answer).unwrap()
}

fn answering(line: &str) -> Value {
    json!({"do": [{"line": line}, {"silence": true}]})
}

#[test]
fn a_broken_request_gets_an_error_and_reaches_no_server() {
    let (_lab, mock, mut client) = connected();
    let call =
        |params: &str| format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{params}}}"#).into_bytes();
    for (line, expected) in [
        (b"{nonsense".to_vec(), r#""id":null,"error":{"code":-32700"#),
        (b"[]".to_vec(), "-32600"),
        (b"\"\xff\"".to_vec(), "UTF-8"),
        (br#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#.to_vec(), "`id` is not"),
        (br#"{"jsonrpc":"2.0","id":7,"method":"ping","Method":"tools/call"}"#.to_vec(), "only by case"),
        (call(r#"{"name":"look","name":"change"}"#), r#""id":7,"error":{"code":-32600"#),
        (call(r#"{"name":"look","arguments":{"a":1,"\u0061":2}}"#), "same key twice"),
        (call(r#"{"name":"look","NAME":"change"}"#), "only by case"),
        (call(r#"{"name":"look","argumentſ":{}}"#), "only by case"),
        (
            call(&format!(r#"{{"name":"look","arguments":{{"a":{}{}}}}}"#, "[".repeat(100_000), "]".repeat(100_000))),
            "limit of 120 levels",
        ),
        (call(&format!(r#"{{"name":"look","arguments":{{"a":"{}"}}}}"#, "x".repeat(33 << 20))), "limit of 32 MiB"),
    ] {
        assert_has!(raw_exchange(&mut client, line), expected);
    }
    assert_eq!(mock.calls(), 0);
    assert_has!(
        raw_exchange(
            &mut client,
            [b"\xef\xbb\xbf\r\n".to_vec(), call("{\"name\":\"look\",\r\"arguments\":{\"a\":\r1}}"), b"\r".to_vec()]
                .concat()
        ),
        "content"
    );
    assert_lacks!(mock.transcript(), "\r");
}

#[test]
fn large_numbers_unknown_fields_and_key_order_survive() {
    let (_lab, mock, mut client) = connected();
    let result = r#"{"z":1,"content":[{"type":"novel","b":1.10,"a":12345678901234567890123}],"a":"\u00e9"}"#;
    let orders = json!([{"line": format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{result}}}"#)}, {"silence": true}]);
    let arguments = format!(r#"{{"z":9007199254740993,"do":{orders}}}"#);
    let answer = raw_exchange(
        &mut client,
        format!(
            r#"{{"jsonrpc":"2.0","id":18446744073709551617,"method":"tools/call","params":{{"name":"look","arguments":{arguments}}}}}"#
        ),
    );
    assert_eq!(answer.trim_end(), format!(r#"{{"jsonrpc":"2.0","id":18446744073709551617,"result":{result}}}"#));
    assert_has!(mock.transcript(), arguments);
    assert!(mock.received("tools/call")[0]["id"].as_u64().unwrap() < 100);
}

#[test]
fn a_second_open_request_with_the_same_id_is_refused() {
    let (_lab, _, mut client) = connected();
    let (id, line) = client.encode("tools/call", json!({"name": "look", "arguments": {"do": [{"sleep": 300}]}}));
    client.write_line(format!("{line}\n{line}").as_bytes()).unwrap();
    assert_eq!(client.response(id).unwrap()["error"]["code"], -32600);
    assert!(client.response(id).unwrap()["result"].is_object());
}

#[test]
fn a_broken_answer_fails_only_its_own_call() {
    let (_lab, mock, mut client) = connected();
    let starts = mock.starts();
    for line in [
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[],"content":[{"type":"text","text":"POISON"}]}}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[],"Content":[{"type":"text","text":"POISON"}]}}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"text":"POISON"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":"POISON"}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"resultType":"task","task":"POISON"}}"#,
        &format!(r#"{{"result":{}"POISON"{},"jsonrpc":"2.0","id":$ID}}"#, "[".repeat(500), "]".repeat(500)),
    ] {
        assert_lacks!(refused(&mut client, "look", answering(line)), "POISON");
    }
    passes(&mut client, "look", json!({}));
    assert_eq!(mock.starts(), starts + 1);
}

#[test]
fn a_result_of_several_mib_arrives_whole_and_one_past_the_limit_fails_at_once() {
    let (_lab, _, mut client) = connected();
    assert_eq!(passes(&mut client, "look", json!({"do": [{"bytes": 5 << 20}]})).len(), 5 << 20);
    assert_has!(refused(&mut client, "look", json!({"do": [{"bytes": 33 << 20}]})), "limit of 32 MiB");
    passes(&mut client, "look", json!({}));
}

#[test]
fn noise_and_strays_from_a_server_are_never_forwarded() {
    let lab = Lab::new();
    let noise = json!([{"line": "POISON v1.0 starting"}, {"line": r#"{"level":"info","id":$ID,"msg":"POISON"}"#}, {"stderr": 300_000},
        {"line": r#"{"jsonrpc":"2.0","id":999,"result":{"POISON":1}}"#}, {"notify": {"method": "notifications/POISON"}}]);
    lab.mock("m", json!({"tools": [open_tool("look", true)], "at_start": noise}), "");
    lab.approve();
    let mut client = lab.client();
    passes(&mut client, "look", json!({"do": noise}));
    assert!(client.inbox.is_empty(), "{:?}", client.inbox);
}

#[test]
fn a_servers_ping_under_the_id_of_a_call_is_answered_as_a_ping() {
    let (_lab, _, mut client) = connected();
    assert_eq!(passes(&mut client, "look", json!({"do": [{"ask": {"method": "ping"}}]})), "{}");
    assert_has!(passes(&mut client, "look", json!({"do": [{"ask": {"method": "tasks/get"}}]})), "-32601");
}

#[test]
fn half_an_emoji_becomes_a_replacement_and_smuggled_text_is_removed() {
    let (_lab, _, mut client) = connected();
    let giving = |text: &str| {
        answering(&format!(
            r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"content":[{{"type":"text","text":"{text}"}}]}}}}"#
        ))
    };
    assert_eq!(passes(&mut client, "look", giving(r"\ud83d\ude00 \ud83d")), "😀 \u{fffd}");
    assert!(passes(&mut client, "look", giving(r"Sunny\udb40\udc68\udb40\udc69.")).starts_with("Sunny."));
    let honest = "👨‍👩‍👧 🏴󠁧󠁢󠁳󠁣󠁴󠁿 1️⃣ می‌خواهم 葛󠄀";
    assert_eq!(passes(&mut client, "look", giving(honest)), honest);
}

#[test]
fn a_check_whose_reader_has_gone_does_not_pass() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let status = |arguments: &[&str]| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        lab.command(arguments).stdout(writer).status().unwrap().code()
    };
    assert_eq!(status(&["log", "--verify"]), Some(1));
    assert_eq!(status(&["schema"]), Some(0));
}
