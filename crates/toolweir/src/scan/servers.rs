//! Examines how servers are set up, and lists them in the sandbox.

use std::cell::Cell;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use toolweir_clients::ServerEntry;
use toolweir_gateway::survey;
use toolweir_inspect::finding::{Finding, Rule};
use toolweir_inspect::secrets::{is_secret_name, splice};
use toolweir_packages::Trust;
use toolweir_policy::config::container::Container;
use toolweir_policy::config::credentials;
use toolweir_policy::config::package::PackageRequest;
use toolweir_policy::config::variables::expand;
use toolweir_policy::config::{Config, Grants, ServerConfig};
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::lock::{ListKind, Lock};
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::{Catalog, ReviewStatus, Server};
use toolweir_policy::servers::exfiltration_risk::exfiltration_risks;
use toolweir_sandbox::Host;
use toolweir_store::Places;

use super::{Subject, endpoint};
use crate::review::{SERVERS_AT_ONCE, pinned_code};
use crate::terminal::progress_bar;

/// What an entry that is not approved gets for a variable or a secret.
const STAND_IN: &str = "not-given-to-a-scan";

pub async fn configured(places: &Places, starts: bool) -> Result<Vec<Subject>> {
    Ok(of_catalog(&Host::new(places.clone()), &places.config, &places.catalog()?, starts).await)
}

pub async fn of_client(places: &Places, file: &Path, entries: &[ServerEntry], starts: bool) -> Result<Vec<Subject>> {
    let mut config = Config::default();
    for entry in entries.iter().filter(|entry| !entry.is_guarded()) {
        let name =
            if entry.keys.len() > 2 { format!("{} ({})", entry.name(), entry.keys[1]) } else { entry.name().into() };
        config.insert(name, entry.settings.clone());
    }
    Ok(of_catalog(&Host::new(places.clone()), file, &Catalog::new(config, &Lock::default(), &places.home), starts)
        .await)
}

async fn of_catalog(host: &Host, file: &Path, catalog: &Catalog, starts: bool) -> Vec<Subject> {
    let done = Cell::new(0);
    let examine = async |server: &Server| {
        let mut subject = Subject {
            file: file.into(),
            server: server.name.clone(),
            definitions: Vec::new(),
            findings: in_settings(server),
        };
        let offer = if starts { list(host, server).await } else { Ok(Offer::as_pinned(&server.pins)) };
        match offer {
            Ok(offer) => take_offer(&mut subject, &offer),
            Err(why) => {
                take_offer(&mut subject, &Offer::as_pinned(&server.pins));
                subject.findings.push(Finding::new(Rule::NotExamined, &why));
            }
        }
        if starts && server.status == ReviewStatus::Approved {
            subject.findings.extend(endpoint::probe(&server.settings).await);
        }
        done.set(done.get() + 1);
        progress_bar(done.get(), catalog.servers.len(), &server.name);
        subject
    };
    let mut subjects: Vec<_> =
        stream::iter(catalog.servers.values()).map(|server| examine(server)).buffered(SERVERS_AT_ONCE).collect().await;
    for risk in exfiltration_risks(catalog) {
        let exit = subjects.iter_mut().find(|subject| subject.server == risk.exit);
        exit.into_iter().for_each(|exit| exit.findings.push(Finding::new(Rule::DangerousTriple, &risk.description())));
    }
    subjects
}

fn take_offer(subject: &mut Subject, offer: &Offer) {
    let own = [("identity", &offer.identity), ("instructions", &offer.instructions)];
    subject.definitions.extend(own.into_iter().filter_map(|(name, text)| Some((None, name.into(), text.clone()?))));
    for kind in ListKind::ALL {
        match offer.list(kind) {
            Ok(listing) => subject
                .definitions
                .extend(listing.0.iter().map(|(name, offered)| (Some(kind), name.clone(), offered.definition.clone()))),
            Err(why) => subject.findings.push(Finding::new(Rule::NotExamined, &why.0).at(kind.key())),
        }
    }
}

fn in_settings(server: &Server) -> Vec<Finding> {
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

async fn list(host: &Host, server: &Server) -> Result<Offer, String> {
    let is_approved = server.status == ReviewStatus::Approved;
    if Container::read(&server.settings).is_some() {
        return Err("it runs in a container, and a scan starts servers only in the sandbox".into());
    }
    if server.settings.url.is_some() && !is_approved {
        return Err("a scan contacts no address that you have not approved".into());
    }
    if is_approved && !server.settings.sandbox.danger_unconfined {
        return survey(host, server).await.offer.map_err(|error| format!("the server {error}"));
    }
    let mut config = Config::default();
    config.insert(server.name.clone(), stripped(&server.settings));
    let stripped = Catalog::new(config, &Lock::default(), &host.places().home).servers[0].clone();
    let pins = pinned_code(host, &stripped, true, Trust::Unapproved).await.map_err(|error| error.to_string())?;
    survey(host, &stripped.with_pins(pins)).await.offer.map_err(|error| format!("the server {error}"))
}

/// With no grants, no secrets and none of the user's variables.
fn stripped(settings: &ServerConfig) -> ServerConfig {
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
