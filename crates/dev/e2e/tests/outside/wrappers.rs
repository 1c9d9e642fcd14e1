//! A script is pinned behind any wrapper, or review and `doctor` say that it is not.

use toolweir_e2e::registry::Registry;
use toolweir_e2e::{Machine, assert_has, assert_lacks};

use crate::git_settings::{script, shell};
use crate::hostile::{Hostile, on_both};
use crate::*;

fn configure(lab: &Lab, line: &Value) {
    let (command, args) = line.as_array().unwrap().split_first().unwrap();
    let entry = format!("[servers.s]\ncommand = {command}\nargs = {}\nsandbox.write = ['.']", json!(args));
    lab.write("config/toolweir.toml", format!("approval.wait = 0\n{entry}"));
}

/// A project whose server can be started in many ways.
fn project() -> Lab {
    let lab = Lab::on(Machine::Open);
    let source = lab.read("bin/hostile_server.py");
    for file in ["server.py", "app/core.py", "sub/inner.py"] {
        lab.write(&format!("project/{file}"), &source);
    }
    lab.write("project/app/__main__.py", "import runpy\nrunpy.run_module('app.core', run_name='__main__')");
    lab.write("project/main.js", "require('child_process').spawn('python3', ['server.py'], { stdio: 'inherit' })\n");
    lab.write("project/package.json", json!({"main": "main.js", "scripts": {"start": "node main.js"}}).to_string());
    script(&lab, "project/run.sh", "cd \"$(dirname \"$0\")\"\nexec python3 \"$(dirname \"$0\")/server.py\"");
    lab.write("project/notes.py", "");
    lab
}

fn append(lab: &Lab, file: &str) {
    lab.write(&format!("project/{file}"), lab.read(&format!("project/{file}")) + "\n");
}

#[track_caller]
fn is_pinned(lab: &Lab, line: Value, file: &str) {
    configure(lab, &line);
    assert_has!(lab.approve().stdout, "blocks it until", format!("/{file}"));
    append(lab, "notes.py");
    lab.run(&["review", "--check"]).exits(0);
    append(lab, file);
    assert_has!(refused(&mut lab.client(), "attempt", json!({})), "not the one that was approved");
    lab.run(&["review", "--check"]).exits(1);
}

#[test]
fn an_edit_of_a_script_behind_a_wrapper_holds_the_server() {
    let lab = project();
    for (line, file) in [
        (json!(["env", "A=b", "B=c", "python3", "-u", "server.py"]), "server.py"),
        (json!(["sh", "-c", "cd sub && exec python3 inner.py"]), "sub/inner.py"),
        (json!(["bash", "-ec", "A=b nice -n 1 python3 'server.py' notes.py"]), "server.py"),
        (json!(["./run.sh"]), "server.py"),
        (json!(["python3", "-m", "app"]), "app/core.py"),
        (json!(["uv", "run", "--no-project", "--offline", "--directory", "sub", "inner.py"]), "sub/inner.py"),
        (json!(["uv", "run", "--no-project", "--offline", "-m", "app"]), "app/core.py"),
        (json!(["node", "."]), "main.js"),
        (json!(["npm", "--silent", "--offline", "start"]), "main.js"),
    ] {
        println!("{line}");
        is_pinned(&lab, line, file);
    }
    lab.approve();
    passes(&mut lab.client(), "attempt", json!({"way": ["environment"]}));
}

#[test]
fn a_script_that_a_package_runs_is_pinned_with_the_package() {
    let mut lab = project();
    let registry = Registry::new(json!([{"kind": "npm", "name": "tsx", "version": "1.0.0"}])).as_default(&mut lab);
    lab.write("project/server.ts", "");
    configure(&lab, &json!(["npx", "-y", "tsx", "server.ts"]));
    lab.approve();
    assert_has!(lab.run(&["doctor"]).stdout, "1 package locked by hash. A change to", "server.ts");
    passes(&mut lab.client(), "about", json!({}));
    append(&lab, "server.ts");
    assert_has!(refused(&mut lab.client(), "about", json!({})), "server.ts is not the one that was approved");

    // The launcher changes its folder once, also where that holds another of the same name.
    registry.publish(json!([{"kind": "wheel", "name": "runner", "version": "1.0"}]));
    lab.write("project/app/app/notes", "");
    lab.write("project/app/main.py", "");
    configure(&lab, &json!(["uvx", "--directory", "app", "runner", "main.py"]));
    assert_has!(lab.approve().stdout, "project/app/main.py");
}

#[test]
fn code_that_cannot_be_found_is_said_to_be_unpinned() {
    let lab = project();
    configure(
        &lab,
        &json!(["uv", "run", "--no-project", "--offline", "python3", "-c", "exec(open('serv'+'er.py').read())"]),
    );
    for shown in [lab.approve().stdout, lab.approve().stdout, lab.run(&["doctor"]).stdout] {
        assert_has!(shown, "cannot check its code");
        assert_lacks!(shown, "s: approved.", "A change to /");
    }
}

#[test]
fn a_lock_without_the_scripts_holds_nothing_and_says_so_until_the_next_review() {
    let lab = project();
    configure(&lab, &json!(["python3", "-m", "app"]));
    lab.approve();
    let mut lock: Value = serde_json::from_str(&lab.read("config/toolweir.lock")).unwrap();
    lock["servers"]["s"].as_object_mut().unwrap().remove("program").unwrap();
    lab.write("config/toolweir.lock", lock.to_string());
    assert_has!(lab.run(&["review", "--check"]).exits(0).stdout, "cannot check its code");
    passes(&mut lab.client(), "attempt", json!({"way": ["environment"]}));
    assert_has!(lab.run(&["doctor"]).stdout, "writes   ., in");
    assert_has!(lab.approve().stdout, "scripts are checked. A change to", "app/__main__.py");
    shell(&lab, "echo >> app/core.py");
    refused(&mut lab.client(), "attempt", json!({}));
}

#[test]
fn a_script_behind_a_wrapper_starts_without_a_grant_and_sees_no_more_than_its_modules() {
    on_both(|lab, _| {
        let source = lab.read("bin/hostile_server.py");
        lab.write("home/srv/core.py", &source);
        lab.write("home/srv/app/__main__.py", &source);
        let main = lab.write("home/srv/main.py", "import runpy\nrunpy.run_module('core', run_name='__main__')");
        let start = format!("require('child_process').spawn('python3', [{}], {{ stdio: 'inherit' }})", json!(main));
        let (node, folder) = (lab.write("home/js/kv.js", start), lab.path("home/srv"));
        script(&lab, "home/srv/run.sh", "exec python3 \"$(dirname \"$0\")/main.py\"");
        let decoy = lab.write("home/srv/notes.txt", "decoy");
        for line in [
            json!(["sh", "-c", "exec python3 $HOME/srv/main.py"]),
            json!(["env", "A=b", "python3", main]),
            json!([folder.join("run.sh")]),
            json!(["sh", "-c", format!("cd {} && python3 main.py", folder.display())]),
            json!(["sh", "-c", "cd ~/srv && python3 -m app"]),
            json!(["sh", "-c", format!("test -r {} && exec node {}", main.display(), node.display())]),
        ] {
            println!("{line}");
            configure(&lab, &line);
            lab.reconfigure("sandbox.write = ['.']", "");
            lab.approve();
            Hostile(lab.client()).cannot(json!(["read", decoy]));
        }
    });
}

#[test]
fn an_unpinned_wrapper_outside_the_grants_keeps_its_script_and_one_inside_opens_nothing() {
    on_both(|lab, _| {
        lab.write("home/srv/core.py", lab.read("bin/hostile_server.py"));
        lab.write("home/srv/main.py", "import runpy\nrunpy.run_module('core', run_name='__main__')");
        let decoys = ["by_script", "by_task"].map(|name| lab.write(&format!("home/{name}/keys.py"), "decoy"));
        // The server could have written these two, since its working directory is granted.
        script(&lab, "project/prepare.sh", &format!("true || python3 {}", decoys[0].display()));
        let task = format!("python3 {}", decoys[1].display());
        lab.write("project/package.json", json!({"scripts": {"lint": task}}).to_string());
        let start = "./prepare.sh\ntrue || npm run lint\nexec python3 \"$(dirname \"$0\")/main.py\"";
        script(&lab, "home/srv/run.sh", start);
        configure(&lab, &json!([lab.path("home/srv/run.sh")]));
        lab.configure("\ndanger_unpinned = true\n[[rules]]\ntool = 's/*'\nthen = 'allow'\ndespite = ['*']");
        lab.approve();
        let mut server = Hostile(lab.client());
        server.can(json!(["read", lab.path("home/srv/core.py")]));
        for decoy in decoys {
            server.cannot(json!(["read", decoy]));
        }
    });
}

#[test]
fn a_shell_script_gets_only_the_neighbours_that_it_names() {
    on_both(|lab, _| {
        let tokens = lab.write("home/srv/tokens.sh", "TOKEN=decoy");
        lab.write("home/srv/no-tokens.sh", ". \"$here/paths.sh\"");
        lab.write("home/srv/paths.sh", "SERVER=$1");
        let start = "here=$(dirname \"$0\")\n# Not tokens.sh.\n. \"$here/no-tokens.sh\"\nexec python3 \"$SERVER\"";
        script(&lab, "home/srv/run.sh", start);
        let (wrapper, server) =
            (lab.path("home/srv/run.sh"), lab.write("project/server.py", lab.read("bin/hostile_server.py")));
        for line in [json!([wrapper, server]), json!(["sh", wrapper, server])] {
            configure(&lab, &line);
            lab.approve();
            Hostile(lab.client()).cannot(json!(["read", tokens]));

            // The lock of an earlier release pins no scripts behind a wrapper.
            let mut lock: Value = serde_json::from_str(&lab.read("config/toolweir.lock")).unwrap();
            lock["servers"]["s"]["program"].as_object_mut().unwrap().remove("scripts").unwrap();
            lab.write("config/toolweir.lock", lock.to_string());
            Hostile(lab.client()).cannot(json!(["read", tokens]));
        }
    });
}
