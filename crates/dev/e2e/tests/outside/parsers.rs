//! Node's and Python's parsers read whatever is forwarded as the gateway read it when it decided.

use std::time::Instant;

use fastrand::Rng;
use toolweir_wire::{Doc, Json, Kind};

use crate::*;

/// Each prints what it reads on each line. Python also ends a line at a bare carriage return.
const READERS: [[&str; 3]; 2] = [
    [
        "node",
        "-e",
        "for (const line of fs.readFileSync('lines', 'utf8').trimEnd().split('\\n')) console.log(JSON.stringify(JSON.parse(line)))",
    ],
    ["python3", "-c", "import json\nfor line in open('lines', encoding='utf8'): print(json.dumps(json.loads(line)))"],
];

const LETTERS: [&str; 17] = [
    "a",
    r"\u0061",
    "A",
    "é",
    r"\u00E9",
    "😀",
    r"\ud83d\ude00",
    r"\ud83d",
    r"\ude00",
    r"\ufffd",
    "\u{2028}",
    "\u{85}",
    r"\n",
    r"\u0000",
    r"\\",
    r#"\""#,
    r"\/",
];
const ATOMS: [&str; 10] = [
    "0",
    "-0",
    "1.0",
    "1E+2",
    "1e-400",
    "9007199254740993",
    "123456789012345678901234567890",
    "true",
    "null",
    r#""__proto__""#,
];
const MISTAKES: [&str; 14] = [
    "NaN",
    "Infinity",
    "01",
    "+1",
    ".5",
    "1.",
    "'a'",
    "/**/1",
    "\"\t\"",
    r#""\x41""#,
    r#""\u+061""#,
    "[1,]",
    "\u{feff}1",
    "\u{b}1",
];

fn value(random: &mut Rng, depth: u8) -> String {
    let string = |random: &mut Rng| {
        format!("\"{}\"", (0..random.u8(..3)).map(|_| LETTERS[random.usize(..LETTERS.len())]).collect::<String>())
    };
    let (gap, count) = (["", "", " ", "\t", "\r"][random.usize(..5)], random.u8(..5));
    match random.u8(if depth == 0 { 0..20 } else { 0..40 }) {
        0 => MISTAKES[random.usize(..MISTAKES.len())].into(),
        1..8 => ATOMS[random.usize(..ATOMS.len())].into(),
        8..20 => string(random),
        20..26 => format!("[{gap}{}]", (0..count).map(|_| value(random, depth - 1)).collect::<Vec<_>>().join(",")),
        _ => format!(
            "{{{}}}",
            (0..count)
                .map(|_| format!("{}{gap}:{}", string(random), value(random, depth - 1)))
                .collect::<Vec<_>>()
                .join(",")
        ),
    }
}

fn is_same(ours: Json<'_>, theirs: &Value) -> bool {
    match theirs {
        Value::Object(members) => {
            ours.is_object()
                && ours.members().count() == members.len()
                && members.iter().all(|(key, theirs)| is_same(ours.get(key), theirs))
        }
        Value::Array(items) => {
            ours.kind() == Kind::Array
                && ours.items().count() == items.len()
                && ours.items().zip(items).all(|(ours, theirs)| is_same(ours, theirs))
        }
        Value::String(text) => ours.is(text),
        Value::Number(number) => ours.raw().parse().ok() == number.as_f64(),
        _ => serde_json::to_string(theirs).unwrap() == ours.raw(),
    }
}

#[test]
fn node_and_python_read_every_forwarded_message_as_the_gateway_did() {
    let (lab, mut random) = (Lab::new(), Rng::with_seed(8));
    let mock = one_server(&lab, LEGACY);
    let (mut client, mut passed, mut results) = (lab.client(), Vec::new(), Vec::new());
    for _ in 0..2000 {
        let (text, mut answer) = (value(&mut random, 3), Vec::new());
        let orders =
            json!([{"line": format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"v":{text}}}}}"#)}, {"silence": true}]);
        let params = format!(r#"{{"name":"look","arguments":{{"v":{text},"do":{orders}}}}}"#);
        client
            .write_line(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#).as_bytes())
            .unwrap();
        client.read_line(&mut answer, Instant::now() + client.patience).unwrap();
        if answer.starts_with(br#"{"jsonrpc":"2.0","id":1,"result":{"v""#) {
            passed.push(Doc::parse(text).unwrap());
            results.extend(answer);
        }
    }
    assert!((1000..1900).contains(&passed.len()), "{}", passed.len());
    let calls: String = mock.transcript().split_inclusive('\n').filter(|line| line.contains("tools/call")).collect();
    for (lines, place) in [(calls.into_bytes(), "/params/arguments/v"), (results, "/result/v")] {
        lab.write("project/lines", lines);
        for [program, args @ ..] in READERS {
            let read = Lab::finish(lab.program(program).args(args), "").exits(0).stdout;
            assert_eq!(read.lines().count(), passed.len());
            for (theirs, ours) in read.lines().zip(&passed) {
                let theirs: Value = serde_json::from_str(theirs).unwrap();
                assert!(
                    is_same(ours.root(), theirs.pointer(place).unwrap()),
                    "{program} read {theirs} for {}",
                    ours.root().raw()
                );
            }
        }
    }
}
