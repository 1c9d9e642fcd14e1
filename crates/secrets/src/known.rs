//! Lists the real values of a server's secrets, so that they can be kept out of whatever a model reads.

use std::collections::BTreeMap;
use std::fs;

use toolweir_policy::config::{SecretConfig, ServerConfig, credentials};

use crate::sources::{SecretSource, locate_file, read_secret_blocking, trimmed};
use toolweir_paths::expand;

/// The secrets that servers keep in files, by the path as the config writes it.
#[derive(Default)]
pub struct SecretFiles(BTreeMap<String, String>);

impl SecretFiles {
    /// Reads the regular files among them. One that cannot be read is left out, and its server reports that when it
    /// starts. So is a named pipe, since reading it could wait for ever, or take the value that the server is to get.
    pub fn read<'a>(servers: impl Iterator<Item = &'a ServerConfig>) -> Self {
        let read = |secret| {
            let SecretSource::File(written) = SecretSource::of(secret) else { return None };
            let path = locate_file(written).ok().filter(|path| path.is_file())?;
            Some((written.to_owned(), trimmed(&fs::read_to_string(path).ok()?).to_owned()))
        };
        Self(servers.flat_map(|settings| settings.secrets.values()).filter_map(read).collect())
    }

    /// The keyring is left alone, since reading it can raise a dialog.
    fn value_of(&self, settings: &ServerConfig, name: &str, secret: &SecretConfig) -> Option<String> {
        match SecretSource::of(secret) {
            SecretSource::Variable(_) | SecretSource::OwnSetting => read_secret_blocking(settings, name, secret).ok(),
            SecretSource::File(path) => self.0.get(path).cloned(),
            SecretSource::Keyring(_) => None,
        }
    }
}

/// The real values that a server's settings name, as far as they can be had without the keyring.
pub fn known_values(settings: &ServerConfig, files: &SecretFiles) -> Vec<String> {
    let declared = settings.secrets.iter().filter_map(|(name, secret)| files.value_of(settings, name, secret));
    declared.map(|value| without_scheme(&value).to_owned()).chain(undeclared(settings)).collect()
}

/// Those of the known values that Toolweir itself puts into the server's requests.
pub fn injected_values(settings: &ServerConfig, files: &SecretFiles) -> Vec<String> {
    if settings.url.is_some() {
        return known_values(settings, files);
    }
    let injected = settings.secrets.iter().filter(|(_, secret)| !secret.hosts.is_empty());
    injected.filter_map(|(name, secret)| files.value_of(settings, name, secret)).collect()
}

/// The tokens that stand in a server's arguments, variables, headers and address.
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
