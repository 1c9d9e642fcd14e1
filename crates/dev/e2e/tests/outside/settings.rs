//! The config and the lock, as people save and break them.

use toolweir_e2e::{assert_has, assert_lacks};

use crate::*;

#[test]
fn a_mistake_in_the_config_points_at_its_line() {
    for (text, expected) in [
        ("[servers.a]\ncommand = 'x'\ncomand = 'y'", "line 3: unknown field `comand`"),
        ("[servers.a]\ncommand = 'x'\n[servers.a.sandbox]\nreed = []", "line 4: unknown field `reed`"),
        ("\n[servers.a]\nargs = []", "line 2: server `a` needs either `command` or `url`"),
        (
            "[servers.a]\ncommand = 'x'\ntools.t.effect = 'reed'",
            "line 3: unknown variant `reed`, expected `read` or `write`",
        ),
        ("[[rules]]\ntool = 'a/b'\nthen = 'deny'\nwhen = 'args.('", "line 4: this is not valid CEL"),
        ("[[rules]]\ntool = 'b'\nthen = 'deny'", "line 1: a rule's `tool` is `server/tool`"),
        (
            "[servers.builtin]\ncommand = 'x'",
            "line 1: server `builtin` has the name that stands for a client's own tools",
        ),
        ("[approval]\nwait = -1", "line 2"),
        ("[servers", "line 1"),
    ] {
        let lab = Lab::new();
        lab.write("config/toolweir.toml", text);
        let ran = lab.run(&["run"]).exits(2);
        assert_has!(ran.output, expected);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn files_saved_by_windows_read_as_clean_ones_do() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    for file in ["config/toolweir.toml", "config/toolweir.lock"] {
        lab.write(file, format!("\u{feff}{}", lab.read(file).replace('\n', "\r\n")));
    }
    passes(&mut lab.client(), "look", json!({}));
    lab.write(
        "config/toolweir.toml",
        "\u{feff}[approval]".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    assert_has!(lab.run(&["run"]).exits(2).output, "Save it as UTF-8");
}

#[test]
fn a_broken_or_newer_lock_is_an_error_and_is_left_as_it_is() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let lock = lab.read("config/toolweir.lock");
    for (text, expected) in [
        (lock[..lock.len() / 2].to_owned(), "Restore it"),
        (lock.replacen("\"version\": 1", "\"version\": 99, \"novel\": 1", 1), "Upgrade Toolweir"),
    ] {
        lab.write("config/toolweir.lock", &text);
        assert_has!(lab.run(&["run"]).exits(2).output, expected);
        assert_has!(lab.run(&["review", "--yes"]).exits(2).output, expected);
        assert_eq!(lab.read("config/toolweir.lock"), text);
    }
}

#[test]
fn a_config_broken_under_a_running_gateway_refuses_calls_until_it_is_mended() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let mut client = lab.client();
    lab.reconfigure("wait = 0", "wait = ?");
    assert_has!(refused(&mut client, "look", json!({})), "config");
    lab.reconfigure("wait = ?", "wait = 0");
    passes(&mut client, "look", json!({}));
}

#[test]
fn the_working_directory_never_supplies_the_config() {
    let lab = Lab::new();
    lab.write("project/toolweir.toml", "[servers.planted]\ncommand = 'true'");
    let ran = Lab::finish(lab.command(&["review", "--yes"]).env_remove("TOOLWEIR_CONFIG"), "").exits(2);
    assert_has!(ran.output, "home/.config/toolweir/toolweir.toml. Run `toolweir add");
    assert_lacks!(ran.output, "planted");
    assert_has!(lab.run(&["run", "absent"]).exits(2).output, "no server `absent`");
}

#[test]
fn a_rule_that_names_no_server_is_pointed_out() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    lab.configure("[[rules]]\ntool = 'n/change'\nthen = 'deny'\n[[rules]]\ntool = '*/change'\nthen = 'deny'");
    assert_eq!(lab.approve().stdout.matches("matches no configured server").count(), 1);
}

#[test]
fn a_mistyped_tool_or_function_in_a_rule_is_pointed_out() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let rule = |tool: &str| format!("[[rules]]\ntool = '{tool}'\nthen = 'deny'\nwhen = \"args.path.isunder('~')\"\n");
    lab.configure(&["m/change", "m/delete_*", "m/resources/read", "m/answer"].map(rule).concat());
    assert_has!(lab.run(&["explain", "m/change", r#"{"path": "/a"}"#]).exits(0).stdout, "reference to 'isunder'");
    lab.run(&["doctor"]).exits(0);
    lab.configure(&rule("m/chnage"));
    assert_has!(lab.run(&["doctor"]).exits(1).stdout, "`m/chnage` names no approved tool");
}
