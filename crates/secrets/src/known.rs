//! Lists the real values of a server's secrets, so that they can be kept out of whatever a model reads.

use toolweir_policy::config::ServerConfig;
use toolweir_policy::config::credentials;

use crate::sources::{SecretSource, read};
use crate::variables::expand;

/// The real values that a server's settings name, as far as they can be had without the keyring.
pub fn at_hand(settings: &ServerConfig) -> Vec<String> {
    let declared = settings
        .secrets
        .iter()
        .filter(|(_, secret)| !matches!(SecretSource::of(secret), SecretSource::Keyring(_)))
        .filter_map(|(name, secret)| Some(without_scheme(&read(settings, name, secret).ok()?).to_owned()));
    declared.chain(undeclared(settings)).collect()
}

/// The tokens in its arguments, variables, headers and address.
fn undeclared(settings: &ServerConfig) -> Vec<String> {
    let filled = |text: &String| expand(text).unwrap_or_else(|_| text.clone());
    let args: Vec<_> = settings.args.iter().map(filled).collect();
    let named = settings.env.iter().chain(&settings.headers).map(|(name, text)| (name.as_str(), text));
    let others = settings
        .url
        .iter()
        .map(|url| ("", url))
        .chain(settings.oauth.client_secret.iter().map(|secret| ("client_secret", secret)));
    let values = named
        .chain(others)
        .map(|(name, text)| (name, filled(text)))
        .map(|(name, text)| (credentials::in_value(name, &text), text));
    let found = credentials::in_arguments(&args).zip(args.iter().cloned()).chain(values);
    let tokens =
        found.flat_map(|(spans, text)| spans.into_iter().map(move |span| without_scheme(&text[span]).to_owned()));
    // A plain word, such as the password `postgres`, must not vanish from every result.
    tokens.filter(|token| credentials::is_distinctive(token)).collect()
}

/// The token of `Bearer TOKEN`, which a result may hold without that word.
pub(crate) fn without_scheme(value: &str) -> &str {
    value.split_once(' ').filter(|(word, _)| credentials::is_scheme(word)).map_or(value, |(_, token)| token)
}
