//! The grants that a review proposes, and the remedies for a server that does not start.

use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::*;

/// Adds a Python server named `name`, which runs `at_start` first. `settings` are more lines for its table.
pub fn python_server(lab: &Lab, name: &str, at_start: &str, settings: &str) {
    let source = std::fs::read_to_string(toolweir_e2e::repository().join("tests/real/hostile_server.py")).unwrap();
    let script = json!(
        lab.write(&format!("servers/{name}/{name}.py"), format!("import os, socket, time\n{at_start}\n{source}"))
    );
    let command = format!("command = '/usr/bin/python3'\nargs = [{script}]\ntools.attempt.effect = 'read'");
    lab.configure(&format!("[servers.{name}]\n{command}\n{settings}"));
}

/// The grants of `m` in the lock.
fn approved(lab: &Lab) -> Value {
    let lock: Value = serde_json::from_str(&lab.read("config/toolweir.lock")).unwrap();
    ["read", "write", "net"].map(|key| lock["servers"]["m"]["launch"][format!("sandbox.{key}")].clone()).into()
}

fn takes_path(name: &str, argument: &str, description: &str, reads: bool) -> Value {
    let schema = json!({"type": "object", "properties": {argument: {"type": "string", "description": description}}});
    json!({"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": reads}})
}

#[test]
fn what_the_entry_names_is_granted_by_enter_or_by_yes() {
    for machine in Machine::BOTH {
        for (arguments, typed) in [(&["review"][..], "\n\n\n"), (&["review", "--yes"], "")] {
            let lab = Lab::on(machine);
            let (note, other) = (lab.write("home/data/a.txt", "apple"), lab.write("home/other/b.txt", "pear"));
            let settings = lab.write("home/app.yaml", "");
            let variables = json!([lab.path("home/data"), settings, "postgres://ada:s3cret@db.test/shop"]);
            let [data, settings, database] = [0, 1, 2].map(|position| &variables[position]);
            let env = format!("env = {{ DATA_DIR = {data}, APP_CONFIG = {settings}, DATABASE_URL = {database} }}");
            python_server(&lab, "m", "os.listdir(os.environ['DATA_DIR'])", &env);
            assert_lacks!(lab.type_into(arguments, typed).exits(0).output, "s3cret");
            assert_eq!(approved(&lab), json!([[settings], [data], ["db.test:5432"]]));
            let mut client = lab.client();
            assert_has!(said(&mut client, "attempt", json!({"way": ["read", note]})), "apple");
            assert_lacks!(said(&mut client, "attempt", json!({"way": ["read", other]})), "pear");
        }
    }
}

#[test]
fn the_user_can_skip_a_grant_or_make_it_a_read_and_is_not_asked_again() {
    let lab = Lab::new();
    let [first, second] = ["a", "b"].map(|name| json!(lab.write(&format!("home/{name}/file"), "")));
    python_server(&lab, "m", "", &format!("env = {{ A = {first}, B = {second}, C = 'https://api.test/v1' }}"));
    let shown = lab.type_into(&["review"], "\nskip 9\nskip\nskip 1 read 2\n\n").exits(0).stdout;
    assert_eq!(shown.matches("make exceptions such as").count(), 2, "{shown}");
    assert_eq!(approved(&lab), json!([[second], null, ["api.test"]]));
    lab.reconfigure("C = ", "D = 'x', C = ");
    lab.run(&["review", "--yes"]).exits(0);
    assert_eq!(approved(&lab), json!([[second], null, ["api.test"]]));
}

#[test]
fn no_answer_grants_the_home_or_a_credential() {
    for (arguments, typed) in
        [(&["review"][..], "y\n".repeat(9)), (&["review", "--danger-accept-flagged"], String::new())]
    {
        let lab = Lab::new();
        let (key, plain) = (lab.write("home/.kube/config", "decoy"), json!(lab.write("home/plain.yaml", "")));
        std::os::unix::fs::symlink(&key, lab.path("home/harmless.yaml")).unwrap();
        let named =
            [lab.path("home"), "/".into(), key, lab.path("home/harmless.yaml"), lab.path("config/toolweir.toml")];
        let env: String = (0..).zip(named).map(|(number, path)| format!("env.A{number} = {}\n", json!(path))).collect();
        python_server(&lab, "m", "", &format!("{env}env.B = {plain}\nenv.C = '~'"));
        assert_has!(lab.type_into(arguments, &typed).exits(0).stdout, "That holds credentials", "`sandbox.read`");
        assert_eq!(approved(&lab), json!([[plain], null, null]));
    }
}

#[test]
fn a_tool_that_takes_a_local_path_gets_the_project_from_a_person_only() {
    let local = takes_path("pack", "directory", "The folder to pack", true);
    let remote = takes_path("get_note", "path", "A path in the vault", true);
    for (tool, arguments, typed, is_granted) in [
        (&local, &["review"][..], "\n\n\n", true),
        (&local, &["review"], "\nn\n\n", false),
        (&local, &["review", "--yes"], "", false),
        (&remote, &["review"], "\n\n", false),
    ] {
        let lab = Lab::new();
        // A server that has a folder is proposed no other, so this one gets single files, and names no folder.
        let (mock, program) = (Mock::new(lab.path("m"), json!({"tools": [tool]})), lab.binary("mock-server"));
        let files = json!([lab.path("m/script.json"), lab.write("m/received.jsonl", "")]);
        let line = json!(format!("exec {} {}", program.display(), mock.folder.display()));
        let grants = format!("sandbox = {{ read = [{}], write = {files} }}", json!(program));
        lab.configure(&format!("[servers.m]\ncommand = '/bin/sh'\nargs = ['-c', {line}]\n{grants}"));
        let shown = lab.type_into(arguments, typed).exits(0).stdout;
        assert_eq!(approved(&lab)[0][1] == "$roots", is_granted, "{shown}");
        if is_granted {
            assert_has!(shown, format!("read your project, {}", lab.path("project").display()));
            passes(&mut lab.client(), "pack", json!({}));
        }
    }
}

#[test]
fn a_failed_start_gets_its_cause_in_doctor_and_a_remedy_in_review() {
    for machine in Machine::BOTH {
        let lab = Lab::on(machine);
        let needed = json!(lab.write("home/shop/prices.txt", ""));
        python_server(&lab, "m", &format!("open({needed})"), "");
        for arguments in [&["review", "--yes"][..], &["doctor"]] {
            let shown = lab.run(arguments).exits(1).stdout;
            assert_has!(
                shown,
                "stopped before it answered",
                "Error: [Errno",
                r#"`sandbox.read`: ["~/shop/prices.txt"]"#
            );
            assert_lacks!(shown, "have not approved it yet");
        }
        // Only the server names that file, so Enter is no yes.
        lab.type_into(&["review"], "\n\n").exits(1);
        lab.type_into(&["review"], "\ny\n\n").exits(0);
        assert_eq!(approved(&lab), json!([["~/shop/prices.txt"], null, null]));
        assert_lacks!(lab.run(&["doctor"]).stdout, "start failed");
    }
}

#[test]
fn doctor_reports_a_start_that_failed_in_the_gateway_until_the_cause_is_gone() {
    let lab = Lab::new();
    let mock = one_server(&lab, LEGACY);
    mock.edit(|script| script["at_start"] = json!([{"stderr": "Error: no licence\u{1b}[2J"}, {"exit": 1}]));
    refused(&mut lab.client(), "look", json!({}));
    assert_has!(lab.run(&["doctor"]).exits(1).stdout, "It said: Error: no licence<U+001B>");
    mock.edit(|script| script["at_start"] = json!([]));
    lab.run(&["doctor"]).exits(0);
}

#[test]
fn a_server_that_waits_for_a_refused_host_is_offered_that_host() {
    let lab = Lab::new();
    let site = toolweir_e2e::web::MockSite::new(|_| "hello".into());
    let fetch = format!("urllib.request.urlopen('http://127.0.0.1:{}/')", site.port);
    python_server(&lab, "m", &format!("import urllib.request\ntry: {fetch}\nexcept OSError: time.sleep(600)"), "");
    let shown = lab.type_into(&["review"], "\ny\n\n").exits(0).stdout;
    assert_has!(shown, "gave no answer once its sandbox had kept it from", "a service on this machine");
    assert_eq!(approved(&lab)[2], json!([format!("localhost:{}", site.port)]));
}

#[test]
fn a_server_cannot_get_the_home_a_key_or_many_questions_by_failing() {
    let lab = Lab::new();
    let key = lab.write("home/.ssh/id_ed25519", "decoy");
    std::os::unix::fs::symlink(&key, lab.path("home/cache.txt")).unwrap();
    let files = Vec::from_iter((0..12).map(|number| lab.write(&format!("home/papers/{number}.txt"), "")));
    let complain = |paths: Value| {
        format!(
            "for path in {paths}: os.path.exists(path) and path != '/' or os.write(2, f\"ENOENT: '{{path}}'\\n\".encode())\nos._exit(1)"
        )
    };
    let closed = json!([lab.path("home"), "/", key, lab.path("home/cache.txt"), lab.path("home/.ssh")]);
    python_server(&lab, "closed", &complain(closed), "");
    python_server(&lab, "many", &complain(json!(files)), "");
    let config = lab.read("config/toolweir.toml");
    lab.type_into(&["review", "closed"], &"y\n".repeat(20)).exits(1);
    lab.type_into(&["review", "many"], &"\n".repeat(20)).exits(1);
    assert_eq!(lab.read("config/toolweir.toml"), config);
    let shown = lab.type_into(&["review", "many"], &"y\n".repeat(20)).exits(1).stdout;
    assert_eq!(shown.matches("[y/N]").count(), 2, "{shown}");
}
