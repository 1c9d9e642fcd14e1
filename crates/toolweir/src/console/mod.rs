//! `toolweir console`: the local page for consent and review.

mod api;
mod background;
mod log;
mod queue;
mod review;
mod review_cards;
mod servers;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use hyper::body::Incoming;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode};
use serde_json::json;
use tokio::net::TcpListener;
use toolweir_admin::Admin;
use toolweir_admin::text::as_sentence;
use toolweir_gateway::{block_on, signals};
use toolweir_net::read_body;
use toolweir_net::server::{HttpServer, Response, has_bearer_token, text_response, whole_response};
use toolweir_store::queue::EntryKind;
use toolweir_store::tokens::BearerToken;
use toolweir_store::{Places, claim_port, create_private_folder, locks};

use crate::terminal::out;
use crate::{Status, desktop, state};
use api::Api;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; form-action \
         'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Each file's path, type and text.
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/page.css", "text/css", include_str!("page/page.css")),
    ("/card.js", "text/javascript", include_str!("page/card.js")),
    ("/log.js", "text/javascript", include_str!("page/log.js")),
    ("/page.js", "text/javascript", include_str!("page/page.js")),
    ("/parts.js", "text/javascript", include_str!("page/parts.js")),
    ("/queue.js", "text/javascript", include_str!("page/queue.js")),
    ("/review.js", "text/javascript", include_str!("page/review.js")),
    ("/servers.js", "text/javascript", include_str!("page/servers.js")),
];

/// A page that has asked for nothing for this long counts as closed.
const PAGE_SILENCE: Duration = Duration::from_secs(5);
/// A console that a gateway started ends once no page has been open for this long.
const IDLE_END: Duration = Duration::from_secs(30 * 60);

#[derive(Args)]
pub struct Options {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Print the page's address, and open no browser
    #[arg(long)]
    no_open: bool,
    #[arg(long, hide = true)]
    on_demand: bool,
}

struct Console {
    api: Api,
    /// The page's bearer token. It is in no file, no address and no command line.
    token: String,
    /// The code in the page's address, which the page exchanges for the token. It works once.
    invitation: RefCell<Option<String>>,
    /// When an open page last asked for anything.
    seen: Cell<Option<Instant>>,
}

pub fn run(places: &Places, options: &Options) -> Result<Status> {
    let admin = Admin { places: places.clone(), store: state::store_for_server(&places.state) };
    create_private_folder(&places.state)?;
    let watcher = locks::claim_role(&places.state.join("console.lock"))?;
    if watcher.is_none() && options.on_demand {
        return Ok(Status::Fine);
    }
    let console = Rc::new(Console {
        api: Api { admin, reviews: Default::default() },
        token: BearerToken::fresh_secret(),
        invitation: RefCell::default(),
        seen: Cell::new(None),
    });
    block_on(async {
        let listener = TcpListener::bind(("127.0.0.1", options.port))
            .await
            .context("cannot listen on that port. Choose another with --port")?;
        let port = listener.local_addr()?.port();
        let (_claim, signalled) = (claim_port(&places.state, port)?, signals::to_stop()?);
        let (address, shown) = (console.invite(port), console.waiting().await);
        out!(
            "Toolweir's page is at {address}\nThe address works once. Keep this running while you use the page; \
             Ctrl-C ends it."
        );
        if !options.no_open {
            desktop::open(&address);
        }
        let shared = console.clone();
        let handler = async move |request| {
            let mut response = shared.respond(request).await;
            response
                .headers_mut()
                .extend(HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
            response
        };
        let stop = async {
            tokio::select! {
                () = signalled => {}
                () = console.watch(port, shown, options.on_demand), if !options.no_open => {}
            }
        };
        HttpServer { listener, tls: None, hosts: Vec::new() }.serve(handler, stop).await;
        Ok(Status::Fine)
    })?
}

impl Console {
    /// Makes a new address for the page. Any earlier one that was not used stops working.
    fn invite(&self, port: u16) -> String {
        format!("http://127.0.0.1:{port}/#{}", self.invitation.borrow_mut().insert(BearerToken::fresh_secret()))
    }

    /// The id of each question about a call. It is there a second time, with `true`, while its call waits, so that a
    /// repeated call is announced too.
    async fn waiting(&self) -> HashSet<(String, bool)> {
        let pending = self.api.admin.questions().await.unwrap_or_default().into_iter();
        pending
            .filter(|pending| {
                pending.is_awaited || [EntryKind::Call, EntryKind::Root, EntryKind::File].contains(&pending.entry.kind)
            })
            .flat_map(|pending| [(pending.id.clone(), false), (pending.id, pending.is_awaited)])
            .collect()
    }

    /// Announces each new question, and opens the page if none is open.
    async fn watch(&self, port: u16, mut announced: HashSet<(String, bool)>, ends_when_idle: bool) {
        let mut opened = Instant::now();
        while !ends_when_idle || self.seen.get().unwrap_or(opened).max(opened).elapsed() < IDLE_END {
            tokio::time::sleep(Duration::from_millis(300)).await;
            let before = std::mem::replace(&mut announced, self.waiting().await);
            if announced.is_subset(&before) {
                continue;
            }
            if self.seen.get().is_some_and(|seen| seen.elapsed() < PAGE_SILENCE) || opened.elapsed() < 4 * PAGE_SILENCE
            {
                desktop::notify();
            } else {
                opened = Instant::now();
                desktop::open(&self.invite(port));
            }
        }
    }

    async fn respond(&self, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let file = FILES.iter().find(|(path, ..)| head.method == Method::GET && *path == head.uri.path());
        if let Some(&(_, kind, text)) = file {
            return whole_response(StatusCode::OK, kind, text);
        }
        match (&head.method, head.uri.path()) {
            (&Method::POST, "/api/enter")
                if self.invitation.borrow_mut().take_if(|code| has_bearer_token(&head.headers, code)).is_some() =>
            {
                whole_response(StatusCode::OK, "application/json", json!(self.token).to_string())
            }
            (&Method::POST, path) if has_bearer_token(&head.headers, &self.token) => {
                self.seen.set(Some(Instant::now()));
                match self.api.handle(path, &read_body(body, 4 << 20).await.unwrap_or_default()).await {
                    Ok(answer) => whole_response(StatusCode::OK, "application/json", answer.to_string()),
                    Err(error) => text_response(StatusCode::CONFLICT, &as_sentence(format_args!("{error:#}"))),
                }
            }
            _ => text_response(
                StatusCode::UNAUTHORIZED,
                "This address has been used. Run `toolweir console` for a new one.",
            ),
        }
    }
}
