//! What a client has said of itself: its revision of the protocol, its capabilities and its log level.

use toolweir_wire::{Capabilities, Fault, Json, Message, Revision, meta};

/// From the handshake, or from one request of a 2026-07-28 client.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub revision: Revision,
    pub capabilities: Capabilities,
    pub log_level: Option<LogLevel>,
}

impl Peer {
    /// What a request says of its sender, if it is a 2026-07-28 request.
    pub fn read(request: &Message) -> Result<Option<Self>, Fault> {
        let fields = request.params().get("_meta");
        let Some(version) = fields.get(meta::VERSION).as_str() else { return Ok(None) };
        let revision = Revision::parse(&version).ok_or_else(|| Revision::unsupported(&version))?;
        if !fields.get(meta::CAPABILITIES).is_object() {
            return Err(Fault::invalid_params(format!("`_meta` lacks `{}`", meta::CAPABILITIES)));
        }
        let capabilities = Capabilities::read(fields.get(meta::CAPABILITIES));
        Ok(Some(Self { revision, capabilities, log_level: LogLevel::read(fields.get(meta::LOG_LEVEL)) }))
    }

    pub fn wants_log(&self, level: LogLevel) -> bool {
        self.log_level.map_or(!self.revision.is_modern(), |least| level >= least)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogLevel(usize);

impl LogLevel {
    const NAMES: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    pub const LOWEST: Self = Self(0);

    pub fn read(json: Json<'_>) -> Option<Self> {
        Self::NAMES.iter().position(|name| json.is(name)).map(Self)
    }

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self.0]
    }
}
