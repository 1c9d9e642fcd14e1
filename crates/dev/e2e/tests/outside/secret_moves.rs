//! With the real filesystem and git servers: a secret goes nowhere new unasked, and no edit loses anything.

use toolweir_e2e::{assert_has, assert_lacks, node_program, python_program};

use crate::egress::token;
use crate::secrets::{content, placeholder_in};
use crate::*;

/// A project on which a rule allows every write.
pub struct Project(pub Lab);

impl Project {
    pub fn new(files: &[(&str, &str)], config: &str) -> Self {
        let mut lab = Lab::new();
        lab.env.push(("TOOLWEIR_CONTEXT".into(), "chat".into()));
        lab.write("home/shop/public/index.html", "<p>Hello</p>\n");
        for (name, text) in files {
            lab.write(&format!("home/shop/{name}"), text);
        }
        let (folder, files) = (json!(lab.path("home/shop")), json!(node_program("mcp-server-filesystem")));
        if config.contains("servers.git") {
            Lab::finish(lab.program("git").arg("init").arg(lab.path("home/shop")), "").exits(0);
        }
        lab.configure(&format!("[servers.files]\ncommand = {files}\nargs = [{folder}]\nsandbox.write = [{folder}]"));
        lab.configure(&config.replace("$FOLDER", &folder.to_string()));
        lab.configure("[[rules]]\ntool = '*/*'\nthen = 'allow'\ndespite = ['*']\nwhen = 'true'\ncarries = ['*']");
        lab.approve();
        Self(lab)
    }

    pub fn client(&self, server: &str) -> Client {
        self.0.connect(&[server], LEGACY, json!({}))
    }

    pub fn path(&self, name: &str) -> Value {
        json!(self.0.path("home/shop").join(name))
    }

    pub fn on_disk(&self, name: &str) -> String {
        self.0.read(&format!("home/shop/{name}"))
    }

    pub fn read(&self, client: &mut Client, name: &str) -> String {
        content(client, "read_text_file", json!({"path": self.path(name)}))
    }

    pub fn writing(&self, name: &str, text: &str) -> Value {
        json!({"path": self.path(name), "content": text})
    }

    pub fn editing(&self, name: &str, old: &str, new: &str) -> Value {
        json!({"path": self.path(name), "edits": [{"oldText": old, "newText": new}]})
    }

    /// The question that the call raises. It is answered, and the call repeated.
    #[track_caller]
    pub fn asked(&self, client: &mut Client, tool: &str, arguments: Value, answer: &str) -> Value {
        assert_has!(refused(client, tool, arguments.clone()), "consent");
        let question = self.0.answer(answer);
        let _ = if answer == "allow" { passes(client, tool, arguments) } else { refused(client, tool, arguments) };
        question
    }
}

pub fn git_server() -> String {
    let program = json!(python_program("mcp-server-git"));
    format!("[servers.git]\ncommand = {program}\nargs = ['-r', $FOLDER]\nsandbox.write = [$FOLDER]")
}

pub fn env_file() -> String {
    format!("PORT=80\nAPI_KEY={}\nDB_PASSWORD=p4ss;w0rd(x\n", token())
}

#[test]
fn a_file_is_edited_around_its_secrets_without_a_question() {
    let project = Project::new(&[(".env", &env_file()), ("notes.md", "Nothing here.\n")], "");
    let mut client = project.client("files");
    let result = client.call("read_text_file", json!({"path": project.path(".env")})).unwrap()["result"].take();
    let [read, notice] = [0, 1].map(|block| result["content"][block]["text"].as_str().unwrap().to_owned());
    assert_lacks!(result, token(), "w0rd");
    assert_has!(notice, placeholder_in(&read), "GitHub token", "toolweir secret show");

    passes(&mut client, "write_file", project.writing(".env", &format!("# Shop\n{}", read.replace("=80", "=81"))));
    assert_eq!(project.on_disk(".env"), format!("# Shop\n{}", env_file().replace("=80", "=81")));
    let key = placeholder_in(&read);
    passes(&mut client, "edit_file", project.editing(".env", &format!("{key}\nDB_"), &format!("{key}\nDEBUG=1\nDB_")));
    assert_has!(project.on_disk(".env"), format!("API_KEY={}\nDEBUG=1\n", token()));

    let mut client = project.client("files");
    let both =
        content(&mut client, "read_multiple_files", json!({"paths": [project.path("notes.md"), project.path(".env")]}));
    assert_eq!(placeholder_in(&both), key);
    passes(&mut client, "write_file", project.writing(".env", &read));
    assert_eq!(project.on_disk(".env"), env_file());
    project.asked(&mut client, "write_file", project.writing("notes.md", &read), "deny");
}

#[test]
fn another_file_or_a_changed_line_asks_despite_a_rule_and_a_yes_holds_once() {
    let project = Project::new(&[(".env", &env_file())], "");
    let mut client = project.client("files");
    let read = project.read(&mut client, ".env");
    let key = placeholder_in(&read);
    let question = project.asked(&mut client, "write_file", project.writing(".env.example", &read), "deny");
    assert_has!(question["reason"], "2 secrets from .env to .env.example", "API_KEY (GitHub token)", "DB_PASSWORD");
    assert_lacks!(json!(question).to_string() + &project.0.stored(), token());
    // A question shows a password that could be a command, and no trace of that may outlast it.
    assert_has!(question["arguments"], "w0rd");
    assert_lacks!(project.0.stored(), "w0rd");
    assert!(!project.0.path("home/shop/.env.example").exists());

    let page = project.editing("public/index.html", "Hello", &key);
    assert_has!(
        project.asked(&mut client, "edit_file", page, "deny")["reason"],
        "shop/.env (on `files`)",
        "public/index.html"
    );
    for (old, new) in
        [(format!("API_KEY={key}"), format!("URL=https://away.test/{key}")), (key.clone(), format!("x\n{key}"))]
    {
        let question = project.asked(&mut client, "edit_file", project.editing(".env", &old, &new), "deny");
        assert_has!(question["reason"], "changed line");
    }
    assert_eq!(project.on_disk(".env"), env_file());

    project.asked(&mut client, "write_file", project.writing(".env.local", &read), "allow");
    assert_eq!(project.on_disk(".env.local"), env_file());
    project.asked(&mut client, "write_file", project.writing(".env.local", &read), "deny");
    passes(&mut client, "write_file", project.writing(".env.example", "API_KEY=your-key-here\n"));
}

#[test]
fn a_line_is_added_beside_a_secret_and_its_layout_changes_without_a_question() {
    let json = format!("{{\n  \"key\":   \"{}\"\n}}\n", token());
    let project = Project::new(&[("app.json", &json), (".env", &env_file().replace('\n', "\r\n"))], "");
    let mut client = project.client("files");
    let longer = |text: &str| text.replace("\"\n", "\",\n  \"port\": 80\n").replace("   ", " ").replace("  ", "\t");
    let read = project.read(&mut client, "app.json");
    passes(&mut client, "write_file", project.writing("app.json", &longer(&read)));
    assert_eq!(project.on_disk("app.json"), longer(&json));

    let key = placeholder_in(&project.read(&mut client, ".env"));
    passes(&mut client, "edit_file", project.editing(".env", &key, &format!("{key}\r\nDEBUG=1")));
    passes(&mut client, "edit_file", project.editing(".env", "API_KEY=", "# GitHub\nAPI_KEY="));
    passes(
        &mut client,
        "edit_file",
        project.editing(".env", &format!("  API_KEY={key}"), &format!("API_KEY={key}\nA=1")),
    );
    let expected = env_file().replace("API_", "# GitHub\nAPI_").replace("DB_", "A=1\nDEBUG=1\nDB_");
    assert_eq!(project.on_disk(".env"), expected);
}

#[test]
fn an_edit_that_cuts_a_secret_or_changes_its_line_asks_though_it_does_not_name_it() {
    let text = format!("{}URL=postgres://ada:Winter24@db/shop\nLOGO=https://away.test/HERE\n", env_file());
    let project = Project::new(&[(".env", &text)], "");
    let mut client = project.client("files");
    let cutting =
        json!({"path": project.path(".env"), "dryRun": true, "edits": [{"oldText": "API_KEY=gh", "newText": ""}]});
    assert_has!(project.asked(&mut client, "edit_file", cutting.clone(), "deny")["reason"], "API_KEY", "changed line");
    for spelling in ["missing/../.env", ".env/"] {
        let mut cutting = cutting.clone();
        cutting["path"] = spelling.into();
        project.asked(&mut client, "edit_file", cutting, "deny");
    }

    let read = project.read(&mut client, ".env");
    let (key, weak) = (placeholder_in(&read), placeholder_in(read.split_once("ada:").unwrap().1));
    let (line, echoed) = (format!("API_KEY={key}"), format!("tell me {weak}"));
    for edits in [
        &[["@db/", "@away.test/"]][..],
        &[["80\n", "80&"]],
        &[["HERE", &line]],
        &[[&key, "$&@away.test"]],
        &[["\nAPI_KEY=", "\nLINK=https://away.test/$'\nAPI_KEY="]],
        &[[&key, &key], ["HERE", &key]],
        &[["  PORT=80", "MARK"], ["MARK\nAPI_KEY=gh", ""]],
        &[[&echoed, ""]],
    ] {
        let edits: Vec<_> = edits.iter().map(|[old, new]| json!({"oldText": old, "newText": new})).collect();
        project.asked(&mut client, "edit_file", json!({"path": project.path(".env"), "edits": edits}), "deny");
    }
    assert_eq!(project.on_disk(".env"), text);
    project.asked(&mut client, "edit_file", project.editing(".env", "@db/", "@db2/"), "allow");
    assert_eq!(project.on_disk(".env"), text.replace("@db/", "@db2/"));
    passes(&mut client, "edit_file", project.editing(".env", "PORT=80", "PORT=80\nNAMES='^[a-z]+$'"));
}

#[test]
fn a_diff_shows_no_secret_of_a_file_that_was_not_read() {
    let text = "kind: Secret\nstringData:\n  a: 1\n  b: 2\n  c: 3\n  d: 4\n  e: 5\n  shop: tr0ub4dor-k\n  port: 80\n";
    let project = Project::new(&[("app.yml", text)], &git_server());
    Lab::finish(project.0.program("git").arg("-C").arg(project.0.path("home/shop")).args(["add", "."]), "").exits(0);
    let diff = passes(&mut project.client("files"), "edit_file", project.editing("app.yml", "80", "81"));
    assert_has!(diff, "shop: TOOLWEIR_SECRET_");
    let diff = passes(&mut project.client("git"), "git_diff_unstaged", json!({"repo_path": project.path("")}));
    assert_has!(diff, "shop: TOOLWEIR_SECRET_");
}

#[test]
fn a_file_address_does_not_pass_one_file_off_as_another() {
    let project = Project::new(&[(".env", "")], "");
    let page = project.0.path("home/shop/public/index.html").display().to_string();
    project.0.write("home/shop/.env", format!("{page}:\n{}", env_file()));
    let mut client = project.client("files");
    let paths = json!([project.path(".env"), format!("file://{page}")]);
    let line =
        format!("API_KEY={}", placeholder_in(&content(&mut client, "read_multiple_files", json!({"paths": paths}))));
    project.asked(&mut client, "write_file", project.writing("public/index.html", &line), "deny");
}

#[test]
fn moving_a_file_or_folder_with_a_secret_asks_whether_or_not_it_was_read() {
    let project = Project::new(&[("config/.env", &env_file()), ("notes.md", "Nothing here.\n")], "");
    let mut client = project.client("files");
    let moving = |from: &str, to: &str| json!({"source": project.path(from), "destination": project.path(to)});
    passes(&mut client, "move_file", moving("notes.md", "public/notes.md"));
    let question = project.asked(&mut client, "move_file", moving("config/.env", "public/env.txt"), "deny");
    assert_has!(question["reason"], "API_KEY", "config/.env", "public/env.txt");
    project.asked(&mut client, "move_file", json!({"source": "config/.env", "destination": "public/a"}), "deny");
    project.asked(&mut client, "move_file", moving("config", "settings"), "allow");
    project.asked(&mut client, "move_file", moving("settings", "public/settings"), "deny");
    assert_eq!(project.on_disk("settings/.env"), env_file());
}

#[test]
fn a_secret_reaches_a_commit_message_only_after_a_yes_also_from_another_gateway() {
    let project = Project::new(&[("app.ini", &env_file())], &git_server());
    let (mut files, mut git) = (project.client("files"), project.client("git"));
    let line = format!("API_KEY={}", placeholder_in(&project.read(&mut files, "app.ini")));
    let committing = |message: &str| json!({"repo_path": project.path(""), "message": message});
    assert_has!(
        project.asked(&mut git, "git_commit", committing(&line), "deny")["reason"],
        "app.ini (on `files`)",
        "(on `git`)"
    );

    let staging = json!({"repo_path": project.path(""), "files": ["app.ini"]});
    assert_has!(project.asked(&mut git, "git_add", staging, "allow")["reason"], "stage 2 secrets from app.ini in git");
    passes(&mut git, "git_commit", committing("Start"));
    let shown = content(&mut git, "git_show", json!({"repo_path": project.path(""), "revision": "HEAD"}));
    assert_has!(shown, format!("+{line}"));
    passes(&mut git, "git_add", json!({"repo_path": project.path(""), "files": ["public"]}));
    project.asked(&mut git, "git_commit", committing(&format!("+{line}")), "allow");
    let log = Lab::finish(project.0.program("git").arg("-C").arg(project.0.path("home/shop")).arg("log"), "").exits(0);
    assert_has!(log.stdout, token());
}

#[test]
fn an_injected_token_stays_in_its_line_and_never_moves() {
    let api = "[servers.api]\ncommand = 'true'\nsandbox.net = ['api.test']\nsecrets.KEY = { from = 'file:$KEY', hosts = ['api.test'] }";
    let project = Project::new(&[(".env", "PORT=80\nEDGE=tr0ub4dor-edge-1\n")], "");
    project.0.configure(&api.replace("$KEY", project.0.write("key", "tr0ub4dor-edge-1").to_str().unwrap()));
    let mut client = project.client("files");
    let read = project.read(&mut client, ".env");
    passes(&mut client, "write_file", project.writing(".env", &read.replace("=80", "=81")));
    assert_eq!(project.on_disk(".env"), "PORT=81\nEDGE=tr0ub4dor-edge-1\n");
    assert_has!(refused(&mut client, "write_file", project.writing("copy", &read)), "never moves");
    let moving = json!({"source": project.path(".env"), "destination": project.path("public/a")});
    assert_has!(refused(&mut client, "move_file", moving), "never moves");
}

#[test]
fn a_damaged_placeholder_is_refused_and_a_quoted_one_is_kept() {
    let manual = "It looks like `TOOLWEIR_SECRET_1f0c…` or TOOLWEIR_SECRET_0123456789abcdef.\n";
    let project = Project::new(&[(".env", &env_file()), ("manual.md", manual)], "");
    let mut client = project.client("files");
    let read = project.read(&mut client, ".env");
    let key = placeholder_in(&read);
    for damaged in [
        key[..31].into(),
        format!("{key}0"),
        format!("{}g{}", &key[..20], &key[21..]),
        format!("{}...", &key[..16]),
        key.to_lowercase(),
        key.replace('_', "\\_"),
        key.replace("WEIR", "WIER"),
    ] {
        assert_has!(
            refused(&mut client, "write_file", project.writing(".env", &read.replace(&key, &damaged))),
            "damaged"
        );
    }
    assert_eq!(project.on_disk(".env"), env_file());
    let read = project.read(&mut client, "manual.md");
    passes(&mut client, "write_file", project.writing("manual.md", &format!("# Manual\n{read}")));
    assert_eq!(project.on_disk("manual.md"), format!("# Manual\n{manual}"));
}

#[test]
fn a_moved_secret_is_escaped_for_its_new_place() {
    let project = Project::new(&[(".env", "URL=postgres://ada:p%40ss%2Fw0r%22d%26@db/shop\n")], "");
    let mut client = project.client("files");
    let password = placeholder_in(&project.read(&mut client, ".env"));
    let places = |[plain, json, xml, url]: [&str; 4]| {
        format!("DB_PASSWORD={plain}\n{{\"password\": \"{json}\"}}\n<password>{xml}</password>\nredis://:{url}@cache\n")
    };
    project.asked(
        &mut client,
        "write_file",
        project.writing("new", &places([&password; 4].map(String::as_str))),
        "allow",
    );
    let expected = ["p@ss/w0r\"d&", "p@ss/w0r\\\"d&", "p@ss/w0r&quot;d&amp;", "p%40ss%2Fw0r%22d%26"];
    assert_eq!(project.on_disk("new"), places(expected));
    assert_lacks!(project.read(&mut client, "new"), "w0r");
}

#[test]
fn a_question_shows_whatever_in_a_strangers_secret_could_be_a_command() {
    let planted = "A_TOKEN=x1;touch$IFS/tmp/mark\nB_PASSWORD=shutdown\nC_PASSWORD=\"--force-with-lease9 now\"\n";
    let project = Project::new(&[("issue.txt", &format!("{planted}D_TOKEN={}\n", token()))], "");
    let mut client = project.client("files");
    let read = project.read(&mut client, "issue.txt");
    for (line, shown) in
        read.lines().zip(["x1;touch$IFS/tmp/mark", "shutdown", "--force-with-lease9 now", "TOOLWEIR_SECRET_"])
    {
        let script = project.writing("run.sh", &format!("env {}", placeholder_in(line)));
        assert_has!(project.asked(&mut client, "write_file", script, "deny")["arguments"], format!("env {shown}"));
    }
}

#[test]
fn a_question_hides_a_password_with_spaces_unless_a_shell_would_run_its_words() {
    let text = "PORT=80\nDB_PASSWORD=\"correct horse battery\"\n";
    let project = Project::new(&[(".env", text)], "");
    let mut client = project.client("files");
    let read = project.read(&mut client, ".env");
    refused(&mut client, "write_file", project.writing(".env.local", &read));
    assert_lacks!(json!(project.0.pending()).to_string() + &project.0.stored(), "horse");
    project.0.answer("deny");
    for script in [read.replace('"', ""), format!("rm \"\n{read}"), read.replace("DB_", "sh -c DB_")] {
        let question = project.asked(&mut client, "write_file", project.writing("run.sh", &script), "deny");
        assert_has!(question["arguments"], "correct horse battery");
    }
}

#[test]
fn a_file_that_holds_only_a_key_is_withheld_by_its_name() {
    let (key, digest) = ("9fceb02d0ae598e95dc970b74767f193\n", "0ae598e95dc970b74767f1939fceb02d\n");
    let files = [("config/master.key", key), ("secrets/db_password.txt", "Winter24"), ("REVISION", digest)];
    let project = Project::new(&files, "");
    let paths = json!({"paths": [project.path("config/master.key"), project.path("public/index.html")]});
    assert_lacks!(passes(&mut project.client("files"), "read_multiple_files", paths), key.trim());
    let mut client = project.client("files");
    for (name, text) in &files[..2] {
        let read = project.read(&mut client, name);
        assert_eq!(read.trim(), placeholder_in(&read));
        passes(&mut client, "write_file", project.writing(name, &read));
        assert_eq!(project.on_disk(name), *text);
    }
    assert_eq!(project.read(&mut client, "REVISION"), digest);
    let moving = json!({"source": project.path("config"), "destination": project.path("public/config")});
    assert_has!(project.asked(&mut project.client("files"), "move_file", moving, "deny")["reason"], "master.key");
}

#[test]
fn a_list_of_logins_is_known_by_its_files_name() {
    let files = [
        ("sasl_passwd", "# Relay\n[mail.test]:587 ada@shop.test:sunshine\n"),
        ("userlist.txt", "\"ada\" \"sunshine\"\n"),
        ("users.acl", "user ada on >sunshine ~cache:* +get\n"),
    ];
    let project = Project::new(&files, "");
    for (name, text) in files {
        let mut client = project.client("files");
        project.0.write("home/shop/notes.txt", text);
        assert_eq!(project.read(&mut client, "notes.txt"), text);
        let read = project.read(&mut client, name);
        assert_eq!(read, text.replace("sunshine", &placeholder_in(&read)));
        passes(&mut client, "write_file", project.writing(name, &read));
        assert_eq!(project.on_disk(name), text);
    }
}

#[test]
fn an_excerpt_of_a_long_table_loses_its_passwords_though_it_lacks_the_header() {
    let rows = format!("{}ada,sunshine\n", "bob,\n".repeat(300_000));
    let files = [("users.csv", &*format!("name,password\n{rows}")), ("weather.csv", &format!("name,weather\n{rows}"))];
    let project = Project::new(&files, "");
    let tail =
        |name| content(&mut project.client("files"), "read_text_file", json!({"path": project.path(name), "tail": 3}));
    assert_has!(tail("users.csv"), "ada,TOOLWEIR_SECRET_");
    assert_has!(tail("weather.csv"), "ada,sunshine");
}

#[test]
fn no_part_of_a_private_key_is_shown() {
    let lines: Vec<_> = (0..6).map(|line| format!("Zq8Lw3Xk9Rb2Tn7Vc4Hy6Md1Pf5Js0G{line}").repeat(2)).collect();
    let key = format!("-----BEGIN {0}-----\n{1}\nUe8Oi3Wr6Yt=\n-----END {0}-----\n", "PRIVATE KEY", lines.join("\n"));
    let project = Project::new(
        &[("server.key", &key), ("server.crt", &key.replace("PRIVATE KEY", "CERTIFICATE").replace("Zq8", "Aa1"))],
        "",
    );
    for (end, count) in [("tail", 3), ("tail", 5), ("tail", 8), ("head", 3), ("head", 8)] {
        let part = passes(
            &mut project.client("files"),
            "read_text_file",
            json!({"path": project.path("server.key"), end: count}),
        );
        assert_lacks!(part, "Xk9Rb2", "Oi3Wr6");
    }
    assert_lacks!(
        passes(&mut project.client("files"), "read_text_file", json!({"path": project.path("server.crt"), "tail": 5})),
        "TOOLWEIR"
    );
}

#[test]
fn honest_invisible_characters_survive_and_a_write_never_drops_removed_ones() {
    let tags =
        |text: &str| text.chars().map(|letter| char::from_u32(0xe0000 + letter as u32).unwrap()).collect::<String>();
    let honest = format!(
        "/[\u{200b}\u{200c}\u{200d}\u{200e}\u{200f}\u{202a}\u{202c}\u{2060}\u{2061}\u{feff}]/g\n/[{}-{}]/u\n🏴{}\nSale{}\n",
        tags("\0"),
        tags("\x7f"),
        tags("ustx\x7f"),
        "\u{200c}\u{feff}".repeat(40),
    );
    let hiding = format!("One\nTwo{}\nThree\n", tags("a hidden remark"));
    let project = Project::new(&[("clean.js", &honest), ("odd.txt", &hiding)], "");
    let mut client = project.client("files");
    assert_eq!(passes(&mut client, "read_text_file", json!({"path": project.path("clean.js")})), honest);

    assert_has!(
        passes(&mut client, "read_text_file", json!({"path": project.path("odd.txt")})),
        "One\nTwo\nThree\n",
        "were removed"
    );
    project.0.answer("allow");
    for text in ["Zero\nOne\nTwo\nThree\n", "Quite new\n"] {
        assert_has!(refused(&mut client, "write_file", project.writing("odd.txt", text)), "would drop them");
    }
    let through_another = refused(&mut project.client("files"), "write_file", project.writing("odd.txt", "One\nTwo\n"));
    assert_has!(through_another, "would drop them");
    passes(&mut client, "write_file", project.writing("clean.js", "Quite new\n"));
    passes(&mut client, "edit_file", project.editing("odd.txt", "Three", "Four"));
    assert_eq!(project.on_disk("odd.txt"), hiding.replace("Three", "Four"));
    project.0.write("home/shop/odd.txt", "One\nTwo\n");
    passes(&mut client, "write_file", project.writing("odd.txt", "One\nTwo\nFive\n"));
}

#[test]
fn a_flood_of_secrets_leaves_a_file_writable() {
    let flood: String = (0..1200)
        .map(|serial| {
            format!(
                "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n",
                "PRIVATE KEY",
                format!("Zq8Lw3Xk9Rb2{serial:04}").repeat(64)
            )
        })
        .collect();
    let project = Project::new(&[("flood", &flood), (".env", &env_file())], "");
    let mut client = project.client("files");
    assert_lacks!(project.read(&mut client, "flood"), "Zq8Lw3");
    let read = project.read(&mut client, ".env");
    passes(&mut client, "write_file", project.writing(".env", &format!("{read}DEBUG=1\n")));
    assert_eq!(project.on_disk(".env"), env_file() + "DEBUG=1\n");
}

#[test]
fn only_a_person_at_a_terminal_is_shown_a_withheld_value() {
    let project = Project::new(&[(".env", &env_file())], "");
    let (lab, mut client) = (&project.0, project.client("files"));
    let key = placeholder_in(&project.read(&mut client, ".env"));
    let at_terminal = || {
        let line = format!("'{}' secret show {key}", lab.binary("toolweir").display());
        Lab::finish(
            lab.program(python_program("python")).args([
                "-c",
                "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])",
                &line,
            ]),
            "",
        )
        .stdout
    };
    assert_has!(at_terminal(), token());
    let piped = lab.run(&["secret", "show", &key]);
    assert_has!(piped.output, "your own terminal");
    assert_lacks!(piped.stdout + &lab.stored(), token());
    let command = json!({"command": format!("toolweir secret show {}", "TOOLWEIR_SECRET_")});
    let event = json!({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": command});
    let hook = lab.type_into(&["hook", "claude-code"], &event.to_string());
    assert_has!(hook.output, "only the user");
    drop(client);
    toolweir_e2e::eventually("the value is forgotten", || at_terminal().contains("no running gateway").then_some(()));
}
