//! Examines a server for `toolweir scan`, which must be safe to run on a stranger's config.

use std::ops::Range;

use toolweir_gateway::{StartError, survey};
use toolweir_inspect::finding::{Finding, Rule};
use toolweir_inspect::secrets::{is_secret_name, splice};
use toolweir_packages::Trust;
use toolweir_policy::config::container::Container;
use toolweir_policy::config::credentials;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::config::variables::expand;
use toolweir_policy::config::{Config, Grants, ServerConfig};
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::lock::Lock;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::{Catalog, ReviewStatus, Server};
use toolweir_sandbox::LocalMachine;

use crate::review::pin_code;

/// What a server that is not approved gets in place of a variable or a secret.
const STAND_IN: &str = "not-given-to-a-scan";

/// Why a scan could not read a server's lists.
#[derive(Debug, thiserror::Error)]
pub enum NotListed {
    #[error("it runs in a container, and a scan starts servers only in the sandbox")]
    Container,
    #[error("a scan contacts no address that you have not approved")]
    UnapprovedAddress,
    #[error(transparent)]
    Install(#[from] toolweir_packages::PackageError),
    #[error("the server {0}")]
    Start(#[from] StartError),
}

/// Starts the server in the sandbox and reads its lists. Unless the user has approved it to run there, it gets no file,
/// host, secret or variable of theirs.
pub async fn list_server(machine: &LocalMachine, server: &Server) -> Result<Offer, NotListed> {
    let is_approved = server.status == ReviewStatus::Approved;
    if Container::read(&server.settings).is_some() {
        return Err(NotListed::Container);
    }
    if server.settings.url.is_some() && !is_approved {
        return Err(NotListed::UnapprovedAddress);
    }
    if is_approved && !server.settings.sandbox.danger_unconfined {
        return Ok(survey(machine, server).await.offer?);
    }
    let mut config = Config::default();
    config.insert(server.name.clone(), strip_settings(&server.settings));
    let stripped = Catalog::new(config, &Lock::default(), &machine.places().home).servers[0].clone();
    let pins = pin_code(machine, &stripped, Some(Trust::Unapproved)).await?;
    Ok(survey(machine, &stripped.with_pins(pins)).await.offer?)
}

/// The plain-text secrets, unpinned packages and weakened isolation in a server's settings.
pub fn findings_in_settings(server: &Server) -> Vec<Finding> {
    let settings = &server.settings;
    let launch = Launch::of(settings);
    let mut findings: Vec<_> =
        launch.plain_secrets().map(|field| Finding::new(Rule::PlainSecret, field).at(field)).collect();
    let unpinned = PackageRequest::read(settings)
        .and_then(Result::ok)
        .filter(|request| server.pins.package.is_none() && !request.is_exact());
    findings.extend(unpinned.map(|request| Finding::new(Rule::UnpinnedPackage, &request.specs.join(" ")).at("args")));
    let weaknesses = Container::read(settings).into_iter().flat_map(|container| container.weaknesses);
    findings.extend(weaknesses.map(|weakness| Finding::new(Rule::WeakIsolation, &weakness).at("args")));
    findings.extend(
        settings
            .sandbox
            .danger_unconfined
            .then(|| Finding::new(Rule::WeakIsolation, "danger_unconfined").at("sandbox")),
    );
    findings
}

/// The same command with no grants, no secrets and none of the user's variables.
fn strip_settings(settings: &ServerConfig) -> ServerConfig {
    let blank = |text: &String| {
        let plain = expand(text, |_| None).or_else(|_| expand(text, |_| Some(STAND_IN.into())));
        plain.unwrap_or_default().replace("${", "$${")
    };
    let without = |text: &str, tokens: Vec<Range<usize>>| {
        blank(&splice(text, tokens.into_iter().map(|span| (span, STAND_IN))).into())
    };
    let value = |name: &str, text: &String| {
        if is_secret_name(name) { STAND_IN.into() } else { without(text, credentials::in_value(name, text)) }
    };
    let args = settings.args.iter().zip(credentials::in_arguments(&settings.args));
    let env = settings.env.iter().map(|(name, text)| (name.clone(), value(name, text)));
    ServerConfig {
        command: settings.command.as_ref().map(blank),
        args: args.map(|(argument, tokens)| without(argument, tokens)).collect(),
        cwd: settings.cwd.as_ref().map(blank),
        env: env.chain(settings.secrets.keys().map(|name| (name.clone(), STAND_IN.into()))).collect(),
        sandbox: Grants { net: Some(Vec::new()), lasting_home: Some(false), ..Grants::default() },
        profile: Some("none".into()),
        ..ServerConfig::default()
    }
}
