//! The sandbox's resolver. It forwards nothing, so a lookup carries no data out.

use std::io;
use std::rc::Rc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use toolweir_net::dns::Query;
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
        let (query, mut address) = (Query::parse(query)?, None);
        if let Some(name) = query.name().filter(|name| is_plain_name(name))
            && let Some(found) = self.address_for(&name).await
        {
            self.listen_for(&name, found.into()).await;
            address = Some(found);
        }
        query.reply(address)
    }
}
