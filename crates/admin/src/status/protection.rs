//! Says what a server is not protected from: running outside the sandbox, and holding real secrets.

use toolweir_inspect::secrets::is_secret_name;
use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::credentials;
use toolweir_sandbox::Isolation;

pub fn describe_protection(isolation: Isolation) -> String {
    match isolation {
        Isolation::Sandbox(mode) => format!("It runs in the sandbox: {mode}."),
        Isolation::Container => {
            "It is isolated by its container, not by Toolweir, so its `sandbox` settings and its image are not checked."
                .into()
        }
        Isolation::Unconfined => "`danger_unconfined` lets it run with all your privileges.".into(),
    }
}

/// A sentence for each secret whose real value the server gets, and not a placeholder.
pub fn exposed_secrets(settings: &ServerConfig, isolation: Option<Isolation>) -> Vec<String> {
    let can_inject = matches!(isolation, Some(Isolation::Sandbox(_)));
    let declared = settings.secrets.iter();
    let declared = declared.filter(|(_, secret)| isolation.is_some() && (!can_inject || secret.hosts.is_empty()));
    let variables = settings.env.keys().filter(|name| is_secret_name(name) && !settings.secrets.contains_key(*name));
    let flags = (0..settings.args.len()).map(|position| credentials::name_of(&settings.args, position).0);
    let mut flags = flags.zip(credentials::in_arguments(&settings.args)).filter(|(_, tokens)| !tokens.is_empty());
    let is_in_arguments = flags.any(|(flag, _)| !can_inject || settings.token_hosts(flag).is_empty())
        || settings.args.iter().any(|argument| argument.contains("://") && argument.contains('@'));
    let names = declared.map(|(name, _)| name).chain(variables).map(String::as_str);
    let names = names.chain(is_in_arguments.then_some("the password or token in its arguments"));
    names.map(|name| format!("It gets the real value of {name}; no other server does.")).collect()
}
