//! Takes a call through the guard to its server, and the server's answer back.

pub mod authorize;
pub mod loss;
mod protected_files;

use std::rc::Rc;
use std::time::Duration;

use toolweir_policy::class::{Class, Effect, Reach, Returns};
use toolweir_policy::{Call, Method, Refusal, RefusalCode};
use toolweir_store::audit::LoggedVerdict;
use toolweir_wire::{Doc, Fault, Json, Message, Object, bridge, code};

use crate::limits;
use crate::session::calls::loss::Loss;
use crate::session::exchange::Exchange;
use crate::session::server_requests;
use crate::upstream::files;
use crate::upstream::files::Watch;
use crate::upstream::{Link, Pager, Subscription};
use authorize::Cleared;
use toolweir_engine::Gives;
use toolweir_engine::Source;

/// Stands for the tool in a label that comes from poisoned memory.
pub const STORED: &str = "(what was stored earlier)";

const HOST_REFUSED: &str = "Toolweir: the server was kept from reaching a host that it has no grant for. The user is asked once about each such host; repeat the call if they allow it.";

pub enum Failure {
    Refused(Refusal),
    /// The server's own error, inspected.
    Server(Fault),
    /// The call was allowed, and no answer came.
    Lost(Loss),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Failure {
    pub fn invalid(problem: &str) -> Self {
        Self::Refused(Refusal::new(RefusalCode::InvalidArguments, problem))
    }

    /// A refused tool call is a result, since clients show those to the model and may swallow errors.
    pub fn answer(self, exchange: &Exchange, method: Method) -> Result<String, Fault> {
        match self {
            Self::Refused(refusal) if method == Method::Tool => {
                Ok(exchange.own_result(bridge::tool_error(&sentence(&refusal))))
            }
            Self::Lost(loss) => Self::Refused(loss.unrepeated()).answer(exchange, method),
            failure => Err(failure.fault()),
        }
    }

    pub fn fault(self) -> Fault {
        match self {
            Self::Refused(refusal) if refusal.code == RefusalCode::InvalidArguments => {
                Fault::invalid_params(sentence(&refusal))
            }
            Self::Refused(refusal) => Fault::new(code::REFUSED, sentence(&refusal)),
            Self::Server(fault) => fault,
            Self::Lost(loss) => Self::Refused(loss.unrepeated()).fault(),
        }
    }
}

fn sentence(refusal: &Refusal) -> String {
    format!("Toolweir: {}.", refusal.text)
}

/// The result, shaped for the client. A read that lost its session, its connection or its process is judged and sent once
/// more, and both the model and the log are told.
pub async fn call(exchange: &Rc<Exchange>, server: &str, call: Call<'_>) -> Result<String, Failure> {
    let first = match attempt(exchange, server, call, None).await {
        Err(Failure::Lost(loss)) => loss,
        outcome => return outcome,
    };
    let fail = |refusal| {
        authorize::record_failure(exchange, server, call, LoggedVerdict::Failed, &refusal);
        Err(Failure::Refused(refusal))
    };
    if !first.is_passing() || exchange.class.get().is_none_or(|class| class.effect != Effect::Read) {
        return fail(first.unrepeated());
    }
    authorize::record_failure(exchange, server, call, LoggedVerdict::Retry, &first.before_retry());
    match Box::pin(attempt(exchange, server, call, Some(&first))).await {
        Err(Failure::Lost(second)) => fail(first.followed_by(&second)),
        Err(Failure::Refused(refusal)) => Err(first.followed_by_refusal(refusal).into()),
        outcome => outcome,
    }
}

/// `earlier` is how the first attempt ended, if this is the second.
async fn attempt(
    exchange: &Rc<Exchange>,
    server: &str,
    call: Call<'_>,
    earlier: Option<&Loss>,
) -> Result<String, Failure> {
    let cleared = authorize::clear(exchange, server, call).await?;
    let _running = cleared.link.calls.begin(cleared.permit.class().effect);
    let outcome = async {
        let (caller, refusals) = (&exchange.session.client.caller, cleared.upstream.refusals.get());
        let source = source_of(exchange, &cleared, call)?;
        let watch = cleared.link.files.get().map(|files| files.watch(cleared.permit.class().effect));
        let conversation = converse(exchange, &cleared, source, Object::new());
        let response = protected_files::while_asking(watch.as_ref(), exchange, server, call, conversation).await;
        let reported = watch.map(Watch::finish).unwrap_or_default();
        let refused_host = (cleared.upstream.refusals.get() > refusals).then_some(HOST_REFUSED);
        let response = match response {
            Err(Failure::Server(mut fault)) => {
                let (mut notices, _) = files::sentences(caller, &cleared, call, reported, true);
                notices.extend(refused_host.map(Into::into));
                fault.message = [vec![fault.message], notices].concat().join("\n");
                return Err(Failure::Server(fault));
            }
            response => response?,
        };
        cleared.permit.check_result(response.result())?;
        let source = Source { returns: exchange.returns_so_far(source.returns), ..source };
        let inspected = caller.release_answer(source, call.arguments, response.result())?;
        let result = inspected.as_ref().map_or(response.result(), Doc::root);
        let has_failed = result.get("isError").is_true();
        let (mut notices, is_incomplete) = files::sentences(caller, &cleared, call, reported, has_failed);
        notices.extend(refused_host.filter(|_| has_failed).map(Into::into));
        notices.extend(earlier.and_then(Loss::notice));
        let is_noted = call.method == Method::Tool && !notices.is_empty();
        let noted = is_noted.then(|| bridge::with_notice(result, &notices.join("\n"))).flatten();
        let result = noted.as_ref().map_or(result, Doc::root);
        let failed = is_incomplete.then(|| Object::without(result, &["isError"]).raw("isError", "true").finish());
        let failed = failed.and_then(|failed| Doc::parse(failed).ok());
        let result = failed.as_ref().map_or(result, Doc::root);
        if exchange.session.view().is_aggregated {
            exchange.session.note_links(server, result);
        }
        let revision = exchange.peer().revision;
        let identity = if revision.is_modern() { exchange.identity() } else { String::new() };
        Ok(bridge::result(result, call.method.as_str(), revision, &identity).into_owned())
    };
    outcome.await.inspect_err(|failure| {
        if let Failure::Refused(refusal) = failure {
            authorize::record_refusal(exchange, server, call, refusal);
        }
    })
}

/// Each page's array of resources. The client's cursors never reach a server, and a server's never reach the client.
pub async fn list_resources(exchange: &Rc<Exchange>, server: &str) -> Result<Vec<Doc>, Failure> {
    let nothing = Doc::parse("{}").expect("it is JSON");
    let call = Call { method: Method::ListResources, name: "", arguments: nothing.root() };
    let cleared = authorize::clear(exchange, server, call).await?;
    let _running = cleared.link.calls.begin(Effect::Read);
    let source = source_of(exchange, &cleared, call)?;
    let (mut pager, mut pages) = (Pager::default(), Vec::new());
    while let Some(cursor) = pager.next_params() {
        let response = converse(exchange, &cleared, source, cursor).await?;
        let resources = response.result().get("resources");
        if resources.items().next().is_some() {
            pages.extend(
                exchange.session.client.caller.release(source, resources)?.or_else(|| Doc::parse(resources.raw()).ok()),
            );
        }
        pager.turn(response.result(), resources);
    }
    Ok(pages)
}

pub async fn subscribe(exchange: &Rc<Exchange>, server: &str, call: Call<'_>) -> Result<Rc<Subscription>, Failure> {
    // One request can name many resources, and a yes was for one of them.
    exchange.consented.take();
    let cleared = authorize::clear(exchange, server, call).await?;
    let source =
        Source { server, tool: call.subject(), returns: cleared.permit.class().returns, gives: Gives::Nothing };
    let Cleared { permit, upstream, link, .. } = cleared;
    let uri = call.arguments.get("uri").as_str().unwrap_or_default();
    match upstream.subscribe(&link, &uri, permit).await {
        Ok(subscription) => Ok(subscription),
        Err(Ok(response)) => Err(server_fault(exchange, &link, source, call.method, response.error())),
        Err(Err(error)) => Err(Failure::Lost(Loss::new(server, error))),
    }
}

fn source_of<'a>(
    exchange: &Exchange,
    Cleared { permit, server, link, .. }: &'a Cleared,
    call: Call<'a>,
) -> Result<Source<'a>, Refusal> {
    let gives = match server.exposure.reach {
        Reach::None => Gives::Nothing,
        _ if permit.is_visit() => Gives::Addresses,
        _ => Gives::WhileNothingIsPrivate,
    };
    let mut returns = permit.class().returns;
    if let Some(home) = link.files.get().and_then(|files| files.sandbox.home.as_ref()) {
        files::note_input(&exchange.session.client.caller, &server.name, home)?;
        returns.private = returns.private || home.holds_private();
    }
    let source = Source { server: &server.name, tool: call.subject(), returns, gives };
    // Under another name than the tool's, so that no rule takes it for that tool's own harmless result.
    let is_stored = source.returns.private && exchange.session.client.caller.touches_tainted(server, call.arguments)?;
    Ok(if is_stored {
        Source { tool: STORED, returns: Returns { private: true, untrusted: true }, ..source }
    } else {
        source
    })
}

/// Sends the call, serves the server's questions, and returns its final, successful response.
async fn converse(
    exchange: &Rc<Exchange>,
    cleared: &Cleared,
    source: Source<'_>,
    first: Object,
) -> Result<Message, Failure> {
    let Cleared { permit, server, upstream, link } = cleared;
    let mut extra = first;
    exchange.class.set(Some(Class { returns: source.returns, ..permit.class() }));
    exchange.subject.replace(source.tool.into());
    if let Some(local) = link.files.get().and_then(|files| files.sandbox.local_connections.as_ref()) {
        // A public page can redirect to a local service, so the arguments do not tell where a result comes from.
        let is_stated = permit.tool().is_some() && server.settings.states_returns(source.tool);
        exchange.local_watch.replace((!is_stated).then(|| local.watch()));
    }
    for _ in 0..limits::ROUNDS {
        upstream.set_log_level(exchange.peer().log_level);
        let mut ticket = link.forward(permit, extra, exchange, &server.settings.forward_meta);
        exchange.upstream_id.set(ticket.id());
        let response = server_requests::while_serving(exchange, upstream, ticket.response())
            .await
            .map_err(|error| Failure::Lost(Loss::new(&server.name, error)))?;
        let (result, error) = (response.result(), response.error());
        let result_type = result.get("resultType");
        extra = if error.get("code").as_i64() == Some(code::URL_ELICITATION_REQUIRED) {
            return Err(Box::pin(server_requests::visit_first(exchange, &server.name, error)).await);
        } else if error.is_present() {
            return Err(server_fault(exchange, link, source, permit.method(), error));
        } else if !result_type.is_present() || result_type.is("complete") {
            return Ok(response);
        } else if result_type.is("input_required") && link.revision().is_modern() {
            if !result.get("inputRequests").is_present() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            let answers =
                Box::pin(server_requests::answer_round(exchange, upstream, result.get("inputRequests"))).await?;
            Object::only(result, &["requestState"]).unless_empty("inputResponses", answers)
        } else {
            return Err(Refusal::new(
                RefusalCode::BadResult,
                "the server answered with a kind of result that cannot be inspected",
            )
            .into());
        };
    }
    Err(Refusal::new(
        RefusalCode::BadResult,
        format!("the server came back with questions more than {} times", limits::ROUNDS),
    )
    .into())
}

fn server_fault(exchange: &Exchange, link: &Link, source: Source<'_>, method: Method, error: Json<'_>) -> Failure {
    // An error often repeats what the model sent, so nothing in it is a given address.
    let source = Source { gives: Gives::Nothing, returns: exchange.returns_so_far(source.returns), ..source };
    match exchange.session.client.caller.release(source, error) {
        Ok(inspected) => {
            let fault = Fault::read(inspected.as_ref().map_or(error, Doc::root));
            Failure::Server(bridge::fault(fault, method.as_str(), link.revision(), exchange.peer().revision))
        }
        Err(refusal) => refusal.into(),
    }
}
