//! The flow table, and what a yes is bound to.

use toolweir_policy::decide::context::{Allowance, Charge, Renewal};
use toolweir_policy::servers::StandingGrant;
use toolweir_policy::{Method, Principal, Reason, Verdict, judge};

use crate::scene::DIARY;
use crate::*;

const SERVICE: &str = "sandbox.net = ['api.example']\n";
const ANYWHERE: &str = "sandbox.net = ['*']\n";

fn given() -> Value {
    json!({"url": "https://given.example/page"})
}

#[test]
fn a_read_asks_only_if_private_data_would_be_new_where_it_goes() {
    let outcomes = |lines| {
        [Scene::new(lines), Scene::new(lines).after_private("m"), Scene::new(lines).after_private("diary")]
            .map(|scene| scene.call("look", json!({})))
    };
    assert_eq!(outcomes(""), ["read", "read", "read"]);
    assert_eq!(outcomes(SERVICE), ["read", "read", "ask"]);
    assert_eq!(outcomes(ANYWHERE), ["read", "ask", "ask"]);
    let mut scene = Scene::new(SERVICE).after_private("diary");
    let others = [Method::ListResources, Method::Elicit, Method::ReadResource, Method::Answer];
    assert_eq!(others.map(|method| scene.outcome(method, "", json!({}))), ["read", "read", "ask", "ask"]);
    scene.consented = vec!["diary".into()];
    assert_eq!(scene.outcome(Method::Answer, "", json!({})), "read");
}

#[test]
fn a_write_and_a_request_for_sampling_always_ask() {
    let scene = Scene::new("");
    let plain = scene.question("change", json!({}));
    assert_eq!((plain.headline(), plain.reasons), (None, vec![Reason::Writes]));
    let Verdict::Ask(question) = scene.with_facts(Method::Sample, "", &json!({}), judge) else { panic!() };
    assert_eq!(question.reason(), "`m` wants to send your model a prompt and read the answer.");
    let scene = Scene::new(&format!("{ANYWHERE}accepts = ['*']"))
        .after_private("a")
        .after_private("b")
        .after_untrusted("web", "get");
    let question = scene.question("change", given());
    assert_eq!(
        question.reason(),
        "The model has read private data from `a` and `b`, and untrusted text from `web`. \
         Text that others wrote can steer it, so check that you asked for this. \
         The arguments could take the private data to any address. This call can change, send or run something."
    );
    assert!(question.rememberable.is_empty());
}

#[test]
fn a_yes_is_bound_to_the_call_and_to_what_was_at_stake() {
    let scene = || Scene::new(SERVICE).after_private("diary");
    let consent = || Some(scene().question("look", json!({"a": 1})).into_consent());
    let permit = Scene { consent: consent(), ..scene() }.permit("look", json!({"a": 1}));
    assert!(permit.consented_sources() == Some(&["diary".into()][..]) && !permit.is_visit());
    assert_eq!(permit.renewal(), Some(&Renewal::Allowance(["diary".into()].into())));
    assert_eq!(permit.params().finish(), r#"{"name":"look","arguments":{"a":1}}"#);
    assert_eq!(Scene { consent: consent(), ..scene() }.call("look", json!({"a": 2})), "ask");
    let mut reset = scene();
    reset.context.epoch = "next".into();
    let mut reworded = tool("look", true);
    reworded["description"] = "New.".into();
    let redefined = Scene::with(SERVICE, json!([reworded])).after_private("diary");
    let anothers = Scene { principal: Principal::Token { name: "robot".into(), id: "1".into() }, ..scene() };
    for changed in [reset, redefined, anothers, scene().after_private("mail"), scene().suspended()] {
        assert_eq!(Scene { consent: consent(), ..changed }.call("look", json!({"a": 1})), "ask");
    }
}

/// Gateways of two versions can share one queue, so a change to this digest makes them ask twice.
#[test]
fn a_questions_digest_stays_the_same_between_versions() {
    let question = Scene::new(SERVICE).after_private("diary").question("look", json!({"password": "x", "a": DIARY}));
    assert_eq!(question.digest().to_string(), "79b4f53e013ebc53415957fceabafc2748f2277b227c3e6f1b93f4af368e31bc");
}

#[test]
fn a_question_names_the_destination_as_the_user_would() {
    let headline = |source| Scene::new(ANYWHERE).after_private(source).question("look", json!({})).headline().unwrap();
    assert_eq!(headline("notes"), "This call could send data from `notes` to `m`.");
    assert_eq!(headline("m"), "This call could send data from `m` to any address.");
    assert_eq!(headline("builtin"), "This call could send data from your client's own tools to `m`.");
}

#[test]
fn accepts_covers_only_the_sources_that_it_names() {
    let scene = || Scene::new(&format!("{SERVICE}accepts = ['di*']")).after_private("diary");
    assert_eq!(scene().call("look", json!({})), "accepts");
    assert_eq!(scene().suspended().call("look", json!({})), "ask");
    let mut wider = scene().after_private("mail");
    let question = wider.question("look", json!({}));
    assert_eq!(question.headline().unwrap(), "This call could send data from `diary` and `mail` to `m`.");
    wider.context.remembered.insert("other".into(), question.rememberable.clone());
    assert_eq!(wider.call("look", json!({})), "ask");
    wider.context.remembered.insert("m".into(), question.rememberable);
    assert_eq!(wider.call("look", json!({})), "accepts");
}

#[test]
fn an_allowance_covers_its_bytes_and_its_sources() {
    let scene = |bytes| {
        let mut scene = Scene::new(SERVICE).after_private("diary");
        scene.context.allowances.insert("m".into(), Allowance { sources: ["diary".into()].into(), bytes });
        scene
    };
    assert_eq!(
        [scene(32), scene(31), scene(32).suspended(), scene(32).after_private("mail")]
            .map(|scene| scene.call("look", json!({}))),
        ["Bytes(32)", "ask", "ask", "ask"]
    );
    assert_eq!(scene(99).call("look", json!({"a": "x".repeat(32)})), "Bytes(40)");
    assert_eq!(Scene { paid: vec![Charge::Bytes(32)], ..scene(0) }.call("look", json!({})), "allowance");
}

#[test]
fn a_given_address_costs_a_visit_if_nothing_else_leaves() {
    let scene = || Scene::new(&format!("{ANYWHERE}tools.look.local_arguments = ['size']")).after_private("diary");
    let (url, mut spent) = (given()["url"].clone(), scene());
    for arguments in [given(), json!({"urls": [url], "size": 5}), json!({"url": "www.given.example/page"})] {
        assert_eq!(scene().call("look", arguments), "Visit");
    }
    for arguments in [
        json!({"url": "https://given.example/page?x"}),
        json!({"url": url, "note": "two words"}),
        json!({"url": url, "count": 5}),
        json!({"url": {"inner": url}}),
        json!({"url": [url, url]}),
        json!({"private words": url}),
        json!({"url": url, "private words": null}),
        json!({"url": [url, true]}),
        json!({"url": [[url]]}),
        json!({}),
    ] {
        assert_eq!(scene().call("look", arguments.clone()), "ask", "{arguments}");
    }
    assert_eq!(scene().suspended().call("look", given()), "ask");
    spent.context.visits_left = 0;
    let question = spent.question("look", given());
    has(question.reason(), "`m` can pass it on to any address.");
    assert_eq!(question.rememberable, [StandingGrant::Host("given.example".into())]);
    spent.consent = Some(question.into_consent());
    assert_eq!(spent.permit("look", given()).renewal(), Some(&Renewal::Visits));
    spent.paid.push(Charge::Visit);
    let permit = spent.permit("look", given());
    assert!(permit.is_visit() && permit.consented_sources().is_none());
}

#[test]
fn a_few_of_the_schemas_own_choices_are_not_the_models_writing() {
    let outcome = |count: usize, property: Value, value: Value| {
        let each = |value: &Value| (0..count).map(|n| (format!("mode{n}"), value.clone())).collect::<Value>();
        let (mut look, mut arguments) = (tool("look", true), each(&value));
        look["inputSchema"] = json!({"$schema": "http://json-schema.org/draft-07/schema#", "properties": each(&property), "definitions": {"any": {}}});
        (look["inputSchema"]["properties"]["page"], arguments["page"]) = (json!({}), given()["url"].clone());
        Scene::with(ANYWHERE, json!([look])).after_private("diary").call("look", arguments)
    };
    let among = |choices: usize| json!({"enum": (0..choices).collect::<Vec<_>>()});
    assert_eq!([8, 9].map(|choices| outcome(1, among(choices), json!(0))), ["Visit", "ask"]);
    for flag in [json!(true), json!(null), json!([])] {
        assert_eq!([8, 9].map(|count| outcome(count, json!({}), flag.clone())), ["Visit", "ask"]);
    }
    let unenforced = json!({"$ref": "#/definitions/any", "enum": ["a"]});
    assert_eq!(["a", "private words"].map(|text| outcome(1, unenforced.clone(), json!(text))), ["Visit", "ask"]);
}

#[test]
fn an_allowed_host_passes_if_no_other_place_could_be_meant() {
    let scene = || Scene::new(&format!("{ANYWHERE}[context]\nhosts = ['*.docs.example']")).after_private("diary");
    let url = "https://a.docs.example/x";
    assert_eq!(scene().call("look", json!({"url": url, "query": "Two words.", "word": "plain"})), "allowed-host");
    assert_eq!(scene().suspended().call("look", json!({"url": url})), "ask");
    for other in ["https://b.example/", "b.example", "see ftp://b", "https://a.docs.example/x y"] {
        assert_eq!(scene().call("look", json!({"url": url, "other": other, "word": "plain"})), "ask", "{other}");
    }
    assert!(scene().question("look", json!({"url": url, "other": "b.example"})).rememberable.is_empty());
    let mut remembering = scene();
    remembering.context.remembered.insert("m".into(), vec![StandingGrant::Host("b.example".into())]);
    assert_eq!(remembering.call("look", json!({"url": "https://b.example/"})), "allowed-host");
}

#[test]
fn a_secret_or_a_private_text_asks_wherever_it_could_leave() {
    let scene = Scene::new(&format!("{SERVICE}accepts = ['*']"));
    assert_eq!(
        scene.question("look", json!({"password": "x", "z": "y"})).reason(),
        "This call would send `m` a secret (key)."
    );
    assert_eq!(
        scene.question("look", json!({"a": [DIARY]})).reason(),
        "This call would send private text from `diary` to `m`, word for word."
    );
    assert_eq!(scene.call("look", json!({"a": "DIARY"})), "read");
    assert_eq!(scene.outcome(Method::Elicit, "", json!({"a": "KEY"})), "read");
    assert_eq!(Scene::new("").call("look", json!({"a": "KEY", "b": DIARY})), "read");
    assert_eq!(scene.after_private("diary").call("look", json!({"a": DIARY})), "ask");
}

#[test]
fn a_server_enters_a_context_once_and_never_beside_a_rival() {
    let mut scene = Scene::new("[context]\napart = [['m', 'web'], ['a', 'b']]");
    scene.context.used = ["a".into()].into();
    assert_eq!(scene.call("look", json!({})), r#"Enter { rivals: ["web"] }"#);
    assert_eq!(scene.outcome(Method::ListResources, "", json!({})), "read");
    scene.context.used.insert("web".into());
    assert_eq!(scene.call("look", json!({})), "apart");
}
