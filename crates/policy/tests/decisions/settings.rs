//! Configs that must not load, and settings that would do nothing.

use std::hash::BuildHasher;

use toolweir_policy::config::{Config, Glob};

use crate::scene::catalog;
use crate::*;

#[test]
fn a_setting_that_would_not_do_what_it_says_is_an_error() {
    let (local, remote) = ("[servers.m]\ncommand = 'm'\n", "[servers.m]\nurl = 'https://a.example'\n");
    let rule = "[[rules]]\ntool = 'm/*'\n";
    for (start, lines, expected) in [
        ("[servers.m]\n", "", "either"),
        ("[servers.'']\n", "command = 'm'", "visible"),
        ("[servers.\"a\\u200b\"]\n", "command = 'm'", "visible"),
        ("[servers.m]\n", "command = ''", "empty `command`"),
        (local, "headers.A = 'b'", "only go with `url`"),
        (remote, "args = ['a']", "only go with `command`"),
        (remote, "env.A = 'b'", "only go with `command`"),
        (remote, "cwd = '/'", "only go with `command`"),
        (remote, "sandbox.net = []", "only go with `command`"),
        (remote, "danger_unpinned = true", "only for a local"),
        (local, "env.'A=B' = 'c'", "`env` name"),
        (local, "secrets.A.from = 'env:'", "`from`"),
        (local, "secrets.A = { from = 'env:A', hosts = ['*'] }", "every host"),
        (local, "secrets.A = { from = 'env:A', hosts = ['*:443'] }", "every host"),
        (local, "sandbox.read = ['']", "empty path"),
        (local, "sandbox.net = ['a b']", "not a host"),
        (local, "profile = 'other'", "`profile`"),
        (local, "tools.a.cases = [{ when = '(' }]", "line 3: this is not valid CEL"),
        ("[[rules]]\n", "tool = 'a'\nthen = 'deny'", "`server/tool`"),
        (rule, "then = 'allow'\ncarries = ['a']", "needs a `when`"),
        (rule, "then = 'deny'\ndespite = ['a']", "only go with"),
        (rule, "then = 'ask'\nwhen = 'true'\ncarries = ['a']", "only go with"),
    ] {
        has(Config::parse(&format!("{start}{lines}")).unwrap_err(), expected);
    }
    assert!(Config::parse(&format!("{local}profile = 'git'")).is_ok());
    let sound = format!(
        "{local}profile = 'none'\nsandbox.net = ['${{A}}']\n{rule}then = 'deny'\n[[rules]]\ntool = 'n/*'\nthen = 'deny'\n[context]\napart = [['m', 'o']]"
    );
    let dangling = Config::parse(&sound).unwrap().dangling();
    assert!(dangling.len() == 2 && dangling[0].contains("`n/*`") && dangling[1].contains("`o`"), "{dangling:?}");
}

#[test]
fn a_profile_blocks_quietly_only_the_hosts_that_it_names_and_only_a_sandbox_takes_roots() {
    let settings = settings("command = 'desktop-commander'");
    let blocked = settings.builtin.as_ref().unwrap().blocked_hosts[0].replace('*', "a");
    assert!(settings.is_blocked_quietly(&blocked) && !settings.is_blocked_quietly("a.example"));
    let grants = ["read = ['$roots']", "read = ['/a']", "read = ['$roots'], danger_unconfined = true"];
    assert_eq!(
        grants.map(|grants| crate::settings(&format!("sandbox = {{ {grants} }}")).sandbox.has_roots()),
        [true, false, false]
    );
}

#[test]
fn a_rule_for_one_tool_that_its_pinned_server_lacks_is_found() {
    let found = |tool: &str, pins| catalog(&format!("[[rules]]\ntool = '{tool}'\nthen = 'deny'"), pins).dangling();
    let pins = || Some((*Scene::new("").server.pins).clone());
    has(found("m/lok", pins()).concat(), "`m/lok` names no approved tool");
    assert!(found("m/lok", None).is_empty());
    for sound in ["m/look", "m/delete_*", "m/resources/read", "m/answer"] {
        assert!(found(sound, pins()).is_empty(), "{sound}");
    }
}

#[test]
fn globs_are_the_same_by_their_text_and_a_server_can_be_added() {
    let [one, same, other] = ["a*", "a*", "b*"].map(|text| Glob::from(text.to_owned()));
    let hasher = std::hash::RandomState::new();
    assert!(one == same && one != other && hasher.hash_one(&one) != hasher.hash_one(&other));
    let mut config = Config::parse("").unwrap();
    config.insert("m".into(), settings("command = 'm'"));
    assert!(config.servers.contains_key("m"));
}
