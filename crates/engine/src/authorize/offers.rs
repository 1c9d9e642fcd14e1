//! How the engine learns of the server that a call is for, without knowing how it is reached.

use std::path::PathBuf;
use std::rc::Rc;

use toolweir_policy::Refusal;
use toolweir_policy::class::Effect;
use toolweir_policy::pins::offer::Offer;
use toolweir_policy::servers::catalog::Server;

use crate::caller::Request;

/// A transport's servers, and what each offers now.
#[expect(async_fn_in_trait, reason = "the engine runs on one thread, so its futures need not be `Send`")]
pub trait Offers {
    /// What the transport needs in order to send a permitted call.
    type Connection;

    /// Keeps later calls to the same server behind this one, until it is dropped.
    type PlaceInLine;

    /// Has the results of later calls say that they overtook a write, until it is dropped.
    type WaitingWrite;

    /// Waits for the calls that came earlier. A write must wait for the disk, and a read must not overtake it meanwhile.
    async fn get_in_line(&self, request: Request<'_>) -> Self::PlaceInLine;

    /// Notes that a write has left the line to wait for the user.
    fn note_waiting_write(&self, server: &Rc<Server>, tool: &str) -> Self::WaitingWrite;

    fn current(&self, request: Request<'_>) -> Result<Current<Self::Connection>, Refusal>;

    /// The client's folders that `$roots` stands for in the server's grants, if they are known.
    fn roots(&self, server: &Rc<Server>) -> Option<Vec<PathBuf>>;

    /// Starts the server, or lists its definitions again, so that `current` has an offer.
    async fn start(&self, server: &Rc<Server>) -> Result<(), Refusal>;

    /// Has the server listed again before its next call.
    fn mark_stale(&self, connection: &Self::Connection);

    /// Keeps the connection open for a call that has just been permitted, and its place in line, until it is sent.
    fn reserve(&self, connection: &mut Self::Connection, effect: Effect, place: Self::PlaceInLine);
}

/// A server as the config and the lock describe it now.
pub struct Current<Connection> {
    pub server: Rc<Server>,
    /// What it offers, and on which connection. `None` until it runs and has been listed.
    pub running: Option<(Rc<Offer>, Connection)>,
}

/// A server that always offers what is pinned, and that Toolweir does not call: a client's built-in web tools.
pub struct Pinned(pub Rc<Server>);

impl Offers for Pinned {
    type Connection = ();
    type PlaceInLine = ();
    type WaitingWrite = ();

    async fn get_in_line(&self, _: Request<'_>) {}

    fn note_waiting_write(&self, _: &Rc<Server>, _: &str) {}

    fn current(&self, _: Request<'_>) -> Result<Current<()>, Refusal> {
        Ok(Current { server: self.0.clone(), running: Some((Rc::new(Offer::as_pinned(&self.0.pins)), ())) })
    }

    fn roots(&self, _: &Rc<Server>) -> Option<Vec<PathBuf>> {
        None
    }

    async fn start(&self, _: &Rc<Server>) -> Result<(), Refusal> {
        Ok(())
    }

    fn mark_stale(&self, (): &()) {}

    fn reserve(&self, (): &mut (), _: Effect, (): ()) {}
}
