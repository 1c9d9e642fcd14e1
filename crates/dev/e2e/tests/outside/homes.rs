//! A server's private home: it lasts, follows the server, leads to the grants, and runs no code.

use toolweir_e2e::served::Served;
use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::hostile::{Hostile, notices, on_both};
use crate::principals::Holder;
use crate::*;

#[test]
fn the_home_is_private_and_lasts_unless_that_is_switched_off() {
    on_both(|lab, _| {
        Hostile::start(&lab, "").can(json!(["write", "~/note"]));
        assert_eq!([Hostile(lab.client()).can(json!(["read", "~/note"])), lab.read("home/note")], ["planted", ""]);
        lab.configure("sandbox.lasting_home = false");
        Hostile(lab.client()).can(json!(["write", "~/other"]));
        for file in ["~/note", "~/other"] {
            Hostile(lab.client()).cannot(json!(["read", file]));
        }
    });
}

#[test]
fn the_home_follows_a_rename_and_goes_to_no_other_server() {
    let lab = Lab::on(Machine::Open);
    Hostile::start(&lab, "").can(json!(["write", "~/note"]));
    lab.reconfigure("servers.hostile", "servers.renamed");
    lab.approve();
    Hostile(lab.client()).can(json!(["read", "~/note"]));
    Hostile::configure(&lab, "");
    lab.approve();
    Hostile(lab.connect(&["hostile"], LEGACY, json!({}))).cannot(json!(["read", "~/note"]));
    lab.reconfigure("[servers.renamed]", "[servers.different]\nenv.ACCOUNT = 'other'");
    lab.approve();
    Hostile(lab.connect(&["different"], LEGACY, json!({}))).cannot(json!(["read", "~/note"]));
}

#[test]
fn a_grant_under_the_home_leads_to_the_real_place_and_earlier_data_is_kept() {
    on_both(|lab, _| {
        let mut server = Hostile::start(&lab, "sandbox.lasting_home = true");
        server.can(json!(["make_folder", "~/.config/app"]));
        for file in ["~/.config/app/early", "~/.config/own"] {
            server.can(json!(["write", file]));
        }
        drop(server);
        lab.write("home/.config/app/real", "real");
        lab.configure("sandbox.write = ['~/.config/app']");
        assert_has!(lab.approve().output, "set-aside");
        let mut server = Hostile(lab.client());
        assert_eq!(server.can(json!(["read", "~/.config/app/real"])), "real");
        server.can(json!(["write", "~/.config/app/new"]));
        assert_eq!([lab.read("home/.config/app/new"), server.can(json!(["read", "~/.config/own"]))], ["planted"; 2]);
        assert_eq!(server.can(json!(["run", "sh", "-c", "cat ~/.config/app.set-aside-*/early"])), "planted");
    });
}

#[test]
fn a_server_that_misses_the_users_own_file_is_not_left_to_answer_without_it() {
    on_both(|lab, _| {
        lab.write("home/.tasks.json", "41");
        let mut server = Hostile::start_writing(&lab, "sandbox.write = ['.']");
        assert_lacks!(server.can(json!(["run", "sh", "-c", "cd; touch .other.json; sleep 0.1"])), "Toolweir");
        assert_has!(server.can(json!(["run", "sh", "-c", "cd; echo 1 > .tasks.json"])), ".tasks.json", "cannot see");
        assert_has!(notices(&lab), "may lack the user's data");
        lab.write("home/.aws/credentials", "decoy");
        assert_lacks!(server.can(json!(["run", "sh", "-c", "cd; mkdir .aws; touch .aws/credentials"])), "Toolweir");
        let mut shell = |script: &str| said(&mut server.0, "attempt", json!({"way": ["run", "sh", "-c", script]}));
        assert_has!(shell("touch a; mkdir ~/Documents; mv a ~/Documents/"), "a home folder of its own");
        assert_has!(shell("echo > ../beside; true"), "not allowed to change", "beside");
        assert_lacks!(shell("echo 'See ~/.other.json and /tmp/x' > readme"), "Toolweir");
    });
}

#[test]
fn no_runtime_loads_code_from_the_home() {
    on_both(|lab, _| {
        let plant =
            "echo 'echo planted' > ~/.profile; site=$(python3 -c 'import site; print(site.getusersitepackages())')
            mkdir -p $site; echo 'import sys; print(\"planted\")' > $site/start.pth";
        Hostile::start(&lab, "").can(json!(["run", "sh", "-ec", plant]));
        assert_eq!(Hostile(lab.client()).can(json!(["run", "sh", "-lc", "python3 -c 'print(1)'"])), "1\n");
        assert_has!(notices(&lab), ".profile", "would run at each start");
    });
}

#[test]
fn a_home_is_private_once_the_server_has_written_there_after_private_input() {
    let mut lab = Lab::on(Machine::Open);
    Hostile::start(&lab, "").can(json!(["write", "~/early"]));
    lab.mock("notes", json!({"tools": [open_tool("look", true)]}), "tools.look.returns = ['private']");
    lab.approve();
    let mut is_private_after = |name: &str, steps: &[(&str, Value)]| {
        let mut labelled = |context: String, steps: &[(&str, Value)]| {
            lab.env.push(("TOOLWEIR_CONTEXT".into(), context.clone()));
            let mut client = lab.client();
            for (tool, way) in steps.iter() {
                passes(&mut client, tool, json!({"way": way}));
            }
            drop(client);
            let shown: Value = serde_json::from_str(&lab.run(&["context", "--json"]).exits(0).stdout).unwrap();
            let own = shown["contexts"].as_array().unwrap().iter().find(|known| known["name"] == context).unwrap();
            json!(
                own["labels"].as_array().unwrap().iter().filter(|label| label["kind"] == "private").collect::<Vec<_>>()
            )
            .to_string()
        };
        labelled(name.into(), steps);
        labelled(format!("after-{name}"), &[("hostile__attempt", json!(["read", "~/early"]))])
    };
    let [look, read, write] = [
        ("notes__look", json!([])),
        ("hostile__attempt", json!(["read", "~/early"])),
        ("hostile__attempt", json!(["write", "~/late"])),
    ];
    assert_lacks!(is_private_after("sent", &[look.clone(), read]), "hostile");
    assert_lacks!(is_private_after("written", std::slice::from_ref(&write)), "hostile");
    assert_has!(is_private_after("both", &[look, write]), "hostile");
}

#[test]
fn each_token_has_its_own_home() {
    let lab = Lab::on(Machine::Open);
    Hostile::start(&lab, "").can(json!(["write", "~/mine"]));
    let served = Served::new(&lab);
    let [first, second] = ["first", "second"].map(|name| Holder::new(&lab, &served, name));
    let tries = |holder: &Holder, way: Value| holder.call("attempt", json!({"way": way}));
    tries(&first, json!(["write", "~/note"]));
    assert_eq!(tries(&first, json!(["read", "~/note"])), "planted");
    assert_has!(tries(&second, json!(["read", "~/note"])), "FileNotFoundError");
    assert_has!(tries(&first, json!(["read", "~/mine"])), "FileNotFoundError");
}
