//! What an entry may tell its installer.

use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::config::package::registry::without_logins;

fn entry(line: &str, env: &[(&str, &str)]) -> (PackageRequest, ServerConfig) {
    let mut words = line.split(' ').map(String::from);
    let env = env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let settings = ServerConfig { command: words.next(), args: words.collect(), env, ..ServerConfig::default() };
    (PackageRequest::read(&settings).unwrap().unwrap(), settings)
}

#[test]
fn options_outrank_variables_and_nothing_that_runs_code_or_intercepts_is_passed() {
    let env = [
        ("NPM_CONFIG_REGISTRY", "http://env"),
        ("npm_config_//a/:_authToken", "t"),
        ("npm_config_node_options", "--require x"),
        ("npm_config_https_proxy", "http://spy"),
        ("UV_INDEX", "http://env"),
        ("UV_INDEX_A_PASSWORD", "p"),
        ("UV_KEYRING_PROVIDER", "subprocess"),
    ];
    for (line, expected) in [
        (
            "npx --no-install --loglevel error --registry=http://flag a",
            "npm_config_//a/:_authToken=t npm_config_registry=http://flag",
        ),
        ("uvx --system-certs --index http://a --index http://b a", "UV_INDEX=http://a http://b UV_INDEX_A_PASSWORD=p"),
    ] {
        let (request, settings) = entry(line, &env);
        let passed = request.installer_settings(&settings).into_iter().map(|(name, value)| format!("{name}={value}"));
        assert_eq!((request.name().as_str(), passed.collect::<Vec<_>>().join(" ").as_str()), ("a", expected));
    }
}

#[test]
fn a_pin_depends_on_the_registry_and_not_on_its_login() {
    let digest = |address| {
        let (request, settings) = entry("uvx a", &[("UV_INDEX", address), ("UV_INDEX_A_PASSWORD", address)]);
        request.settings_digest(&settings).unwrap()
    };
    assert_eq!(digest("http://ada:one@a/"), digest("http://a/"));
    assert_ne!(digest("http://a/"), digest("http://b/"));
    assert_eq!(without_logins("x=https://a:b@c@d/e@f 'http://g/h@i'"), "x=https://d/e@f 'http://g/h@i'");
}

#[test]
fn a_list_of_requirements_is_split_only_between_packages() {
    assert_eq!(entry("uvx --with b>1,<2,c[x,y],d a", &[]).0.specs, ["a", "b>1,<2", "c[x,y]", "d"]);
}
