//! Opens a connection in whichever era the server speaks, and reads what it offers.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::timeout;
use toolweir_packages::PackageError;
use toolweir_policy::pins::lock::{Definition, Feature, ListKind};
use toolweir_policy::pins::offer::{ListFailure, Listing, Offer};
use toolweir_sandbox::LaunchError;
use toolweir_wire::mirror::Mirror;
use toolweir_wire::{Fault, Json, Message, Revision, code, meta};

use super::link::{Link, LinkError, OwnRequest, Phase};
use super::pager::Pager;
use super::process::{self, Start};
use super::remote;
use crate::limits;

/// How long a server may ignore `server/discover` before it is offered `initialize` as well.
const PROBE: Duration = Duration::from_secs(3);

/// Worded to follow "the server".
#[derive(Debug, Clone, thiserror::Error)]
pub enum StartError {
    #[error("could not be started: {0}")]
    Launch(#[from] LaunchError),
    #[error("could not be started: {0}")]
    Packages(#[from] PackageError),
    #[error("could not be started: its header `{0}` has a character that a header cannot hold. Correct its `headers`")]
    BadHeader(String),
    #[error("stopped before it answered")]
    Died { last_words: String },
    #[error("did not answer within {seconds} seconds. If it is only slow, raise its `start_timeout`")]
    Silent { seconds: u64, last_words: String },
    #[error("gave no answer once its sandbox had kept it from {0}")]
    Stalled(String),
    #[error("speaks no revision of the protocol that Toolweir knows")]
    Incompatible { last_words: String },
    #[error(transparent)]
    Remote(LinkError),
}

impl StartError {
    /// Whether it is stopped only because its code is not what the user has approved.
    pub fn needs_review(&self) -> bool {
        match self {
            Self::Launch(error) => error.needs_review(),
            Self::Packages(error) => error.needs_review(),
            _ => false,
        }
    }

    /// The server's own text: for the user, never for a model.
    pub fn last_words(&self) -> &str {
        match self {
            Self::Died { last_words } | Self::Silent { last_words, .. } | Self::Incompatible { last_words } => {
                last_words.trim()
            }
            Self::Launch(error) => error.details(),
            Self::Packages(error) => error.output().trim(),
            Self::Remote(_) | Self::BadHeader(_) | Self::Stalled(_) => "",
        }
    }
}

/// A link that has had its handshake, and the server's offer, whose lists are still to be read.
pub async fn connect(start: &Start<'_>) -> Result<(Rc<Link>, Offer), StartError> {
    let server = start.server;
    let patience = server.settings.start_timeout.map_or(limits::START, |seconds| Duration::from_secs(seconds.into()));
    let mut probes = server.pins.revision.as_deref().and_then(Revision::parse).is_none_or(Revision::is_modern);
    loop {
        let link =
            if server.settings.url.is_some() { remote::start(start).await? } else { process::start(start).await? };
        let abandoned = scopeguard::guard(&link, |link| link.enter(Phase::Closed));
        let failure = match timeout(patience, open(&link, probes)).await {
            Ok(Ok(offer)) => {
                scopeguard::ScopeGuard::into_inner(abandoned);
                return Ok((link, offer));
            }
            Ok(Err(failure)) => Some(failure),
            Err(_) => None,
        };
        link.stop().await;
        let last_words = link.last_words.take();
        return Err(match failure {
            // Some older servers exit when their first message is not `initialize`.
            Some(Unopened::Died) if std::mem::take(&mut probes) => continue,
            Some(Unopened::Died) => StartError::Died { last_words },
            Some(Unopened::Refused(answer)) => {
                StartError::Incompatible { last_words: format!("{answer}\n{last_words}") }
            }
            Some(Unopened::Remote(error)) => StartError::Remote(error),
            None => StartError::Silent { seconds: patience.as_secs(), last_words },
        });
    }
}

enum Unopened {
    Died,
    Refused(String),
    Remote(LinkError),
}

impl From<LinkError> for Unopened {
    fn from(error: LinkError) -> Self {
        match error {
            LinkError::Unreadable(why) => Self::Refused(why),
            LinkError::Closed | LinkError::Backlog => Self::Died,
            error => Self::Remote(error),
        }
    }
}

async fn open(link: &Rc<Link>, probes: bool) -> Result<Offer, Unopened> {
    let has_modern = |versions: Json<'_>| versions.items().any(|version| version.is(Revision::MODERN.as_str()));
    let speaks_modern = |answer: &Message| has_modern(answer.result().get("supportedVersions"));
    let mut probe = probes.then(|| link.request(OwnRequest::Discover));
    let mut may_retry = true;
    while let Some(ticket) = &mut probe
        && let Ok(answer) = timeout(PROBE, ticket.response()).await
    {
        let answer = answer?;
        if speaks_modern(&answer) {
            return Ok(introduced(link, Revision::MODERN, answer.result()));
        }
        let retries = has_modern(answer.error().get("data").get("supported")) && std::mem::take(&mut may_retry);
        probe = retries.then(|| link.request(OwnRequest::Discover));
    }
    let answer = link.request(OwnRequest::Initialize).response().await?;
    if answer.error().is_present() {
        // A slow server that saw the probe first has locked itself to the modern era, or it has no other.
        let discovered = probe.unwrap_or_else(|| link.request(OwnRequest::Discover)).response().await?;
        let offer = speaks_modern(&discovered).then(|| introduced(link, Revision::MODERN, discovered.result()));
        return offer.ok_or_else(|| Unopened::Refused(Fault::read(answer.error()).to_string()));
    }
    let version = answer.result().get("protocolVersion");
    let revision =
        version.as_str().and_then(|version| Revision::parse(&version)).filter(|revision| !revision.is_modern());
    let offer = introduced(
        link,
        revision.ok_or_else(|| Unopened::Refused(format!("It proposed {}", version.raw())))?,
        answer.result(),
    );
    link.notify("notifications/initialized", "");
    Ok(offer)
}

fn introduced(link: &Link, revision: Revision, result: Json<'_>) -> Offer {
    link.set_revision(revision);
    let identity = [result.get("serverInfo"), result.get("_meta").get(meta::SERVER_INFO)]
        .into_iter()
        .find(|identity| identity.is_object());
    let instructions = Some(result.get("instructions"))
        .filter(|instructions| instructions.escaped().is_some_and(|text| !text.is_empty()));
    Offer {
        revision,
        client: link.capabilities(),
        features: Feature::read(result.get("capabilities")),
        identity: identity.map(|json| Definition::new(json.raw())),
        instructions: instructions.map(|json| Definition::new(json.raw())),
        lists: ListKind::ALL.map(|_| Ok(Listing::default())),
    }
}

/// `offer` with its lists read afresh.
pub async fn listed(link: &Rc<Link>, offer: &Offer) -> Offer {
    let read = async |kind: ListKind| {
        // Hand-written servers often have tools and forget to declare them.
        if kind != ListKind::Tools && !offer.features.contains(&kind.feature()) {
            return Ok(Listing::default());
        }
        let is_declared = offer.features.contains(&kind.feature());
        let listing = timeout(limits::LIST, read_list(link, kind))
            .await
            .unwrap_or_else(|_| Err("it gave no answer in time".into()));
        listing.or_else(|why| if is_declared { Err(ListFailure(why)) } else { Ok(Listing::default()) })
    };
    let lists = tokio::join!(read(ListKind::Tools), read(ListKind::Prompts), read(ListKind::Templates));
    Offer { lists: lists.into(), ..offer.clone() }
}

async fn read_list(link: &Rc<Link>, kind: ListKind) -> Result<Listing, String> {
    let (mut listing, mut pager) = (Listing::default(), Pager::default());
    while pager.has_more() {
        let answer =
            link.request(OwnRequest::List(kind, &pager)).response().await.map_err(|error| format!("it {error}"))?;
        let items = answer.result().get(kind.key());
        match answer.error().is_present().then(|| Fault::read(answer.error())) {
            Some(fault) if fault.code == code::METHOD_NOT_FOUND => break,
            // Some servers mean "the end" by an empty cursor, and reject it when it comes back.
            Some(_) if pager.cursor == "\"\"" => break,
            Some(fault) => return Err(format!("it answered {fault}")),
            None if items.kind() != toolweir_wire::Kind::Array => {
                return Err(format!("its answer has no `{}`", kind.key()));
            }
            None => listing.extend(kind, items),
        }
        pager.advance(answer.result(), items);
    }
    if link.is_remote.get() && link.revision().is_modern() {
        // The protocol has a client on HTTP drop a tool whose headers it could not make.
        listing.0.retain(|_, offered| Mirror::all_in(offered.definition.json().get("inputSchema")).is_some());
    }
    if pager.is_cut_short {
        return Err(format!(
            "the list has no end within the limit of {} pages, {} items or {} MiB",
            limits::LIST_PAGES,
            limits::LIST_ITEMS,
            limits::LIST_BYTES >> 20
        ));
    }
    Ok(listing)
}
