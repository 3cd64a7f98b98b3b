//! Servers, on every address of both families.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::thread;

use crate::{HEADER, Outcome, SIGNATURE, wait_for_ever};

fn anywhere(port: u16) -> [SocketAddr; 2] {
    [IpAddr::from([0; 16]), IpAddr::from([0; 4])].map(|ip| SocketAddr::new(ip, port))
}

/// Answers requests over TCP and UDP on each port.
pub fn serve(name: &str, ports: &[&str]) -> Outcome {
    for port in ports {
        let addresses = anywhere(port.parse()?);
        let (listener, socket) = (TcpListener::bind(&addresses[..])?, UdpSocket::bind(&addresses[..])?);
        let signature: &str = format!("{:SIGNATURE$}", format!("{name}:{port}")).leak();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                thread::spawn(move || answer_stream(stream, signature));
            }
        });
        thread::spawn(move || answer_datagrams(&socket, signature));
    }
    println!("ready");
    wait_for_ever()
}

fn reply(header: &[u8], signature: &str) -> Vec<u8> {
    let mut reply = signature.as_bytes().to_vec();
    reply.resize(u16::from_be_bytes([header[2], header[3]]).into(), 0);
    reply
}

fn answer_stream(mut stream: TcpStream, signature: &str) -> io::Result<()> {
    loop {
        let mut header = [0; HEADER];
        stream.read_exact(&mut header)?;
        let length = usize::from(u16::from_be_bytes([header[0], header[1]]));
        stream.read_exact(&mut vec![0; length.saturating_sub(HEADER)])?;
        stream.write_all(&reply(&header, signature))?;
    }
}

fn answer_datagrams(socket: &UdpSocket, signature: &str) -> io::Result<()> {
    let mut request = [0; 2048];
    loop {
        let (_, peer) = socket.recv_from(&mut request)?;
        socket.send_to(&reply(&request, signature), peer)?;
    }
}

/// Accepts connections and keeps them open.
pub fn sink(at: &str) -> Outcome {
    let listener = at.parse().map_or_else(|_| TcpListener::bind(at), |port| TcpListener::bind(&anywhere(port)[..]))?;
    println!("ready");
    listener.incoming().collect::<io::Result<Vec<_>>>()?;
    Ok(())
}
