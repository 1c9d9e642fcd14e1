//! The path of a call: the engine authorizes it, the link forwards it, the engine inspects the result, and that is the reply.

mod access;
mod authorize;
mod loss;
mod protected_files;
mod roots;

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use toolweir_engine::{Authorized, Inspected, Request};
use toolweir_policy::access::{AccessKind, TryMoment};
use toolweir_policy::decide::provenance::{Provenance, counts_local_connections};
use toolweir_policy::{Call, Method, Refusal, RefusalCode};
use toolweir_store::audit::LoggedVerdict;
use toolweir_wire::{Doc, Fault, Json, Message, code};

use super::exchange::{Exchange, Forwarded};
use super::server_requests;
use crate::limits;
use crate::reply::{Reply, ServerError};
use crate::upstream::files::{self, Watch};
use crate::upstream::{Continuation, Pager, Subscription};
use access::Asker;
use authorize::Connection;
pub use authorize::authorize;
use loss::Loss;

const REPEATED: &str = "the user has granted the server what it lacked, so this read is sent again";
const ALLOWED_LATE: &str = "the server had to wait while the user allowed it a host, and may have given up meanwhile. Check what this call has done, and repeat it if need be";

/// Why a request has no result.
pub enum Failure {
    /// The request breaks the protocol, or the client lacks something that it needs.
    Protocol(Fault),
    Refused(Refusal),
    Server(ServerError),
    /// The call was allowed, and no answer came.
    Lost(Loss),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Protocol(fault)
    }
}

impl Failure {
    pub fn into_reply(self, exchange: &Exchange) -> Reply {
        match self {
            Self::Protocol(fault) => Reply::fault(fault),
            Self::Refused(refusal) => exchange.reply_with(|recipient| Reply::refusal(recipient, &refusal)),
            Self::Server(error) => Reply::server_error(error),
            Self::Lost(loss) => Self::Refused(loss.unrepeated()).into_reply(exchange),
        }
    }
}

/// Makes a call. A read that lost its session, its connection or its process is judged and sent once more, and both the
/// model and the log are told.
pub async fn call(exchange: &Rc<Exchange>, request: Request<'_>) -> Result<Reply, Failure> {
    match attempt(exchange, request, None).await {
        Err(Failure::Lost(loss)) => Box::pin(retry(exchange, request, loss)).await,
        outcome => outcome,
    }
}

async fn retry(exchange: &Rc<Exchange>, request: Request<'_>, first: Loss) -> Result<Reply, Failure> {
    let refusal = if first.may_be_retried() {
        exchange.caller().log_failure(request, LoggedVerdict::Retry, &first.before_retry());
        match attempt(exchange, request, Some(&first)).await {
            Err(Failure::Lost(second)) => first.followed_by(&second),
            Err(Failure::Refused(refusal)) => return Err(first.followed_by_refusal(refusal).into()),
            outcome => return outcome,
        }
    } else {
        first.unrepeated()
    };
    exchange.caller().log_failure(request, LoggedVerdict::Failed, &refusal);
    Err(refusal.into())
}

/// `earlier` is how the first attempt ended, if this is the second. A read is judged and sent again for as long as the user
/// grants its server more, which the call's few dialogs bound.
async fn attempt(exchange: &Rc<Exchange>, request: Request<'_>, earlier: Option<&Loss>) -> Result<Reply, Failure> {
    let mut repeats_left = AccessKind::COUNT;
    loop {
        if let Some(reply) = send(exchange, request, earlier, repeats_left > 0).await? {
            return Ok(reply);
        }
        repeats_left -= 1;
    }
}

/// `None` for a read whose server has since been granted what it lacked.
async fn send(
    exchange: &Rc<Exchange>,
    request: Request<'_>,
    earlier: Option<&Loss>,
    may_repeat: bool,
) -> Result<Option<Reply>, Failure> {
    exchange.is_permitted.set(false);
    exchange.forwarded.take();
    // A call can be cancelled while its line in the log goes to disk. The log must not then read as if it had run.
    let on_cancel = scopeguard::guard((), |()| {
        if exchange.is_permitted.get() && exchange.forwarded.borrow().is_none() {
            exchange.caller().log_unsent(request);
        }
    });
    let outcome = match authorize(exchange, request).await {
        Err(refusal) => Err(refusal.into()),
        Ok((authorized, connection)) => {
            let outcome = forward(exchange, request, &authorized, &connection, earlier, may_repeat).await;
            if let Err(Failure::Refused(refusal)) = &outcome {
                exchange.caller().log_failure(request, LoggedVerdict::Deny, refusal);
            }
            // What the user is told about this call is in the queue before the model hears of it.
            connection.router.flush().await;
            outcome
        }
    };
    scopeguard::ScopeGuard::into_inner(on_cancel);
    outcome
}

async fn forward(
    exchange: &Rc<Exchange>,
    request: Request<'_>,
    authorized: &Authorized,
    connection: &Connection,
    earlier: Option<&Loss>,
    may_repeat: bool,
) -> Result<Option<Reply>, Failure> {
    let (caller, call, upstream) = (exchange.caller(), request.call, &connection.router.upstream);
    let provenance = provenance_of(exchange, call, authorized, connection).await?;
    let (files, effect) = (connection.link.files.get(), authorized.permit().class().effect);
    let asker = Asker { exchange, upstream, server: authorized.server(), call: Some(call) };
    let (watch, access) = (files.map(|files| files.watch(effect)), asker.watch(effect));
    let response = {
        let conversation = pin!(converse(exchange, authorized, connection, provenance, Continuation::default()));
        let conversation = pin!(protected_files::while_asking(watch.as_ref(), exchange, request, conversation));
        asker.while_holding(&access, conversation).await
    };

    let (seen, tries) = (watch.map(Watch::finish).unwrap_or_default(), access.finish());
    let has_failed = response.as_ref().map_or(true, |response| response.result().get("isError").is_true());
    let returns_as_granted = tries.has_gained.then(|| asker.returns_as_granted()).flatten();
    let was_late = tries.has_gained && (tries.gave_up || has_failed);
    let (mut refusals, mut has_offers) = (Vec::new(), false);
    if was_late || asker.has_anything_to_settle(&tries) {
        let shortfall = Box::pin(asker.settle(tries, TryMoment::Call)).await;
        if (was_late || shortfall.is_mended()) && effect.may_be_repeated() && may_repeat {
            let code = if was_late { RefusalCode::Host } else { shortfall.code() };
            caller.log_failure(request, LoggedVerdict::Retry, &Refusal::new(code, REPEATED));
            return Ok(None);
        }
        refusals = Box::pin(shortfall.report(exchange, authorized.server(), has_failed)).await?;
        refusals.extend((was_late && refusals.is_empty()).then(|| Refusal::new(RefusalCode::Host, ALLOWED_LATE)));
        has_offers = shortfall.has_offers();
    }
    if let Some(paths) = seen.paths() {
        // The notices mask and quote them, so only the labels and the findings are needed.
        drop(Box::pin(caller.inspect(provenance.as_error(), paths.root())).await?);
    }
    let about_files =
        files.map(|files| files::sentences(caller, files, authorized, call, seen, has_failed && !has_offers));
    let (mut notices, is_incomplete) = about_files.unwrap_or_default();
    notices.extend(refusals.iter().map(|refusal| format!("Toolweir: {}.", refusal.text)));
    let response = match response {
        Err(Failure::Server(mut error)) => {
            notices.iter().for_each(|notice| error.add_notice(notice));
            return Err(Failure::Server(error));
        }
        // A resource or a prompt has no room for a notice, and must not pass for the whole answer.
        Ok(_) if call.method != Method::Tool && exchange.is_call() && !refusals.is_empty() => {
            return Err(refusals.swap_remove(0).into());
        }
        response => response?,
    };

    let _counted = connection.link.count_inspection(&response);
    let provenance = returns_as_granted.map_or(provenance, |returns| provenance.or_returning(returns));
    let local = exchange.local_connections();
    let provenance = provenance.private_if(local.is_private());
    let mut result = caller.inspect_result(authorized, provenance, call, response.result()).await?;
    local.mark_as_labelled();
    notices.extend(earlier.and_then(Loss::notice));
    notices.extend(connection.overtaking_notice.clone());
    if call.method == Method::Tool && !notices.is_empty() {
        result.add_notice(&notices.join("\n"));
    }
    if is_incomplete {
        result.mark_as_failed();
    }
    exchange.session.note_links(request.server, &result);
    Ok(Some(exchange.reply_with(|recipient| Reply::result(recipient, &result))))
}

/// Each page's array of resources. The client's cursors never reach a server, and a server's never reach the client.
pub async fn list_resources(exchange: &Rc<Exchange>, server: &str) -> Result<Vec<Inspected<'static>>, Failure> {
    let nothing = Doc::parse("{}").expect("it is JSON");
    let call = Call { method: Method::ListResources, name: "", arguments: nothing.root() };
    let (authorized, connection) = authorize(exchange, Request::new(server, call)).await?;
    let provenance = provenance_of(exchange, call, &authorized, &connection).await?;
    let (mut pager, mut pages) = (Pager::default(), Vec::new());
    while pager.has_more() {
        let response = converse(exchange, &authorized, &connection, provenance, Continuation::page(&pager)).await?;
        let resources = response.result().get("resources");
        if resources.items().next().is_some() {
            let local = exchange.local_connections();
            pages.push(
                exchange.caller().inspect(provenance.private_if(local.is_private()), resources).await?.into_owned(),
            );
            local.mark_as_labelled();
        }
        pager.advance(response.result(), resources);
    }
    Ok(pages)
}

pub async fn subscribe(exchange: &Rc<Exchange>, request: Request<'_>) -> Result<Rc<Subscription>, Failure> {
    // One request can name many resources, and a yes was for one of them.
    exchange.consented.take();
    let (authorized, connection) = authorize(exchange, request).await?;
    let (server, class) = (authorized.server().clone(), authorized.permit().class());
    let provenance = Provenance::of_message(&server, request.call.subject(), Some(class.returns));
    let uri = request.call.arguments.get("uri").as_str().unwrap_or_default();
    connection.leave_line();
    match connection.router.upstream.subscribe(&connection.link, &uri, authorized).await {
        Ok(subscription) => Ok(subscription),
        Err(Ok(response)) => {
            Err(inspect_error(exchange, &connection, provenance, request.call.method, response.error()).await)
        }
        Err(Err(error)) => Err(Failure::Lost(Loss::new(request.server, class.effect, error))),
    }
}

/// Where the call's result will come from. A server's private home may hold private data from any earlier context.
async fn provenance_of<'a>(
    exchange: &Exchange,
    call: Call<'a>,
    authorized: &'a Authorized,
    connection: &Connection,
) -> Result<Provenance<'a>, Refusal> {
    let home = connection.link.files.get().and_then(|files| files.sandbox.home.as_ref());
    if let Some(home) = home {
        files::note_input(exchange.caller(), &authorized.server().name, home).await?;
    }
    exchange.caller().provenance_of(authorized, call, home.is_some_and(|home| home.holds_private())).await
}

/// Sends the call, serves the server's questions, and returns its final, successful response.
async fn converse(
    exchange: &Rc<Exchange>,
    authorized: &Authorized,
    connection: &Connection,
    provenance: Provenance<'_>,
    mut continuation: Continuation,
) -> Result<Message, Failure> {
    let (Connection { router, link, .. }, permit, server) = (connection, authorized.permit(), authorized.server());
    let counts_local = counts_local_connections(server, permit, provenance.tool);
    exchange.forwarded.replace(Some(Forwarded {
        tool: provenance.tool.into(),
        returns: provenance.returns,
        local_watch: counts_local.then(|| router.upstream.local_connections.watch()),
    }));
    connection.leave_line();
    for _ in 0..limits::ROUNDS {
        router.upstream.set_log_level(exchange.peer().log_level);
        let mut ticket = link.forward(authorized, continuation, exchange.sender());
        exchange.upstream_id.set(Some(ticket.id()));
        let response = router.while_serving(exchange, ticket.response()).await;
        let response =
            response.map_err(|error| Failure::Lost(Loss::new(&server.name, permit.class().effect, error)))?;
        let (result, error) = (response.result(), response.error());
        let result_type = result.get("resultType");
        if error.get("code").as_i64() == Some(code::URL_ELICITATION_REQUIRED) {
            return Err(Box::pin(server_requests::require_visit(exchange, &server.name, error)).await);
        } else if error.is_present() {
            return Err(Box::pin(inspect_error(exchange, connection, provenance, permit.method(), error)).await);
        } else if !result_type.is_present() || result_type.is("complete") {
            return Ok(response);
        } else if !result_type.is("input_required") || !link.revision().is_modern() {
            return Err(bad_result("the server answered with a kind of result that cannot be inspected"));
        }
        if !result.get("inputRequests").is_present() {
            // The server only wants to be asked again.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let answers = Box::pin(server_requests::answer_round(exchange, &router.upstream, result.get("inputRequests")));
        continuation = Continuation::round(result, answers.await?);
    }
    Err(bad_result(&format!("the server came back with questions more than {} times", limits::ROUNDS)))
}

async fn inspect_error(
    exchange: &Exchange,
    connection: &Connection,
    provenance: Provenance<'_>,
    method: Method,
    error: Json<'_>,
) -> Failure {
    let local = exchange.local_connections();
    let provenance = provenance.as_error().private_if(local.is_private());
    match exchange.caller().inspect(provenance, error).await {
        Ok(error) => {
            local.mark_as_labelled();
            Failure::Server(ServerError::new(&error, method, connection.link.revision(), exchange.peer().revision))
        }
        Err(refusal) => refusal.into(),
    }
}

pub fn bad_result(problem: &str) -> Failure {
    Refusal::new(RefusalCode::BadResult, problem).into()
}
