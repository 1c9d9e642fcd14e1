//! A call that was allowed and got no answer: whether to send it again, and what to tell the model and the log.

use toolweir_policy::class::Effect;
use toolweir_policy::{Refusal, RefusalCode};

use crate::upstream::LinkError;

pub struct Loss {
    server: String,
    effect: Effect,
    error: LinkError,
}

impl Loss {
    pub fn new(server: &str, effect: Effect, error: LinkError) -> Self {
        Self { server: server.into(), effect, error }
    }

    pub fn may_be_retried(&self) -> bool {
        self.effect.may_be_repeated() && self.is_transient()
    }

    /// Whether a new session, connection or process may well answer.
    fn is_transient(&self) -> bool {
        matches!(self.error, LinkError::Expired | LinkError::Cut | LinkError::Restarted)
    }

    pub fn unrepeated(&self) -> Refusal {
        self.refusal("The call was not repeated, and may or may not have taken effect")
    }

    pub fn before_retry(&self) -> Refusal {
        self.refusal("The call is a read, and is tried once more")
    }

    /// For the result of the second attempt. A server that had ended the session never ran the first, so that needs none.
    pub fn notice(&self) -> Option<String> {
        let Self { server, error, .. } = self;
        (!matches!(error, LinkError::Expired)).then(|| {
            format!("Toolweir: the server `{server}` {error}, so this read was retried. It was sent twice, and this is the second result.")
        })
    }

    pub fn followed_by(&self, second: &Self) -> Refusal {
        self.refusal(&format!(
            "The read was retried once, so it was sent twice. The second time, the server {}",
            second.error
        ))
    }

    pub fn followed_by_refusal(&self, second: Refusal) -> Refusal {
        Refusal { text: self.refusal(&format!("The read was retried once, but {}", second.text)).text, ..second }
    }

    fn refusal(&self, sequel: &str) -> Refusal {
        let code = if self.is_transient() { RefusalCode::Disconnected } else { RefusalCode::ServerFailed };
        Refusal::new(code, format!("the server `{}` {}. {sequel}", self.server, self.error))
    }
}
