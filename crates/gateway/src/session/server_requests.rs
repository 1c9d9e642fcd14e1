//! A server's questions to the client: elicitation, sampling and roots, from either era to either.

use std::rc::Rc;

use toolweir_engine::Request;
use toolweir_inspect::hidden::{visible, visible_lines};
use toolweir_policy::decide::disclosure::{self, malformed_question};
use toolweir_policy::decide::provenance::Provenance;
use toolweir_policy::{Call, Method, Refusal, RefusalCode};
use toolweir_store::random_hex;
use toolweir_wire::{Capabilities, Capability, Doc, Fault, Json, Object, Revision, array, code, embeds, quote};

use super::calls::{Failure, authorize, bad_result};
use super::exchange::Exchange;
use crate::limits;
use crate::reply::ClientRequest;
use crate::upstream::{ClientAnswer, ServerRequest, Upstream, no_answer};

/// Answers a legacy server's request.
pub async fn answer(exchange: &Rc<Exchange>, upstream: &Upstream, request: ServerRequest) {
    let (method, params) = (request.message.method(), request.message.params());
    let outcome = match admit(exchange, upstream, "question", &method, params).await {
        Ok(Admitted::Answered(answer)) => Ok(answer),
        Ok(Admitted::Ask(question)) => {
            let is_for_roots = question.is_for_roots();
            check_answer(exchange, upstream, is_for_roots, &exchange.ask_one(question).await).await
        }
        Err(fault) => Err(fault),
    };
    request.answer(outcome);
}

/// Answers a modern server's `inputRequests`. Each answer comes with the key of its request.
pub async fn answer_round<'a>(
    exchange: &Rc<Exchange>,
    upstream: &Upstream,
    requests: Json<'a>,
) -> Result<Vec<(&'a str, ClientAnswer)>, Failure> {
    if requests.members().count() > limits::OPEN_QUESTIONS {
        return Err(bad_result(&format!("the server asked more than {} questions at once", limits::OPEN_QUESTIONS)));
    }
    let (mut answers, mut questions, mut keys) = (Vec::new(), Vec::new(), Vec::new());
    for (position, (key, request)) in requests.members().enumerate() {
        let (key, method) = (key.escaped().unwrap_or_default(), request.get("method").as_str().unwrap_or_default());
        match admit(exchange, upstream, &public_key(key, position), &method, request.get("params")).await {
            Ok(Admitted::Answered(answer)) => answers.push((key, answer)),
            Ok(Admitted::Ask(question)) => {
                questions.push(question);
                keys.push(key);
            }
            Err(fault) => return Err(as_failure(exchange, fault)),
        }
    }
    if questions.is_empty() {
        return Ok(answers);
    }
    for ((key, question), answer) in keys.into_iter().zip(&questions).zip(exchange.ask(&questions).await) {
        match check_answer(exchange, upstream, question.is_for_roots(), &answer).await {
            Ok(answer) => answers.push((key, answer)),
            // The server will ask again for what a modern client left out.
            Err(_) if answer.is_err() && exchange.peer().revision.is_modern() => {}
            Err(fault) => return Err(as_failure(exchange, fault)),
        }
    }
    Ok(answers)
}

/// The key that the client sees. A key is the server's text too, so only a plain one passes.
fn public_key(key: &str, position: usize) -> String {
    let is_plain = key.len() <= 64
        && !key.starts_with("toolweir")
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte));
    if is_plain { key.into() } else { format!("toolweir_{position}") }
}

/// Passes on a legacy server's error -32042: the user must visit some pages before the call can work.
pub async fn require_visit(exchange: &Rc<Exchange>, server: &str, error: Json<'_>) -> Failure {
    let mut visits = Vec::new();
    for (position, params) in error.get("data").get("elicitations").items().take(limits::OPEN_QUESTIONS).enumerate() {
        match check_question(exchange, server, &format!("toolweir_{position}"), Method::Elicit, params).await {
            Ok(visit) => visits.push(visit),
            Err(refusal) => return refusal.into(),
        }
    }
    if !exchange.peer().revision.is_modern() {
        let data = Object::new().raw("elicitations", array(visits.iter().map(|visit| &visit.params)));
        let fault = Fault::new(code::URL_ELICITATION_REQUIRED, "The server needs the user to visit a page first");
        return fault.with_data(data.finish()).into();
    }
    if !visits.is_empty() && exchange.can_ask(Capability::Url) {
        exchange.ask(&visits).await;
    }
    let text = "the server needs the user to finish a step in their browser first. Repeat the call once they have";
    Refusal::new(RefusalCode::NeedsVisit, text).into()
}

/// What becomes of a server's question that is not refused.
enum Admitted {
    Answered(ClientAnswer),
    Ask(ClientRequest),
}

async fn admit(
    exchange: &Rc<Exchange>,
    upstream: &Upstream,
    key: &str,
    method: &str,
    params: Json<'_>,
) -> Result<Admitted, Fault> {
    let capability = Capability::needed_for(method, params).ok_or_else(Fault::method_not_found)?;
    if capability == Capability::Roots {
        return Ok(match exchange.can_ask(capability) && disclosure::may_see_roots(&upstream.server.settings) {
            true => Admitted::Ask(ClientRequest::roots(key)),
            false => Admitted::Answered(ClientAnswer::Roots(Vec::new())),
        });
    }
    if !exchange.can_ask(capability) {
        let required =
            Object::new().raw("requiredCapabilities", Capabilities::NONE.with(capability).declare(Revision::MODERN));
        return Err(Fault::new(code::MISSING_CAPABILITY, "The server asked something that this client cannot answer")
            .with_data(required.finish()));
    }
    let method = if matches!(capability, Capability::Form | Capability::Url) { Method::Elicit } else { Method::Sample };
    let checked = check_question(exchange, &upstream.server.name, key, method, params).await;
    checked.map(Admitted::Ask).map_err(|refusal| fault_for_server(&refusal))
}

/// Has the engine inspect and authorize a question, and heads it so that it cannot pass for one of Toolweir's.
async fn check_question(
    exchange: &Rc<Exchange>,
    server: &str,
    key: &str,
    method: Method,
    params: Json<'_>,
) -> Result<ClientRequest, Refusal> {
    let parse = |object: Object| Doc::parse(object.finish()).map_err(|_| malformed_question());
    let (view, known) = (exchange.session.view(), parse(Object::only(params, disclosure::question_fields(method)))?);
    let settings = view.server(server).ok_or_else(malformed_question)?;
    let provenance = Provenance::of_message(settings, method.as_str(), exchange.returns_so_far());
    let inspected = exchange.caller().inspect(provenance, known.root()).await?;
    let without_embeds = embeds::remove_from(inspected.json());
    let shown = Object::without(without_embeds.as_ref().map_or(inspected.json(), Doc::root), &[]);
    let shown = parse(shown.raw("url", disclosure::question_address(method, params)?))?;
    let params = shown.root();

    let (authorized, _) =
        authorize(exchange, Request::new(server, Call { method, name: "", arguments: params })).await?;
    let params = match params.get("message").as_str() {
        _ if method == Method::Sample => authorized.permit().params(),
        None => return Err(malformed_question()),
        Some(message) => {
            let heading = format!("[The server \"{}\" asks this; Toolweir does not]", visible(server));
            let needs_id = params.get("mode").is("url") && !exchange.peer().revision.is_modern();
            let id = Some(params.get("elicitationId")).filter(|id| id.is_present());
            let id = id.map_or_else(|| quote(&random_hex(8)), |id| id.raw().into());
            Object::without(params, &["message", "elicitationId"])
                .string("message", &format!("{heading}\n{}", visible_lines(&message)))
                .raw("elicitationId", if needs_id { &id } else { "" })
        }
    };
    Ok(ClientRequest { key: key.into(), method: method.as_str(), params: params.finish() })
}

/// The part of the client's answer that the server may have.
async fn check_answer(
    exchange: &Rc<Exchange>,
    upstream: &Upstream,
    is_for_roots: bool,
    answer: &Result<Doc, Fault>,
) -> Result<ClientAnswer, Fault> {
    if is_for_roots {
        let roots = answer.iter().flat_map(|answer| answer.root().get("roots").items());
        let granted = roots.filter(|root| root.get("uri").as_str().is_some_and(|uri| upstream.may_see_root(&uri)));
        return Ok(ClientAnswer::Roots(granted.map(|root| Object::only(root, &["uri", "name"]).finish()).collect()));
    }
    let answer = answer.as_ref().map_err(|fault| Fault { code: fault.code, ..no_answer() })?.root();
    if let Some(action) = disclosure::bare_action(answer) {
        return Ok(ClientAnswer::Action(action));
    }
    let known = Object::only(answer, &["action", "content", "role", "model", "stopReason"]).finish();
    let known = Doc::parse(known).map_err(|_| no_answer())?;
    let call = Call { method: Method::Answer, name: "", arguments: known.root() };
    match authorize(exchange, Request::new(&upstream.server.name, call)).await {
        Ok((authorized, _)) => Ok(ClientAnswer::Authorized(Box::new(authorized))),
        Err(refusal) => Err(fault_for_server(&refusal)),
    }
}

/// A refusal as the server gets it. The server is not told what else the context holds.
fn fault_for_server(refusal: &Refusal) -> Fault {
    let text = if refusal.code == RefusalCode::Unanswered { &refusal.text } else { "the user did not allow it" };
    Fault::new(code::SAMPLING_REFUSED, text)
}

fn as_failure(exchange: &Exchange, fault: Fault) -> Failure {
    if fault.code == code::MISSING_CAPABILITY && exchange.peer().revision.is_modern() {
        return fault.into();
    }
    let text = format!("the server's question could not be answered ({})", fault.message);
    Refusal::new(RefusalCode::QuestionFailed, text).into()
}
