//! A stub resolver's side of DNS: reads one question, and answers it with one address at most.

use std::net::Ipv4Addr;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE};

/// The longest query that is read, since names that point into each other take quadratic time. One question and its
/// options fit in it.
const QUERY_BYTES: usize = 1024;

/// The first question of a DNS query.
pub struct Query<'a> {
    id: u16,
    question: Question<'a>,
}

impl<'a> Query<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let packet = Packet::parse(Some(bytes).filter(|bytes| bytes.len() <= QUERY_BYTES)?).ok()?;
        Some(Self { id: packet.id(), question: packet.questions.into_iter().next()? })
    }

    /// The name, in lower case, if its address is what is wanted.
    pub fn name(&self) -> Option<String> {
        (self.question.qtype == QTYPE::TYPE(TYPE::A)).then(|| self.question.qname.to_string().to_ascii_lowercase())
    }

    /// Builds the reply. Without an address, the name does not exist. A question for another record type gets an empty
    /// answer, which leaves the IPv4 address as the only one to use.
    pub fn reply(self, address: Option<Ipv4Addr>) -> Option<Vec<u8>> {
        let mut reply = Packet::new_reply(self.id);
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        if let Some(address) = address {
            reply.answers.push(ResourceRecord::new(
                self.question.qname.clone(),
                CLASS::IN,
                60,
                RData::A(address.into()),
            ));
        } else if self.name().is_some() {
            *reply.rcode_mut() = RCODE::NameError;
        }
        reply.questions.push(self.question);
        reply.build_bytes_vec().ok()
    }
}
