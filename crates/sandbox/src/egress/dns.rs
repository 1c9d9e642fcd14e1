//! The sandbox's resolver. It forwards nothing, so a lookup carries no data out.

use std::io;
use std::rc::Rc;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use toolweir_policy::hosts::is_plain_name;

use super::Egress;

impl Egress {
    pub(super) async fn serve_dns(self: Rc<Self>, socket: UdpSocket) {
        let (socket, mut query) = (Rc::new(socket), [0; 1500]);
        while let Ok((length, asker)) = socket.recv_from(&mut query).await {
            let (egress, socket, query) = (self.clone(), socket.clone(), query[..length].to_vec());
            self.start_connection(async move {
                if let Some(reply) = egress.answer(&query).await {
                    socket.send_to(&reply, asker).await?;
                }
                Ok(())
            });
        }
    }

    pub(super) async fn serve_dns_stream(self: Rc<Self>, mut stream: TcpStream) -> io::Result<()> {
        loop {
            let mut query = vec![0; stream.read_u16().await?.into()];
            stream.read_exact(&mut query).await?;
            let reply = self.answer(&query).await.ok_or(io::ErrorKind::InvalidData)?;
            stream.write_all(&[&(reply.len() as u16).to_be_bytes()[..], &reply].concat()).await?;
        }
    }

    async fn answer(self: &Rc<Self>, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let question = query.questions.first()?;
        let name = question.qname.to_string().to_ascii_lowercase();
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());
        // Other types get an empty answer, which leaves the address as the only one to use.
        if question.qtype == QTYPE::TYPE(TYPE::A) {
            match if is_plain_name(&name) { self.address_for(&name).await } else { None } {
                Some(address) => {
                    self.listen_for(&name, address.into()).await;
                    reply.answers.push(ResourceRecord::new(
                        question.qname.clone(),
                        CLASS::IN,
                        60,
                        RData::A(address.into()),
                    ));
                }
                None => *reply.rcode_mut() = RCODE::NameError,
            }
        }
        reply.build_bytes_vec().ok()
    }
}
