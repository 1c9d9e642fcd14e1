//! A call that stages, edits or moves files asks if it could expose a secret in them, even one that the model has not read.

use std::os::unix::fs::PermissionsExt;

use toolweir_e2e::web::MockSite;
use toolweir_e2e::{assert_has, assert_lacks, eventually};

use crate::egress::token;
use crate::remote::{allowing_changes, speak};
use crate::secret_moves::{Project, env_file, git_server};
use crate::secrets::{content, placeholder_in};
use crate::*;

const MANIFEST: &str = "kind: Secret\nmetadata:\n  name: shop\nstringData:\n  shop: tr0ub4dor-k\n";

const ALLOW_ALL: &str = "[[rules]]\ntool = '*/*'\nthen = 'allow'\ndespite = ['*']\nwhen = 'true'\ncarries = ['*']";

fn git(project: &Project, arguments: &[&str]) -> String {
    Lab::finish(project.0.program("git").arg("-C").arg(project.0.path("home/shop")).args(arguments), "").exits(0).stdout
}

/// Returns the reason of the question that the call raises, which is then denied.
#[track_caller]
fn reason(lab: &Lab, client: &mut Client, tool: &str, arguments: Value) -> Value {
    refused(client, tool, arguments);
    lab.answer("deny")["reason"].take()
}

#[test]
fn staging_a_folder_asks_only_about_secrets_that_git_would_newly_stage() {
    let files = [(".gitignore", ".env\n"), (".env", &*env_file()), ("compose.yml", "POSTGRES_PASSWORD=postgres\n")];
    let project = Project::new(&files, &git_server());
    let mut client = project.client("git");
    let staging = |path: &str| json!({"repo_path": project.path(""), "files": [path]});
    passes(&mut client, "git_add", staging("."));

    project.0.write("home/shop/config/app.ini", format!("API_KEY={}\n", token()));
    passes(&mut client, "git_add", staging("public"));
    for path in [".", "config", "*.ini"] {
        let question = project.asked(&mut client, "git_add", staging(path), "deny");
        assert_has!(question["reason"], "stage a secret from app.ini in git", "API_KEY (GitHub token)", ".gitignore");
        assert_lacks!(question, token(), "DB_PASSWORD");
    }
    assert_has!(project.asked(&mut client, "git_add", staging(".env"), "deny")["reason"], "DB_PASSWORD");
    assert_lacks!(git(&project, &["ls-files"]), "app.ini");
    project.asked(&mut client, "git_add", staging("."), "allow");

    let longer = format!("PORT=81\nAPI_KEY={}\n", token());
    project.0.write("home/shop/config/app.ini", &longer);
    passes(&mut client, "git_add", staging("."));
    project.0.write("home/shop/config/app.ini", longer + "SMTP_PASSWORD=tr0ub4dor-m\n");
    let question = project.asked(&mut client, "git_add", staging("."), "deny");
    assert_has!(question["reason"], "SMTP_PASSWORD");
    assert_lacks!(question["reason"], "API_KEY");
    git(&project, &["update-index", "--assume-unchanged", "config/app.ini"]);
    passes(&mut client, "git_add", staging("."));
    assert_lacks!(git(&project, &["diff", "--cached"]), "SMTP_PASSWORD");
}

#[test]
fn no_verdict_tells_of_a_file_that_the_sandbox_hides() {
    let lab = Lab::new();
    let (hidden, granted) = (lab.write("home/private/.env", env_file()), lab.write("home/shop/.env", env_file()));
    let link = lab.path("home/shop/link");
    std::os::unix::fs::symlink(&hidden, &link).unwrap();
    let tools = ["edit_file", "git_add"].map(|name| open_tool(name, false));
    let mock = lab.mock("m", json!({"tools": tools}), "sandbox.read = ['$roots']");
    lab.configure(ALLOW_ALL);
    lab.approve();
    let mut client = lab.connect(&[], LEGACY, json!({"roots": {}}));
    let roots = json!({"roots": [{"uri": format!("file://{}", lab.path("home/shop").display())}]});
    client.answerer = Box::new(move |_, _| Some(roots.clone()));
    let guessing = |path| json!({"path": path, "old_text": "API_KEY=gh", "new_text": ""});
    refused(&mut client, "edit_file", json!({}));
    assert_has!(lab.answer("allow")["reason"], "project that you have open");
    assert_has!(reason(&lab, &mut client, "edit_file", guessing(granted)), "would be cut");
    passes(&mut client, "edit_file", guessing(hidden));
    passes(&mut client, "edit_file", guessing(link));

    for (tree, asks) in [("home/private", false), ("home/shop", true)] {
        for arguments in [&["init"][..], &["config", "core.worktree", lab.path("").to_str().unwrap()]] {
            Lab::finish(lab.program("git").arg("-C").arg(&mock.folder).args(arguments), "").exits(0);
        }
        let staging = json!({"repo_path": mock.folder, "files": [format!(":/{tree}")]});
        if asks {
            assert_has!(reason(&lab, &mut client, "git_add", staging), "API_KEY");
        } else {
            passes(&mut client, "git_add", staging);
        }
    }
}

#[test]
fn the_check_of_a_staging_runs_none_of_the_repositorys_programs_and_asks_if_git_fails() {
    let project = Project::new(&[(".gitattributes", "* filter=mark\n"), ("app.ini", "API_KEY=none\n")], &git_server());
    git(&project, &["add", "."]);
    let mark = project.0.path("home/ran");
    // A partial clone fetches an object that it lacks.
    let id = git(&project, &["rev-parse", ":app.ini"]);
    std::fs::remove_file(project.0.path(&format!("home/shop/.git/objects/{}/{}", &id[..2], id[2..].trim()))).unwrap();
    git(&project, &["config", "remote.origin.url", "."]);
    git(&project, &["config", "remote.origin.promisor", "true"]);
    for setting in ["core.fsmonitor", "filter.mark.clean", "remote.origin.uploadpack"] {
        git(&project, &["config", setting, &format!("touch {}; cat", mark.display())]);
    }
    project.0.write("home/shop/app.ini", env_file());
    // Git would have to filter this file to see whether it has changed, since its size has not.
    project.0.write("home/shop/public/index.html", "<p>Hallo</p>\n");
    let (mut client, staging) = (project.client("git"), json!({"repo_path": project.path(""), "files": ["."]}));
    assert_has!(reason(&project.0, &mut client, "git_add", staging.clone()), "2 secrets from app.ini");
    assert!(!mark.exists());

    project.0.write("home/shop/.git/index", "damaged");
    assert_has!(reason(&project.0, &mut client, "git_add", staging), "could not check all of shop", "git status");
}

#[test]
fn removing_what_marks_a_secret_asks_and_changing_another_line_does_not() {
    let project = Project::new(&[("app.yml", MANIFEST), ("users.csv", "name,password\nada,tr0ub4dor-c\n")], "");
    let mut client = project.client("files");
    for (file, old, new) in [
        ("app.yml", "kind: Secret", "kind: ConfigMap"),
        ("app.yml", "stringData", "notes"),
        ("users.csv", "name,password", "name,note"),
    ] {
        let question = project.asked(&mut client, "edit_file", project.editing(file, old, new), "deny");
        assert_has!(question["reason"], format!("remove what marks a secret in {file}"));
    }
    let loose = project.editing("app.yml", "  kind: Secret ", "kind: ConfigMap");
    assert_has!(project.asked(&mut client, "edit_file", loose, "deny")["reason"], "exactly as written");
    let read = project.read(&mut client, "app.yml");
    let unmarked = project.writing("app.yml", &read.replace("kind: Secret\n", ""));
    assert_has!(project.asked(&mut client, "write_file", unmarked, "deny")["reason"], "remove what marks");
    assert_eq!(project.on_disk("app.yml"), MANIFEST);

    passes(&mut client, "write_file", project.writing("app.yml", &read.replace("name: shop", "name: store")));
    passes(&mut client, "edit_file", project.editing("app.yml", "name: store", "name: market"));
    passes(&mut client, "edit_file", project.editing("users.csv", "name,", "login,"));
    passes(&mut client, "edit_file", project.editing("app.yml", &placeholder_in(&read), "\"\""));
    passes(&mut client, "edit_file", project.editing("app.yml", "kind: Secret", "kind: ConfigMap"));
}

#[test]
fn an_edit_that_cannot_be_tried_asks_only_if_its_file_holds_a_secret() {
    let lab = Lab::new();
    let tools = ["replace_regex", "edit_file", "delete_lines", "write_file", "delete_file", "add_comment"];
    lab.mock("m", json!({"tools": tools.map(|name| open_tool(name, false))}), "");
    lab.configure(ALLOW_ALL);
    lab.approve();
    let (filler, mut client) = ("Nothing here.\n".repeat(100_000), lab.client());
    let files = [("secret", format!("PORT=80\nAPI_KEY={}", token())), ("plain", "PORT=80".into())];
    let [secret, plain] = files.clone().map(|(name, text)| lab.write(&format!("mocks/m/{name}"), text));
    for (tool, mut arguments, why) in [
        ("replace_regex", json!({"regex": "=g.", "repl": ""}), "one plain text"),
        ("edit_file", json!({"search": "=g.", "replace": ""}), "one plain text"),
        ("edit_file", json!({"old_text": "=g.", "new_text": "", "use_regex": true}), "one plain text"),
        ("delete_lines", json!({"start_line": 1}), "one plain text"),
        ("write_file", json!({"content": "&more", "mode": "append"}), "changed line"),
    ] {
        arguments["path"] = json!(secret);
        assert_has!(reason(&lab, &mut client, tool, arguments.clone()), "API_KEY (GitHub token)", why);
        arguments["path"] = json!(plain);
        passes(&mut client, tool, arguments);
    }
    passes(&mut client, "edit_file", json!({"path": secret, "search": "80", "replace": "81", "use_regex": false}));
    passes(&mut client, "write_file", json!({"path": secret, "content": "\nDEBUG=1", "mode": "append"}));
    passes(&mut client, "add_comment", json!({"path": secret, "line": 1, "body": "Why 80?"}));
    passes(&mut client, "delete_file", json!({"path": secret}));

    let [secret, plain] = files.map(|(name, text)| lab.write(&format!("mocks/m/long-{name}"), filler.clone() + &text));
    let editing = |path| json!({"path": path, "old_text": "80", "new_text": "81"});
    assert_has!(reason(&lab, &mut client, "edit_file", editing(secret)), "too much text");
    passes(&mut client, "edit_file", editing(plain));
}

#[test]
fn an_edit_in_a_container_is_tried_through_its_mount_or_else_asks() {
    let mut lab = Lab::new();
    let tools = [open_tool("read_file", true), open_tool("edit_file", false)];
    let mock =
        Mock::new(lab.path("mocks/m"), json!({"tools": tools, "replies": {"read_file": [{"text": env_file()}]}}));
    let script = format!("#!/bin/sh\nexec {} {}", lab.binary("mock-server").display(), mock.folder.display());
    std::fs::set_permissions(lab.write("bin/docker", script), PermissionsExt::from_mode(0o755)).unwrap();
    lab.env.push(("PATH".into(), format!("{}:/usr/bin", lab.path("bin").display())));
    lab.write("home/shop/.env", env_file());
    let mount = json!(format!("type=bind,src={},dst=/projects/shop", lab.path("home/shop").display()));
    lab.configure(&format!(
        "[servers.m]\ncommand = 'docker'\nargs = ['run', '-i', '--network', 'none', '--mount', {mount}, '-v', 'notes:/notes', 'image']"
    ));
    lab.configure(ALLOW_ALL);
    lab.approve();
    let mut client = lab.client();
    let editing = |path: &str, old: &str| json!({"path": path, "old_text": old, "new_text": ""});
    assert_has!(reason(&lab, &mut client, "edit_file", editing("/projects/shop/.env", "API_KEY=gh")), "would be cut");
    passes(&mut client, "edit_file", editing("/projects/shop/.env", "PORT=80"));

    assert_lacks!(content(&mut client, "read_file", json!({"path": "/notes/.env"})), token());
    assert_has!(reason(&lab, &mut client, "edit_file", editing("/notes/.env", "PORT=80")), "only the server can open");
    passes(&mut client, "edit_file", editing("/notes/todo.md", "Milk"));
}

#[test]
fn a_move_on_another_machine_asks_if_a_read_has_shown_a_secret_there() {
    let site = MockSite::new(|request| speak(request, &env_file()));
    let lab = allowing_changes(&site);
    let (mut client, moving) = (lab.client(), |source| json!({"source": source, "destination": "/srv/public/a"}));
    assert_lacks!(passes(&mut client, "look", json!({"path": "/srv/shop/.env"})), token());
    assert_has!(reason(&lab, &mut client, "change", moving("/srv/shop")), "API_KEY", "/srv/public/a");
    passes(&mut client, "change", moving("/srv/blog"));
}

#[test]
fn any_excerpt_of_a_file_loses_the_secrets_that_its_other_lines_mark() {
    let lab = Lab::new();
    lab.mock(
        "m",
        json!({"tools": [open_tool("grep", true)], "replies": {"grep": [{"text": "shop: tr0ub4dor-k"}]}}),
        "",
    );
    lab.approve();
    let (secret, plain) = (lab.write("mocks/m/app.yml", MANIFEST), lab.write("mocks/m/a.txt", "shop: tr0ub4dor-k\n"));
    for (arguments, is_shown) in [
        (json!({"path": secret, "lines": "5-5"}), false),
        (json!({"paths": [plain, secret], "pattern": "shop"}), false),
        (json!({"path": plain, "pattern": "shop"}), true),
    ] {
        assert_eq!(passes(&mut lab.client(), "grep", arguments).contains("tr0ub4dor"), is_shown);
    }
}

#[test]
fn the_user_is_reminded_to_copy_a_key_that_a_call_has_created() {
    let lab = Lab::new();
    let (tools, reply) = (["click", "create_key"].map(|name| open_tool(name, false)), json!([{"text": token()}]));
    lab.mock("m", json!({"tools": tools, "replies": {"click": reply, "create_key": reply}}), "");
    lab.configure(ALLOW_ALL);
    lab.approve();
    let mut client = lab.client();
    passes(&mut client, "click", json!({}));
    assert!(lab.pending().is_empty());
    let placeholder = placeholder_in(&passes(&mut client, "create_key", json!({})));
    assert_has!(json!(lab.pending()), format!("toolweir secret show {placeholder}"));
    assert_lacks!(lab.stored(), token());
}

#[test]
fn an_edit_is_not_sent_while_another_gateway_edits_the_same_file() {
    let lab = Lab::new();
    let mock = lab.mock("m", json!({"tools": [open_tool("edit_file", false)]}), "");
    lab.configure(ALLOW_ALL);
    lab.approve();
    let (file, mut first, mut second) = (lab.write("mocks/m/.env", env_file()), lab.client(), lab.client());
    let editing = json!({"path": file, "old_text": "80", "new_text": "81"});
    let mut slow = editing.clone();
    slow["do"] = json!([{"await": "done"}]);
    let running = first.send("tools/call", json!({"name": "edit_file", "arguments": slow})).unwrap();
    eventually("the first edit has reached the server", || (mock.calls() == 1).then_some(()));
    assert_has!(reason(&lab, &mut second, "edit_file", editing.clone()), "another call is still changing");
    assert_eq!(mock.calls(), 1);

    lab.write("mocks/m/done", "");
    first.response(running).unwrap();
    passes(&mut second, "edit_file", json!({"path": file, "old_text": "80", "new_text": "82"}));
}

#[test]
fn a_move_searches_long_files_and_says_when_a_folder_is_too_large_to_search() {
    let log = "Nothing here.\n".repeat(200_000);
    let project = Project::new(&[("logs/app.log", &format!("{log}{}\n", token())), ("old/app.log", &log)], "");
    let mut client = project.client("files");
    let moving =
        |name: &str| json!({"source": project.path(name), "destination": project.path(&format!("public/{name}"))});
    assert_has!(project.asked(&mut client, "move_file", moving("logs"), "deny")["reason"], "GitHub token", "app.log");
    passes(&mut client, "move_file", moving("old"));
    project.0.write("home/shop/app.db", format!("{}{}\0", "row\0".repeat(500_000), token()));
    assert_has!(project.asked(&mut client, "move_file", moving("app.db"), "deny")["reason"], "GitHub token");
    for (folder, packages) in [("node_modules", ""), (".venv", "/lib/site-packages")] {
        project.0.write(&format!("home/shop/{folder}{packages}/tool/sample.env"), env_file());
        passes(&mut client, "move_file", moving(folder));
    }

    for serial in 0..20_001 {
        project.0.write(&format!("home/shop/many/{serial}"), "");
    }
    let question = project.asked(&mut client, "move_file", moving("many"), "deny");
    assert_has!(question["reason"], "could not check all of many", "too large");
    std::fs::remove_file(project.0.path("home/shop/many/0")).unwrap();
    passes(&mut client, "move_file", moving("many"));
}

#[test]
fn a_search_loses_the_secrets_and_their_pieces_in_the_granted_files_that_it_finds() {
    let lab = Lab::new();
    let mock = lab.mock("m", json!({"tools": [open_tool("find", true)]}), "");
    lab.approve();
    let note = format!("{MANIFEST}---\nAPI_KEY={}\n", token());
    let (piece, found) = (&token()[12..30], lab.write("mocks/m/My notes/shop.md", &note));
    let (found, hidden) = (found.display(), lab.write("home/private/shop.md", &note));
    let protected = lab.write("mocks/m/.mcp.json", &note);
    lab.write("mocks/m/plain.md", format!("shop: tr0ub4dor-k {piece}"));
    for (answer, is_shown) in [
        (json!([{"p": "My notes/shop.md", "ex": format!("...p: tr0ub4dor-k {piece}...")}]).to_string(), false),
        (format!("{found}:5:  shop: tr0ub4dor-k\n{found}:7:{piece}"), false),
        (format!("Found in {found}\n  5 tr0ub4dor-k\n  7 {piece}"), false),
        (format!("plain.md:1:shop: tr0ub4dor-k {piece}"), true),
        // Withholding a right guess would tell the server what a hidden file holds.
        (format!("{}:1:tr0ub4dor-k {piece}", hidden.display()), true),
        (format!("{}:1:tr0ub4dor-k {piece}", protected.display()), true),
    ] {
        mock.edit(|script| script["replies"] = json!({"find": [{"text": answer}]}));
        let shown = passes(&mut lab.client(), "find", json!({"query": "shop"}));
        assert_eq!([shown.contains("tr0ub4dor"), shown.contains(piece)], [is_shown; 2], "{shown}");
    }
}

#[test]
fn a_question_about_a_plain_password_reads_whole() {
    let project = Project::new(&[("db.yml", "password: tr0ub4dor-k\n")], "");
    let mut client = project.client("files");
    let question = project.asked(&mut client, "edit_file", project.editing("db.yml", "password", "note"), "deny");
    assert_has!(question["reason"], "password", "db.yml (on `files`)");
    assert_lacks!(question["reason"], "[password or token]", "tr0ub4dor");
}
