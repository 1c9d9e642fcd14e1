//! The sandbox's DNS resolver.
//!
//! A name that the policy refuses is never looked up, so a query for it carries no data out. A name that a grant names
//! gets a stand-in address, by which its connections are recognised later. Only a name under the grant `*` is really
//! looked up here, and a sandbox with that grant can send to any public host anyway.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use toolweir_net::dns::Query;
use toolweir_policy::decide::network::{LookupRequest, LookupVerdict};
use toolweir_policy::hosts::is_plain_name;

use crate::egress::Egress;

/// The most names that one sandbox can be given stand-in addresses for.
const NAMES: usize = 4096;

/// Stand-in addresses start here, and exist only inside the sandbox. The block has no public hosts, but does not look
/// private to servers that guard their own requests, as `mcp-server-fetch` does.
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(11, 254, 0, 1);

impl Egress {
    pub(crate) async fn serve_dns(self: Rc<Self>, socket: UdpSocket) {
        let (socket, mut query) = (Rc::new(socket), [0; 1500]);
        while let Ok((length, asker)) = socket.recv_from(&mut query).await {
            let (egress, socket, query) = (self.clone(), socket.clone(), query[..length].to_vec());
            self.spawn_connection(async move {
                if let Some(reply) = egress.answer_query(&query).await {
                    socket.send_to(&reply, asker).await?;
                }
                Ok(())
            });
        }
    }

    pub(crate) async fn serve_dns_stream(self: Rc<Self>, mut stream: TcpStream) -> io::Result<()> {
        loop {
            let mut query = vec![0; stream.read_u16().await?.into()];
            stream.read_exact(&mut query).await?;
            let reply = self.answer_query(&query).await.ok_or(io::ErrorKind::InvalidData)?;
            stream.write_all(&[&(reply.len() as u16).to_be_bytes()[..], &reply].concat()).await?;
        }
    }

    async fn answer_query(self: &Rc<Self>, query: &[u8]) -> Option<Vec<u8>> {
        let (query, mut address) = (Query::parse(query)?, None);
        if let Some(name) = query.name().filter(|name| is_plain_name(name))
            && let Some(found) = self.look_up(&name).await
        {
            self.listen_for_name(&name, found.into()).await;
            address = Some(found);
        }
        query.reply(address)
    }

    /// The address that the sandbox gets for a name, if the policy admits the name.
    async fn look_up(&self, name: &str) -> Option<Ipv4Addr> {
        match self.policy.admit_lookup(LookupRequest { grants: &self.grants(), name }).await {
            LookupVerdict::Loopback => Some(Ipv4Addr::LOCALHOST),
            // The real address, so that a name which does not exist, or is a private one, shows as such.
            LookupVerdict::AnyPublic if !self.dialer.is_proxied(name, 443) => {
                toolweir_net::resolve(name, 0).await.ok()?.into_iter().find_map(|address| as_v4(address.ip()))
            }
            LookupVerdict::AnyPublic | LookupVerdict::Named => self.stand_in_for(name),
            // Programs look up bare words, such as the machine's own name, without meaning to connect.
            LookupVerdict::Refused if !name.contains('.') => None,
            // A resolver gives up within seconds, so it is the connection that waits for the user.
            LookupVerdict::Refused if self.policy.hold(name).is_some() => self.stand_in_for(name),
            LookupVerdict::Refused => {
                self.report_refused_host(name, 443);
                None
            }
        }
    }

    /// `None` once the sandbox has used up its stand-in addresses.
    fn stand_in_for(&self, name: &str) -> Option<Ipv4Addr> {
        let mut names = self.names.borrow_mut();
        if let Some((address, _)) = names.iter().find(|(_, known)| *known == name) {
            return as_v4(*address);
        }
        if names.len() >= NAMES {
            return None;
        }
        let address = Ipv4Addr::from(u32::from(FIRST_STAND_IN) + names.len() as u32);
        names.insert(address.into(), name.into());
        Some(address)
    }
}

fn as_v4(address: IpAddr) -> Option<Ipv4Addr> {
    if let IpAddr::V4(address) = address { Some(address) } else { None }
}
