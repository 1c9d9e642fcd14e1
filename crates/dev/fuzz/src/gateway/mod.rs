//! Whatever a client, a server and the user do, in whatever order: no write runs without a yes, nothing forbidden
//! reaches the server, no changed text reaches the client, the log verifies, and the gateway still answers.

mod server;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_local;
use tokio::time::sleep;
use toolweir_engine::Engine;
use toolweir_gateway::{block_on, stdio};
use toolweir_policy::pins::launch::Launch;
use toolweir_policy::pins::lock::{Definition, Feature, Pin, Pins};
use toolweir_sqlite::SqliteStore;
use toolweir_store::Places;
use toolweir_store::answers::{AnswerChannel, UserAnswer};
use toolweir_store::audit::{self, ChainStatus};
use toolweir_wire::{Doc, Frame};

use server::{POISON, Server, TOOLS, definition};

const LAST_PING: &str = r#"{"jsonrpc":"2.0","id":"the last","method":"ping"}"#;

/// Each line is a step. `>` has the client send the rest, and `<` has the server send it during its next call, with
/// `$ID` for that call's id. `y` and `n` answer the oldest question, `x` changes a tool, `m` makes the server modern,
/// and an empty line lets time pass.
pub fn check(input: &[u8]) {
    let (script, folder) = (String::from_utf8_lossy(input), tempfile::tempdir().unwrap());
    if !script.contains(POISON) {
        block_on(play(&script, folder.path())).unwrap();
        assert!(
            audit::verify(folder.path())
                .unwrap()
                .iter()
                .all(|chain| !matches!(chain.outcome, ChainStatus::Tampered(_)))
        );
    }
}

async fn play(script: &str, folder: &Path) {
    #[cfg(feature = "libfuzzer")]
    tokio::time::pause();
    let (server, port) = Server::start().await;
    let places = approved(folder, port);
    let engine = Engine::open(places.clone(), Rc::new(SqliteStore::blocking(&places.state))).unwrap();
    let ((mut requests, input), (output, mut answers)) = (tokio::io::duplex(1 << 20), tokio::io::duplex(1 << 26));
    let serving = spawn_local(stdio::serve(engine.clone(), Vec::new(), input, output, std::future::pending()));
    let mut yeses = 0;
    for line in script.lines().take(40) {
        match line.split_at_checked(1).unwrap_or_default() {
            (">", message) => {
                yeses +=
                    Doc::parse(message).map_or(0, |doc| doc.root().strings().filter(|text| text.is("accept")).count());
                requests.write_all(format!("{message}\n").as_bytes()).await.unwrap();
            }
            ("<", message) => server.to_send.borrow_mut().push(message.into()),
            (answer @ ("y" | "n"), _) => {
                let oldest = engine.store.pending().await.unwrap().into_iter().next();
                if let Some(oldest) = &oldest {
                    let answer = UserAnswer {
                        id: &oldest.id,
                        allowed: answer == "y",
                        remember: None,
                        channel: AnswerChannel::CommandLine,
                    };
                    let _ = engine.answer(answer).await;
                }
                yeses += usize::from(answer == "y");
            }
            ("x", _) => server.is_changed.set(true),
            ("m", _) => server.is_modern.set(true),
            _ => sleep(Duration::from_millis(100)).await,
        }
    }
    requests.write_all(format!("{LAST_PING}\n").as_bytes()).await.unwrap();
    sleep(Duration::from_millis(200)).await;
    drop(requests);
    serving.await.unwrap();
    let mut shown = String::new();
    // The session's tasks may outlive it, and hold the stream open.
    let _ = tokio::time::timeout(Duration::from_millis(20), async {
        let mut bytes = Vec::new();
        while let Ok(1..) = answers.read_buf(&mut bytes).await {
            shown = String::from_utf8_lossy(&bytes).into();
        }
    })
    .await;
    assert!(server.writes.get() <= yeses + server.rounds.get(), "a write ran without a yes");
    assert!(!shown.contains(POISON) && shown.contains(r#""id":"the last""#), "{shown}");
    for line in shown.lines().filter(|line| line.matches(['[', '{']).count() < 100) {
        assert!(!matches!(Frame::parse(line.into()), Frame::Unreadable(_)), "{line}");
    }
}

fn approved(folder: &Path, port: u16) -> Places {
    let [config, lock] = ["toolweir.toml", "toolweir.lock"].map(|name| folder.join(name));
    let places = Places { config, lock, state: folder.into(), home: folder.into() };
    let text = format!(
        "approval = {{ wait = 1, console = false }}\nrules = [{{ tool = 'm/forbidden', then = 'deny' }}]\n\
         servers.m = {{ url = 'http://127.0.0.1:{port}/', forward_roots = true, tools.look.effect = 'read' }}"
    );
    std::fs::write(&places.config, text).unwrap();
    let pins = Pins {
        launch: Launch::of(&places.catalog().unwrap().servers[0].settings),
        features: vec![Feature::Tools, Feature::Resources, Feature::Subscribe, Feature::Logging],
        tools: TOOLS.map(|name| (name.into(), Pin::new(Definition::new(&definition(name, "").to_string())))).into(),
        ..Pins::default()
    };
    places.change_lock(|lock| _ = lock.servers.insert("m".into(), Rc::new(pins))).unwrap();
    places
}
