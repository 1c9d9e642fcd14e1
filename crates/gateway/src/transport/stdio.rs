//! The gateway on standard input and output.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::limits;
use crate::pipe::{Outbox, read_lines, widen};
use crate::session::Session;
use crate::session::client::Client;
use crate::transport::client_process;
use crate::transport::signals;
use crate::upstream::{Launcher, Owner};
use toolweir_engine::{Caller, Engine};

/// Serves the named servers, or all if none is named, until the client goes or a signal comes.
pub async fn run(engine: Rc<Engine>, names: Vec<String>) -> io::Result<()> {
    serve(engine, names, input()?, output()?, signals::to_stop()?).await;
    Ok(())
}

/// The same on any pair of streams.
pub async fn serve(
    engine: Rc<Engine>,
    names: Vec<String>,
    input: impl AsyncRead + Unpin + 'static,
    output: impl AsyncWrite + Unpin + 'static,
    stop: impl Future<Output = ()>,
) {
    let client =
        Client::new(Owner::new(Caller::new(engine.clone(), client_process::identity()), Launcher::new(&engine.places)));
    let (outbox, outflow) = Outbox::to_client(&client.backlog);
    let session = Session::new(client.clone(), names, outbox.clone());
    let mut writer = spawn_local(outflow.write_lines(output));
    let mut reader = spawn_local({
        let (session, outbox) = (session.clone(), outbox.clone());
        async move { read_lines(input, || outbox.is_full(), |frame| session.receive(frame, &outbox)).await }
    });
    let mut stop = std::pin::pin!(stop);
    let has_input_ended = loop {
        tokio::select! {
            _ = &mut reader => break true,
            _ = &mut writer => break false,
            () = &mut stop => break false,
            () = sleep(limits::RELOAD_CHECK) => {
                let _ = engine.reload();
                client.follow_catalog();
            }
        }
    };
    reader.abort();
    session.close();
    let drained = async {
        while has_input_ended && !writer.is_finished() && !(session.is_idle() && outbox.is_empty()) {
            sleep(Duration::from_millis(2)).await;
        }
    };
    let _ = timeout(limits::DRAIN, drained).await;
    client.owner.is_closing.set(true);
    // The client may not wait for a server that is slow to save.
    engine.audit.close();
    client.stop_servers().await;
    engine.audit.close();
}

fn input() -> io::Result<Box<dyn AsyncRead + Unpin>> {
    Ok(match pollable(io::stdin())? {
        Some(descriptor) => Box::new(pipe::Receiver::from_owned_fd_unchecked(descriptor)?),
        None => Box::new(tokio::io::stdin()),
    })
}

fn output() -> io::Result<Box<dyn AsyncWrite + Unpin>> {
    widen(io::stdout());
    Ok(match pollable(io::stdout())? {
        Some(descriptor) => Box::new(pipe::Sender::from_owned_fd_unchecked(descriptor)?),
        None => Box::new(tokio::io::stdout()),
    })
}

/// Pipes, and the sockets that Node gives its children, are polled directly. Tokio's own stdio costs a thread switch each way.
fn pollable(stream: impl AsFd) -> io::Result<Option<OwnedFd>> {
    let file = std::fs::File::from(stream.as_fd().try_clone_to_owned()?);
    let kind = file.metadata()?.file_type();
    if !kind.is_fifo() && !kind.is_socket() {
        return Ok(None);
    }
    rustix::io::ioctl_fionbio(&file, true)?;
    Ok(Some(file.into()))
}
