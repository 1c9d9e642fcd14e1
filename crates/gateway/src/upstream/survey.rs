//! Reads everything that a server offers to any client, for review.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use tokio::time::{Instant, sleep};
use toolweir_egress::{EgressEvent, FixedGrants};
use toolweir_policy::access::{HostVerdict, PathOffer, TryMoment, judge_host};
use toolweir_policy::pins::lock::ListKind;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::Server;
use toolweir_sandbox::LocalMachine;
use toolweir_store::Principal;
use toolweir_wire::{Capabilities, Capability, Fault};

use super::link::{ClientAnswer, ServerEvent};
use super::opening::{self, StartError};
use super::process::Start;
use super::{PathTrial, Tries};
use crate::limits;

pub struct Survey {
    /// To a client that can do everything, with each item marked by what a client needs to be offered it.
    pub offer: Result<Offer, StartError>,
    /// The hosts that the sandbox kept it from meanwhile, each once.
    pub refused_hosts: Vec<String>,
    /// The paths that it tried meanwhile and that a question would offer it.
    pub tried_paths: Vec<PathOffer>,
}

/// The caller must have the user's approval of the server's command, since listing a server runs it.
pub async fn survey(machine: &LocalMachine, server: &Server) -> Survey {
    survey_as(&Principal::Local, machine, server).await
}

/// The same with another principal's login.
pub async fn survey_as(principal: &Principal, machine: &LocalMachine, server: &Server) -> Survey {
    survey_with(principal, machine, server, false).await
}

/// Like [`survey`], but gives up on a server that stays silent for a while after its sandbox has refused a host.
pub async fn survey_without_stalling(machine: &LocalMachine, server: &Server) -> Survey {
    survey_with(&Principal::Local, machine, server, true).await
}

async fn survey_with(principal: &Principal, machine: &LocalMachine, server: &Server, ends_stall: bool) -> Survey {
    let tries = Rc::default();
    // A server that needs a folder in order to start gets an empty one.
    let stand_in = server.settings.sandbox.has_roots().then(tempfile::tempdir).and_then(Result::ok);
    let roots = Vec::from_iter(stand_in.as_ref().map(|folder| folder.path().to_owned()));
    let has_listed = Cell::new(false);
    let offer = merged(async |capabilities| {
        let may_stall = ends_stall && !has_listed.replace(true);
        tokio::select! {
            offer = offer_to(principal, machine, server, &roots, capabilities, &tries) => offer,
            host = stall(server, &tries), if may_stall => Err(StartError::Stalled(host)),
        }
    })
    .await;
    let Tries { hosts: mut refused_hosts, paths, .. } = tries.take();
    let moment = if offer.is_ok() { TryMoment::Start } else { TryMoment::FailedStart };
    refused_hosts.retain(|host| judge_host(host, server, moment, "") != HostVerdict::Quiet);
    let trial = PathTrial { places: machine.places(), server, roots, moment, in_call: Vec::new() };
    Survey { offer, refused_hosts, tried_paths: trial.judge(paths.into_iter().collect()).await.offers }
}

/// Returns a refused host, once the server has had ample time to do without it.
async fn stall(server: &Server, tries: &Rc<RefCell<Tries>>) -> String {
    let started = Instant::now();
    loop {
        sleep(limits::AFTER_REFUSED_HOST / 16).await;
        let is_needed = |host: &&String| judge_host(host, server, TryMoment::Start, "") != HostVerdict::Quiet;
        let host = tries.borrow().hosts.iter().find(is_needed).cloned();
        if let Some(host) = host {
            // The time that it took to get this far shows how slow it and the machine are.
            sleep(limits::AFTER_REFUSED_HOST.max(started.elapsed())).await;
            return host;
        }
    }
}

async fn merged(offer_to: impl AsyncFn(Capabilities) -> Result<Offer, StartError>) -> Result<Offer, StartError> {
    let mut offer = offer_to(Capabilities::ALL).await?;
    // A modern server's lists may not vary with the connection.
    if offer.revision.is_modern() {
        return Ok(offer);
    }
    let Ok(plain) = offer_to(Capabilities::NONE).await else { return Ok(offer) };
    let mut unexplained = Vec::new();
    for kind in ListKind::ALL {
        let (Ok(full), Ok(plain)) = (&mut offer.lists[kind as usize], plain.list(kind)) else { continue };
        unexplained.extend(full.0.keys().filter(|name| !plain.0.contains_key(*name)).map(|name| (kind, name.clone())));
        for (name, offered) in &plain.0 {
            let known = full.0.entry(name.clone()).or_insert_with(|| offered.clone());
            known.is_ambiguous |= offered.is_ambiguous;
            known.also.extend((known.definition != offered.definition).then(|| offered.definition.digest()));
        }
    }
    for capability in [Capability::Roots, Capability::Sampling, Capability::Form, Capability::Url] {
        if unexplained.is_empty() {
            break;
        }
        let Ok(single) = offer_to(Capabilities::NONE.with(capability)).await else { continue };
        for (kind, name) in unexplained
            .extract_if(.., |(kind, name)| single.list(*kind).is_ok_and(|listing| listing.0.contains_key(name)))
        {
            offer.lists[kind as usize]
                .iter_mut()
                .filter_map(|listing| listing.0.get_mut(&name))
                .for_each(|offered| offered.needs = Some(capability));
        }
    }
    Ok(offer)
}

async fn offer_to(
    principal: &Principal,
    machine: &LocalMachine,
    server: &Server,
    roots: &[PathBuf],
    capabilities: Capabilities,
    tries: &Rc<RefCell<Tries>>,
) -> Result<Offer, StartError> {
    let has_changed = Rc::new(Cell::new(false));
    let (noted, paths, hosts) = (has_changed.clone(), tries.clone(), tries.clone());
    let listener = Rc::new(move |event| match event {
        ServerEvent::Notification(message) => noted.set(noted.get() || message.method().ends_with("/list_changed")),
        ServerEvent::Request(question) if question.message.method() == "roots/list" => {
            question.answer(Ok(ClientAnswer::Roots(Vec::new())))
        }
        ServerEvent::Request(question) => question.answer(Err(Fault::method_not_found())),
        ServerEvent::Tried(tried) => paths.borrow_mut().add_path(&tried),
        ServerEvent::SetAside(moved) => {
            tracing::warn!("{}", crate::upstream::files::about_set_aside(&moved))
        }
        _ => {}
    });
    let network = Rc::new(FixedGrants(move |event| {
        if let EgressEvent::HostRefused(host) = event {
            hosts.borrow_mut().add_host(&host);
        }
    }));
    let (link, introduced) = opening::connect(&Start {
        machine,
        principal,
        server,
        roots,
        capabilities,
        listener,
        network,
        shows_stderr: false,
    })
    .await?;
    let offer = super::settled_lists(&link, &introduced, &has_changed).await;
    let has_died = !link.is_open();
    link.stop().await;
    if has_died && offer.list(ListKind::Tools).is_err() {
        Err(StartError::Died { last_words: link.last_words.take() })
    } else {
        Ok(offer)
    }
}
