//! A server's questions to the client: elicitation, sampling and roots, from either era to either.

use std::rc::Rc;

use toolweir_inspect::hidden::{smuggled, visible, visible_lines};
use toolweir_policy::{Call, Method, Refusal, RefusalCode};
use toolweir_store::random_hex;
use toolweir_wire::{Capabilities, Capability, Doc, Fault, Json, Object, Revision, array, code, quote};

use crate::limits;
use crate::session::calls::Failure;
use crate::session::calls::authorize;
use crate::session::exchange::{Answer, Ask, Exchange, unanswered};
use crate::upstream::{ServerQuestion, Upstream};
use toolweir_engine::Gives;
use toolweir_engine::Source;

/// Runs `work`, and meanwhile carries the server's questions and notifications on this exchange.
pub async fn while_serving<T>(exchange: &Rc<Exchange>, upstream: &Rc<Upstream>, work: impl Future<Output = T>) -> T {
    let _attending = upstream.attend(exchange);
    let mut work = std::pin::pin!(work);
    loop {
        tokio::select! {
            biased;
            outcome = &mut work => return outcome,
            question = exchange.next_question() => Box::pin(answer(exchange, upstream, question)).await,
        }
    }
}

/// Answers a legacy server's request.
pub async fn answer(exchange: &Rc<Exchange>, upstream: &Rc<Upstream>, question: ServerQuestion) {
    let (method, params) = (question.message.method(), question.message.params());
    let outcome = match admit(exchange, upstream, "question", &method, params).await {
        Ok(Admitted::Answered(answer)) => Ok(answer),
        Ok(Admitted::Ask(ask)) => {
            reply_to(
                exchange,
                upstream,
                ask.method,
                &put(exchange, &[ask]).await.pop().unwrap_or_else(|| Err(unanswered())),
            )
            .await
        }
        Err(fault) => Err(fault),
    };
    question.answer(outcome.as_deref());
}

/// Answers a modern server's `inputRequests`, and returns its `inputResponses`.
pub async fn answer_round(
    exchange: &Rc<Exchange>,
    upstream: &Rc<Upstream>,
    requests: Json<'_>,
) -> Result<Object, Failure> {
    if requests.members().count() > limits::OPEN_QUESTIONS {
        return Err(Refusal::new(
            RefusalCode::BadResult,
            format!("the server asked more than {} questions at once", limits::OPEN_QUESTIONS),
        )
        .into());
    }
    let (mut responses, mut asks, mut keys) = (Object::new(), Vec::new(), Vec::new());
    for (position, (key, request)) in requests.members().enumerate() {
        let key = key.escaped().unwrap_or_default();
        // A key is the server's text too.
        let is_plain = key.len() <= 64
            && !key.starts_with("toolweir")
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte));
        let public = if is_plain { key.into() } else { format!("toolweir_{position}") };
        let method = request.get("method").as_str().unwrap_or_default();
        match admit(exchange, upstream, &public, &method, request.get("params"))
            .await
            .map_err(|fault| as_failure(exchange, fault))?
        {
            Admitted::Answered(answer) => responses = responses.raw(key, answer),
            Admitted::Ask(ask) => {
                asks.push(ask);
                keys.push(key);
            }
        }
    }
    if !asks.is_empty() {
        for ((key, ask), answer) in keys.into_iter().zip(&asks).zip(put(exchange, &asks).await) {
            match reply_to(exchange, upstream, ask.method, &answer).await {
                Ok(answer) => responses = responses.raw(key, answer),
                // The server will ask again for what a modern client left out.
                Err(_) if answer.is_err() && exchange.peer().revision.is_modern() => {}
                Err(fault) => return Err(as_failure(exchange, fault)),
            }
        }
    }
    Ok(responses)
}

/// A legacy server's -32042: the user must visit some pages before the call can work.
pub async fn visit_first(exchange: &Rc<Exchange>, server: &str, error: Json<'_>) -> Failure {
    let mut asks = Vec::new();
    for (position, params) in error.get("data").get("elicitations").items().take(limits::OPEN_QUESTIONS).enumerate() {
        match gate(exchange, server, &format!("toolweir_{position}"), Method::Elicit, params).await {
            Ok(ask) => asks.push(ask),
            Err(refusal) => return refusal.into(),
        }
    }
    if !exchange.peer().revision.is_modern() {
        let data = Object::new().raw("elicitations", array(asks.iter().map(|ask| &ask.params)));
        return Failure::Server(
            Fault::new(code::URL_ELICITATION_REQUIRED, "The server needs the user to visit a page first")
                .with_data(data.finish()),
        );
    }
    if !asks.is_empty() && exchange.can_ask(Capability::Url) {
        exchange.ask(&asks).await;
    }
    Refusal::new(
        RefusalCode::NeedsVisit,
        "the server needs the user to finish a step in their browser first. Repeat the call once they have",
    )
    .into()
}

enum Admitted {
    Answered(String),
    Ask(Ask),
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
        return Ok(if exchange.can_ask(capability) && upstream.may_see_roots() {
            Admitted::Ask(Ask { key: key.into(), method: "roots/list", params: "{}".into() })
        } else {
            Admitted::Answered(r#"{"roots":[]}"#.into())
        });
    }
    if !exchange.can_ask(capability) {
        let required =
            Object::new().raw("requiredCapabilities", Capabilities::NONE.with(capability).declare(Revision::MODERN));
        return Err(Fault::new(code::MISSING_CAPABILITY, "The server asked something that this client cannot answer")
            .with_data(required.finish()));
    }
    let method = if matches!(capability, Capability::Form | Capability::Url) { Method::Elicit } else { Method::Sample };
    let gated = gate(exchange, &upstream.server.name, key, method, params).await;
    gated.map(Admitted::Ask).map_err(|refusal| refused(&refusal))
}

/// Takes a question through the guard, and labels it so that it cannot pass for one of Toolweir's.
async fn gate(
    exchange: &Rc<Exchange>,
    server: &str,
    key: &str,
    method: Method,
    params: Json<'_>,
) -> Result<Ask, Refusal> {
    // Only known fields pass. `includeContext` is not among them: it invites other servers' data.
    let fields: &[&str] = match method {
        Method::Elicit => &["mode", "message", "requestedSchema", "elicitationId"],
        _ => &[
            "systemPrompt",
            "messages",
            "maxTokens",
            "temperature",
            "stopSequences",
            "modelPreferences",
            "tools",
            "toolChoice",
        ],
    };
    let malformed = || Refusal::new(RefusalCode::BadQuestion, "the server's question is malformed");
    let known = Doc::parse(Object::only(params, fields).finish()).map_err(|_| malformed())?;
    let (caller, view) = (&exchange.session.client.caller, exchange.session.view());
    let class = exchange.class_so_far().or(view.server(server).map(|server| server.widest())).ok_or_else(malformed)?;
    let source = Source { server, tool: method.as_str(), returns: class.returns, gives: Gives::Nothing };
    let known = caller.release(source, known.root())?.unwrap_or(known);
    let known = toolweir_wire::embeds::removed(known.root()).unwrap_or(known);
    // The address is for the user's browser, not the model, and a sign-in fails if any part of it changes.
    let url = Some(params.get("url")).filter(|url| method == Method::Elicit && url.escaped().is_some());
    if url.and_then(Json::as_str).is_some_and(|url| !smuggled(&url).is_empty()) {
        return Err(malformed());
    }
    let known = Object::without(known.root(), &[]).raw("url", url.map_or("", Json::raw));
    let known = Doc::parse(known.finish()).map_err(|_| malformed())?;
    let params = known.root();
    let is_url = params.get("mode").is("url");
    if is_url
        && !params.get("url").as_str().is_some_and(|url| url.starts_with("https://") || url.starts_with("http://"))
    {
        return Err(malformed());
    }
    let permit = authorize::clear(exchange, server, Call { method, name: "", arguments: params }).await?.permit;
    let params = match params.get("message").as_str() {
        _ if method == Method::Sample => permit.params(),
        None => return Err(malformed()),
        Some(message) => {
            let labelled = format!(
                "[The server \"{}\" asks this; Toolweir does not]\n{}",
                visible(server),
                visible_lines(&message)
            );
            let needs_id = is_url && !exchange.peer().revision.is_modern();
            let id = Some(params.get("elicitationId"))
                .filter(|id| id.is_present())
                .map_or_else(|| quote(&random_hex(8)), |id| id.raw().into());
            Object::without(params, &["message", "elicitationId"])
                .string("message", &labelled)
                .raw("elicitationId", if needs_id { &id } else { "" })
        }
    };
    Ok(Ask { key: key.into(), method: method.as_str(), params: params.finish() })
}

pub async fn put(exchange: &Rc<Exchange>, asks: &[Ask]) -> Vec<Answer> {
    if exchange.peer().revision.is_modern() || asks.iter().any(|ask| ask.method != "roots/list") {
        return exchange.ask(asks).await;
    }
    // No person answers for roots, so silence will last.
    tokio::time::timeout(limits::ROOTS, exchange.ask(asks))
        .await
        .unwrap_or_else(|_| asks.iter().map(|_| Err(unanswered())).collect())
}

/// The part of the client's answer that the server gets.
async fn reply_to(
    exchange: &Rc<Exchange>,
    upstream: &Upstream,
    method: &str,
    answer: &Answer,
) -> Result<String, Fault> {
    match (method, answer) {
        ("roots/list", _) => {
            let roots = answer.iter().flat_map(|answer| answer.root().get("roots").items());
            let granted = roots.filter(|root| root.get("uri").as_str().is_some_and(|uri| upstream.may_see_root(&uri)));
            Ok(Object::new()
                .raw("roots", array(granted.map(|root| Object::only(root, &["uri", "name"]).finish())))
                .finish())
        }
        (_, Ok(answer)) => {
            let known = Object::only(answer.root(), &["action", "content", "role", "model", "stopReason"]).finish();
            let known = Doc::parse(known).map_err(|_| unanswered())?;
            if !known.root().get("content").is_present()
                && ["decline", "cancel", "accept"].iter().any(|action| known.root().get("action").is(action))
            {
                return Ok(Object::only(known.root(), &["action"]).finish());
            }
            let cleared = authorize::clear(
                exchange,
                &upstream.server.name,
                Call { method: Method::Answer, name: "", arguments: known.root() },
            )
            .await;
            cleared.map(|cleared| cleared.permit.params().finish()).map_err(|refusal| refused(&refusal))
        }
        (_, Err(fault)) => Err(Fault::new(fault.code, "The client did not answer")),
    }
}

/// This goes to the server, which is not told what else the context holds.
fn refused(refusal: &Refusal) -> Fault {
    Fault::new(
        code::SAMPLING_REFUSED,
        if refusal.code == RefusalCode::Unanswered { &refusal.text } else { "the user did not allow it" },
    )
}

fn as_failure(exchange: &Exchange, fault: Fault) -> Failure {
    if fault.code == code::MISSING_CAPABILITY && exchange.peer().revision.is_modern() {
        return Failure::Server(fault);
    }
    Refusal::new(
        RefusalCode::QuestionFailed,
        format!("the server's question could not be answered ({})", fault.message),
    )
    .into()
}
