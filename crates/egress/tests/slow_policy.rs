//! A policy may take its time. Meanwhile nothing reaches the host in question, and other connections go on.

use std::future::ready;
use std::rc::Rc;

use base64::Engine;
use futures_util::future::LocalBoxFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use toolweir_egress::{Egress, EgressEvent, EgressPolicy, ProxyAddress};
use toolweir_policy::decide::network::{
    ConnectionPermit, ConnectionRequest, LookupRequest, LookupVerdict, judge_connection, judge_lookup,
};
use toolweir_store::Places;

/// Has the test answer for each connection, though the grants cover them all.
struct Asking(mpsc::UnboundedSender<oneshot::Sender<bool>>);

impl EgressPolicy for Asking {
    fn admit_lookup<'a>(&'a self, request: LookupRequest<'a>) -> LocalBoxFuture<'a, LookupVerdict> {
        Box::pin(ready(judge_lookup(request)))
    }

    fn admit_connection<'a>(&'a self, request: ConnectionRequest<'a>) -> LocalBoxFuture<'a, Option<ConnectionPermit>> {
        let (answer, answered) = oneshot::channel();
        self.0.send(answer).unwrap();
        Box::pin(async move { if answered.await.unwrap() { judge_connection(request) } else { None } })
    }

    fn handle_event(&self, _: EgressEvent) {}
}

/// Asks the proxy for a tunnel to `host`, and sends `greeting` into it at once.
async fn open_tunnel(proxy: &ProxyAddress, host: &TcpListener, greeting: &str) -> TcpStream {
    let url = url::Url::parse(&proxy.url).unwrap();
    let login = format!("{}:{}", url.username(), url.password().unwrap());
    let (login, host) = (base64::engine::general_purpose::STANDARD.encode(login), host.local_addr().unwrap());
    let request = format!("CONNECT {host} HTTP/1.1\r\nProxy-Authorization: Basic {login}\r\n\r\n{greeting}");
    let mut stream = TcpStream::connect(("127.0.0.1", proxy.port)).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn next_greeting(host: &TcpListener) -> char {
    host.accept().await.unwrap().0.read_u8().await.unwrap().into()
}

#[test]
fn a_connection_waits_for_its_own_answer_alone() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default()).unwrap();
    runtime.block_on(async {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let places = Places { config: path("config"), lock: path("lock"), state: path("state"), home: path("home") };
        let host = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let grant = host.local_addr().unwrap().to_string().parse().unwrap();
        let (asking, mut questions) = mpsc::unbounded_channel();
        let egress = Egress::new(Rc::new(Asking(asking)), vec![grant], Vec::new(), &places).unwrap();
        let proxy = egress.open_proxy().unwrap();

        let mut tunnels = Vec::new();
        for greeting in ["a", "b", "c"] {
            tunnels.push((open_tunnel(&proxy, &host, greeting).await, questions.recv().await.unwrap()));
        }
        let [(_a, answer_a), (mut b, answer_b), (_c, answer_c)] = tunnels.try_into().unwrap();
        answer_c.send(true).unwrap();
        assert_eq!(next_greeting(&host).await, 'c');

        answer_b.send(false).unwrap();
        let mut status = [0; 12];
        b.read_exact(&mut status).await.unwrap();
        assert_eq!(&status, b"HTTP/1.1 403");

        answer_a.send(true).unwrap();
        assert_eq!(next_greeting(&host).await, 'a');
    });
}
