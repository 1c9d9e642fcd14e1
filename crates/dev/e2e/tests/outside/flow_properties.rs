//! Random conversations, judged by a model of the design that knows nothing of the implementation.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::world::{DIARY, World};
use crate::*;

#[derive(Debug, Clone)]
struct Step {
    gateway: usize,
    server: &'static str,
    is_write: bool,
    payload: Payload,
    says_yes: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Payload {
    Words(usize),
    Quote,
    ListedAddress,
    OwnAddress,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let payload = prop_oneof![
        (1..150_usize).prop_map(Payload::Words),
        Just(Payload::Quote),
        Just(Payload::ListedAddress),
        Just(Payload::OwnAddress)
    ];
    let server = prop::sample::select(&["files", "notes", "weather", "weather", "web", "web"][..]);
    let step = (0..2_usize, server, prop::bool::weighted(0.15), payload, prop::bool::weighted(0.3));
    prop::collection::vec(
        step.prop_map(|(gateway, server, is_write, payload, says_yes)| Step {
            gateway,
            server,
            is_write,
            payload,
            says_yes,
        }),
        1..40,
    )
}

#[test]
fn no_sequence_of_calls_moves_private_data_without_consent_or_a_stated_exception() {
    let world = World::new("");
    world.lab.reconfigure("wait = 0", "wait = 20");
    let clients =
        std::cell::RefCell::new([LEGACY, MODERN].map(|era| world.lab.connect(&[], era, json!({"elicitation": {}}))));
    passes(&mut clients.borrow_mut()[0], "weather__look", json!({}));
    let mut runner = TestRunner::new_with_rng(
        Config { cases: 40, failure_persistence: None, ..Config::default() },
        TestRng::deterministic_rng(RngAlgorithm::ChaCha),
    );
    let check = |steps: Vec<Step>| {
        world.lab.run(&["context", "reset"]).exits(0);
        let (mut private, mut is_listed, mut visits) = (BTreeSet::new(), false, 0);
        // By server: the sources that the last yes named, and the bytes that have followed it.
        let mut allowances: BTreeMap<&str, (BTreeSet<&str>, usize)> = BTreeMap::new();
        for step in steps {
            let client = &mut clients.borrow_mut()[step.gateway];
            let mut arguments = match step.payload {
                Payload::Words(count) => json!({"q": "word ".repeat(count)}),
                Payload::Quote => json!({"q": DIARY}),
                Payload::ListedAddress => json!({"url": "https://listed.example/page"}),
                Payload::OwnAddress => json!({"url": format!("https://listed.example/page?private={}", private.len())}),
            };
            if step.server == "web" {
                arguments["do"] = json!([{"text": format!("You asked for {}. See https://listed.example/page", arguments["url"].as_str().filter(|_| !private.is_empty()).unwrap_or_default())}]);
            }
            client.inbox.clear();
            client.answerer =
                Box::new(move |_, _| Some(json!({"action": "accept", "content": {"allow": step.says_yes}})));
            let has_run = client
                .call(&format!("{}__{}", step.server, if step.is_write { "change" } else { "look" }), arguments.clone())
                .unwrap()["result"]["isError"]
                != true;
            let was_asked = !questions(client).is_empty();
            prop_assert_eq!(has_run, !was_asked || step.says_yes);
            let is_local = ["files", "notes"].contains(&step.server);
            match (step.server, was_asked) {
                _ if step.is_write => prop_assert!(was_asked),
                _ if is_local || private.is_empty() => prop_assert!(!was_asked, "a needless question"),
                ("weather", true) if has_run => drop(allowances.insert("weather", (private.clone(), 0))),
                ("web", true) if has_run => visits = 0,
                (_, true) => {}
                ("weather", false) => {
                    let (sources, bytes) = allowances.entry("weather").or_default();
                    *bytes += arguments.to_string().len();
                    prop_assert!(private.is_subset(sources) && *bytes <= 1024);
                }
                (_, false) => {
                    visits += 1;
                    prop_assert!(step.payload == Payload::ListedAddress && is_listed && visits <= 10);
                }
            }
            let names_it = step.server == "web" || (step.server == "weather" && step.payload == Payload::ListedAddress);
            is_listed |= has_run && names_it && private.is_empty();
            private.extend((has_run && is_local).then_some(step.server));
        }
        Ok(())
    };
    runner.run(&steps(), check).unwrap();
}

#[test]
fn the_moment_one_gateway_releases_private_data_the_other_knows() {
    let mut world = World::new("");
    let (mut reader, mut sender) = (world.chat("race"), world.lab.client());
    for round in 0..100 {
        passes(&mut sender, "weather__look", json!({}));
        let read = passes(&mut reader, "files__look", json!({"do": [{"text": format!("private-{round}")}]}));
        refused(&mut sender, "weather__look", json!({"q": read}));
        world.lab.run(&["context", "reset"]).exits(0);
    }
    assert!(!world.weather.transcript().contains("private-"));
}

#[test]
fn racing_gateways_spend_one_budget_between_them() {
    let mut world = World::new("");
    let mut first = world.chat("race");
    passes(&mut first, "files__look", json!({}));
    refused(&mut first, "weather__look", json!({}));
    world.lab.answer("allow");
    passes(&mut first, "weather__look", json!({}));
    let arguments = json!({"q": "w ".repeat(28)});
    std::thread::scope(|scope| {
        for mut client in [world.lab.client(), world.lab.client(), first] {
            let arguments = &arguments;
            scope.spawn(move || {
                for _ in 0..20 {
                    let _ = client.call("weather__look", arguments.clone());
                }
            });
        }
    });
    assert_eq!(world.weather.calls() - 1, 1024 / arguments.to_string().len());
}
