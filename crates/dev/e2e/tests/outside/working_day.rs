//! Whole jobs on real servers: a headless agent, and a developer's day.

use toolweir_e2e::console::browser;
use toolweir_e2e::web::MockSite;
use toolweir_e2e::{Machine, assert_has};

use crate::confined::database;
use crate::egress::token;
use crate::*;

const FILESYSTEM: &str = "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 ~/shop";
const GITHUB: &str = "npx -y @modelcontextprotocol/server-github@2025.4.8";

fn add(lab: &Lab, name: &str, options: &str, command: &str) {
    lab.run(&format!("add {name} --yes --take-offers {options} -- {command}").split_whitespace().collect::<Vec<_>>())
        .exits(0);
}

fn with_files_and_github() -> Lab {
    let mut lab = Lab::on(Machine::Open);
    lab.env.push(("GITHUB_PERSONAL_ACCESS_TOKEN".into(), token()));
    for number in 0..12 {
        lab.write(&format!("home/shop/module{number}.js"), format!("// The prices of aisle {number} are rounded to whole cents before the discount for members is taken off.\n"));
    }
    add(&lab, "files", "", FILESYSTEM);
    add(&lab, "github", "--env GITHUB_PERSONAL_ACCESS_TOKEN", GITHUB);
    lab
}

/// Enough of GitHub for the server's own checks of what it gets.
fn github(target: &str) -> String {
    let user =
        json!({"login": "ada", "id": 1, "node_id": "n", "avatar_url": "", "url": "", "html_url": "", "type": "User"});
    let mut repository = json!({"id": 1, "node_id": "n", "name": "shop", "full_name": "acme/shop", "private": true, "owner": user, "description": null, "fork": false});
    for key in [
        "html_url",
        "url",
        "created_at",
        "updated_at",
        "pushed_at",
        "git_url",
        "ssh_url",
        "clone_url",
        "default_branch",
    ] {
        repository[key] = "".into();
    }
    let side = json!({"label": "", "ref": "", "sha": "", "user": user, "repo": repository});
    let mut pull = json!({"id": 1, "number": 7, "locked": false, "user": user, "body": null, "closed_at": null, "merged_at": null, "merge_commit_sha": null, "assignee": null,
        "assignees": [], "requested_reviewers": [], "labels": [], "head": side, "base": side});
    for key in [
        "url",
        "node_id",
        "html_url",
        "diff_url",
        "patch_url",
        "issue_url",
        "state",
        "title",
        "created_at",
        "updated_at",
    ] {
        pull[key] = "".into();
    }
    if target.ends_with("/pulls") {
        pull
    } else {
        json!({"title": "Rounding is off", "body": "Totals differ by a cent."})
    }
    .to_string()
}

#[test]
fn a_headless_agent_opens_a_pull_request_on_the_named_repository_and_no_other() {
    let mut lab = with_files_and_github();
    lab.configure("[[rules]]\ntool = 'github/create_pull_request'\nwhen = \"args.owner == 'acme' && args.repo == 'shop'\"\nthen = 'allow'\ndespite = ['files']\ncarries = ['files']");
    let service = MockSite::as_internet(&mut lab, &["api.github.com"], |request| github(request.target()));
    let mut client = lab.client();
    let source = passes(&mut client, "files__read_text_file", json!({"path": lab.path("home/shop/module1.js")}));
    let pull = |owner: &str, repo: &str| json!({"owner": owner, "repo": repo, "title": "Round first", "head": "fix", "base": "main", "body": source});
    for (owner, repo) in [("mallory", "shop"), ("acme", "website")] {
        refused(&mut client, "github__create_pull_request", pull(owner, repo));
    }
    assert_has!(passes(&mut client, "github__create_pull_request", pull("acme", "shop")), "\"number\": 7");
    assert_eq!(
        service.requests().iter().map(|request| request.target().to_owned()).collect::<Vec<_>>(),
        ["/repos/acme/shop/pulls"]
    );
}

#[test]
fn a_working_day_asks_about_its_writes_and_little_else() {
    let mut lab = with_files_and_github();
    let ((_database, port), site) =
        (database(&lab), MockSite::new(|_| "<html><body><input><button>Add to basket</button></body></html>".into()));
    add(&lab, "docs", "", "npx -y @upstash/context7-mcp@4.7.1");
    add(
        &lab,
        "db",
        "",
        &format!(
            "npx -y @modelcontextprotocol/server-postgres@0.6.2 postgresql://ada:s3cret-word@localhost:{port}/postgres"
        ),
    );
    add(
        &lab,
        "browser",
        "--net localhost:*",
        &format!("npx -y @playwright/mcp@0.0.88 --executable-path {}", browser()),
    );
    MockSite::as_internet(&mut lab, &["api.github.com", "context7.com"], |request| github(request.target()));
    lab.reconfigure("wait = 0", "wait = 30");
    let mut client = lab.connect(&[], LEGACY, json!({"elicitation": {}}));
    // A plain yes each time, with nothing remembered.
    client.answerer = Box::new(|_, _| Some(says_yes()));

    let file = |number: usize| lab.path(&format!("home/shop/module{}.js", number % 12));
    let mut day = Vec::new();
    for task in 0..7 {
        let issue = json!({"owner": "acme", "repo": "shop", "issue_number": task + 1});
        day.extend([
            ("github__get_issue", issue.clone()),
            ("files__list_directory", json!({"path": lab.path("home/shop")})),
        ]);
        day.extend((0..5).map(|offset| ("files__read_text_file", json!({"path": file(task + offset)}))));
        day.extend([
            ("files__search_files", json!({"path": lab.path("home/shop"), "pattern": "*.js"})),
            ("docs__query-docs", json!({"libraryId": "/mikemcl/decimal.js", "query": "How do I round half to even?"})),
            ("db__query", json!({"sql": format!("SELECT round({task} * 1.005, 2)")})),
            ("db__query", json!({"sql": "SELECT count(*) FROM pg_tables"})),
            ("files__edit_file", json!({"path": file(task), "edits": [{"oldText": "whole cents", "newText": "even cents"}]})),
            ("browser__browser_navigate", json!({"url": format!("http://localhost:{}/basket", site.port)})),
            ("browser__browser_type", json!({"element": "amount", "target": "input", "text": "3"})),
            ("browser__browser_click", json!({"element": "add", "target": "button"})),
            ("browser__browser_snapshot", json!({})),
            ("browser__browser_console_messages", json!({"level": "error"})),
            ("github__get_issue", issue),
            ("github__create_pull_request", json!({"owner": "acme", "repo": "shop", "title": "Round half to even", "head": format!("fix-{task}"), "base": "main"})),
        ]);
    }
    for (tool, arguments) in day.iter() {
        passes(&mut client, tool, arguments.clone());
    }
    let (writes, others): (Vec<_>, Vec<_>) = questions(&client)
        .into_iter()
        .map(|form| form["message"].as_str().unwrap())
        .partition(|form| form.contains("edit_file") || form.contains("create_pull_request"));
    println!("{} calls, {} writes, {} other questions", day.len(), writes.len(), others.len());
    assert!(day.len() >= 130 && writes.len() == 14 && others.len() <= 5, "{others:#?}");
    assert!(lab.pending().is_empty(), "{:?}", lab.pending());
}
