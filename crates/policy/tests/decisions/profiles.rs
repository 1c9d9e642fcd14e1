//! Which profile a server gets, what a file of the user's may say, and what an upgrade leaves alone.

use toolweir_policy::class::{Class, Effect};
use toolweir_policy::config::{Config, Profiles, ServerConfig};
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::lock::{Lock, Pins};
use toolweir_policy::servers::catalog::{Catalog, ReviewStatus};

use crate::*;

fn with_file(text: &str, lines: &str) -> ServerConfig {
    let mut profiles = Profiles::default();
    profiles.add_file("team/acme.toml", text).unwrap();
    profiles.apply(toml::from_str(lines).unwrap(), &paths().home)
}

/// The status, the profile and the hosts of a server that has `lines` now, and was approved with `approved`.
fn after_approval(approved: &ServerConfig, lines: &str) -> (ReviewStatus, Option<String>, Vec<String>) {
    let mut lock = Lock::default();
    lock.servers.insert("m".into(), Pins { launch: Launch::of(approved), ..Pins::default() }.into());
    let catalog = Catalog::new(Config::parse(&format!("[servers.m]\n{lines}")).unwrap(), &lock, &paths().home);
    let settings = &catalog.servers[0].settings;
    (catalog.servers[0].status, settings.builtin.as_ref().map(|it| it.name.clone()), settings.sandbox.hosts().into())
}

#[test]
fn a_profile_goes_by_the_package_program_image_or_host() {
    let text = "match = { npm = '@acme/mcp', pypi = 'acme-mcp', programs = ['acme'], images = ['r.example:5000/acme'], \
                hosts = ['mcp.acme.example'] }\nsandbox.net = ['api.acme.example']";
    let local = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        format!("command = '{}'\nargs = {}", words[0], json!(words[1..]))
    };
    let hosts = |lines: &str| {
        let settings = with_file(text, lines);
        settings.builtin.is_some().then(|| settings.sandbox.hosts().len())
    };
    for line in [
        "npx -y @acme/mcp@2",
        "uvx --from acme-mcp acme",
        "/bin/acme",
        "node a/node_modules/@acme/mcp/b",
        "py -m acme_mcp",
    ] {
        assert_eq!(hosts(&local(line)), Some(1), "{line}");
    }
    for image in ["r.example:5000/acme", "r.example:5000/acme:v2", "r.example:5000/acme:v2@sha256:00"] {
        assert_eq!(hosts(&local(&format!("docker run -i -e A {image} stdio"))), Some(0), "{image}");
    }
    assert_eq!(hosts("url = 'https://mcp.acme.example/mcp'"), Some(0));
    for line in ["npx acme", "npx @acme/mcp2", "node node_modules/@acme/mcp2/b", "docker run other r.example:5000/acme"]
    {
        assert_eq!(hosts(&local(line)), None, "{line}");
    }
    for url in ["http://mcp.acme.example", "https://mcp.acme.example.net", "https://mcp.acme.example@b.example"] {
        assert_eq!(hosts(&format!("url = '{url}'")), None, "{url}");
    }
}

#[test]
fn the_users_file_outranks_a_built_in_profile_and_those_can_be_switched_off() {
    let name = |settings: ServerConfig| settings.builtin.map(|profile| profile.name.clone());
    let (fetch, text) = ("command = 'mcp-server-fetch'", "match.programs = ['mcp-server-fetch']");
    assert_eq!(name(with_file(text, fetch)).unwrap(), "acme");
    assert_eq!(name(with_file("", fetch)).unwrap(), "fetch");
    assert_eq!(name(with_file("", "command = 'a'\nprofile = 'acme'")).unwrap(), "acme");
    assert_eq!(name(with_file(text, &format!("{fetch}\nprofile = 'none'"))), None);
    let off = |lines: &str| name(Profiles::off().apply(toml::from_str(lines).unwrap(), &paths().home));
    assert_eq!([off(fetch), off("command = 'a'\nprofile = 'fetch'")], [None, Some("fetch".into())]);
}

#[test]
fn every_change_to_a_file_goes_beyond_the_approved_launch() {
    let (reads, writes) = ("[tools.'get*']\neffect = 'read'\n", "[tools.'*all']\neffect = 'write'\n");
    let launch = |text: &str| Launch::of(&with_file(text, "command = 'a'\nprofile = 'acme'\nenv.KEY = '${KEY}'"));
    let approved = launch(&format!("{writes}{reads}"));
    assert!(launch(&format!("# A comment.\n{writes}\n{reads}")).beyond(&approved).is_empty());
    assert!(!launch(&format!("{reads}{writes}")).beyond(&approved).is_empty());
    for more in [
        "runtime = ['~/notes']",
        "output_folder = 'src'",
        "on_change = 'keep-pinned'",
        "tokens_in = ['KEY']",
        "extra_arguments = ['--all']",
        "env.NODE_OPTIONS = 'a'",
        "sandbox.read = ['/a']",
        "sandbox.net = ['*']",
        "tools.send.effect = 'read'",
    ] {
        assert!(!launch(&format!("{more}\n{writes}{reads}")).beyond(&approved).is_empty(), "{more}");
    }
}

#[test]
fn a_wrong_file_is_an_error_that_names_its_line() {
    for (text, expected) in [
        ("sandbox.danger_unconfined = true", "line 2: unknown field `danger_unconfined`"),
        ("sandbox.net = ['a b']", "line 2: "),
        ("output_folder = '../up'", "line 2: `../up` must be a relative path"),
        ("data_file = { variable = 'A', name = 'a', in_package = '/etc/passwd' }", "`/etc/passwd` must be"),
        ("runtime = ['']", "a path is empty"),
        ("tools.a.cases = [{ when = '(' }]", "line 2: this is not valid CEL"),
    ] {
        has(Profiles::default().add_file("a.toml", &format!("\n{text}")).unwrap_err(), expected);
    }
    for (files, expected) in
        [("'id_rsa'", "NAME.toml"), ("'none.toml'", "`none`"), ("'a.toml', 'b/a.toml'", "same name")]
    {
        has(Config::parse(&format!("profiles.files = [{files}]")).unwrap_err(), expected);
    }
    assert!(Config::parse("profiles.files = ['b/a.toml']\n[servers.m]\ncommand = 'm'\nprofile = 'a'").is_ok());
}

#[test]
fn a_server_that_was_approved_without_a_profile_goes_on_without() {
    use ReviewStatus::{Approved, LaunchChanged};
    let fetch = "command = 'mcp-server-fetch'";
    let now = |more: &str| after_approval(&toml::from_str(fetch).unwrap(), &format!("{fetch}\n{more}"));
    assert_eq!(now(""), (Approved, None, vec![]));
    assert_eq!(now("env.A = 'b'"), (LaunchChanged, None, vec![]));
    for taken in ["profile = 'fetch'", "args = ['--other']"] {
        assert_eq!(now(taken), (LaunchChanged, Some("fetch".into()), vec!["*".into()]));
    }
}

#[test]
fn a_host_that_a_profile_has_gained_is_left_out_until_the_launch_changes() {
    let lines =
        "command = 'mcp-atlassian'\nenv = { JIRA_URL = 'https://a.example', ATLASSIAN_OAUTH_ACCESS_TOKEN = 'x' }";
    let approved = settings(&format!("{lines}\nsandbox.net = ['a.example']"));
    let (status, _, hosts) = after_approval(&approved, lines);
    assert_eq!((status, hosts), (ReviewStatus::Approved, vec!["a.example".into()]));
    let (status, _, hosts) = after_approval(&approved, &format!("{lines}\nargs = ['-v']"));
    assert_eq!((status, hosts), (ReviewStatus::LaunchChanged, vec!["a.example".into(), "api.atlassian.com".into()]));
}

#[test]
fn githubs_own_server_is_known_in_each_of_its_forms() {
    for lines in [
        "command = '/usr/local/bin/github-mcp-server'\nargs = ['stdio']",
        "command = 'docker'\nargs = ['run', '-i', '--rm', 'ghcr.io/github/github-mcp-server:latest']",
        "url = 'https://api.githubcopilot.com/mcp/'",
    ] {
        let effects = ["issue_read", "get_me", "issue_write", "actions_run_trigger"]
            .map(|tool| Class::of(&settings(lines), tool, None).effect == Effect::Read);
        assert_eq!(effects, [true, true, false, false], "{lines}");
    }
}

#[test]
fn a_token_gets_a_placeholder_only_toward_the_vendors_own_host() {
    let gitlab = "command = 'npx'\nargs = ['@zereight/mcp-gitlab']\nenv.GITLAB_PERSONAL_ACCESS_TOKEN = 'x'";
    assert_eq!(settings(gitlab).secrets["GITLAB_PERSONAL_ACCESS_TOKEN"].hosts, ["gitlab.com"]);
    let own = settings(&format!("{gitlab}\nenv.GITLAB_API_URL = 'https://git.example/api/v4'"));
    assert_eq!((own.sandbox.hosts(), own.secrets.len()), (&["git.example".to_owned()][..], 0));
}
