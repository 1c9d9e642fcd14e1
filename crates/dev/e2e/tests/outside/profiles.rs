//! Profile files of the user's own, and the switch for the built-in profiles.

use toolweir_e2e::assert_has;

use crate::*;

#[test]
fn a_profile_file_counts_once_it_is_approved_and_an_edit_holds_its_server() {
    let lab = Lab::new();
    let profile = "[tools.first]\neffect = 'read'\n";
    let file = lab.write("team/acme.toml", profile);
    lab.mock("m", json!({"tools": [open_tool("first", false), open_tool("second", false)]}), "profile = 'acme'");
    lab.configure(&format!("[profiles]\nfiles = [{}]", json!(file)));
    lab.approve();
    let runs = |tool| !said(&mut lab.client(), tool, json!({})).starts_with("Toolweir: ");
    assert_eq!([runs("first"), runs("second")], [true, false]);

    lab.write("team/acme.toml", format!("runtime = ['/opt/acme']\n{profile}[tools.second]\neffect = 'read'\n"));
    assert_eq!([runs("first"), runs("second")], [false, false]);
    assert_has!(lab.run(&["review", "--check"]).exits(1).stdout, "/opt/acme", "second");
    lab.approve();
    assert_eq!([runs("first"), runs("second")], [true, true]);

    std::fs::remove_file(file).unwrap();
    assert_has!(lab.run(&["review", "--check"]).exits(2).output, "there is no profile file at", "acme.toml");
}

#[test]
fn with_built_in_profiles_off_a_known_program_gets_no_grant() {
    let lab = Lab::new();
    lab.configure("[servers.web]\ncommand = 'brave-search-mcp-server'");
    let has_host = || lab.run(&["review", "--check"]).exits(1).stdout.contains("api.search.brave.com");
    assert!(has_host());
    lab.configure("[profiles]\nbuiltin = false");
    assert!(!has_host());
}
