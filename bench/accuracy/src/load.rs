//! Requests and replies of one byte, with nothing else to do, so that any cost of watching them shows.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Outcome;

/// A request that the server answers and then hangs up on. That leaves the client's port free at once.
const LAST: [u8; 1] = [1];
const MORE: [u8; 1] = [0];

/// Serves one client at a time.
pub fn echo(port: u16) -> Outcome {
    let listener = TcpListener::bind(("0.0.0.0", port))?;
    println!("ready");
    for mut stream in listener.incoming().flatten() {
        let mut request = MORE;
        while request == MORE && stream.read_exact(&mut request).and_then(|()| stream.write_all(&request)).is_ok() {}
    }
    Ok(())
}

/// Asks for as long as `duration`, flat out if `per_second` is 0, and prints the count and the seconds taken.
pub fn ask(reconnect: bool, per_second: u32, duration: Duration, to: SocketAddr) -> Outcome {
    let exchange = |mut stream: &TcpStream, request: [u8; 1]| -> io::Result<()> {
        stream.write_all(&request)?;
        stream.read_exact(&mut [0])
    };
    let kept = if reconnect { None } else { Some(TcpStream::connect(to)?) };
    let (start, mut made) = (Instant::now(), 0);
    while start.elapsed() < duration {
        if let Some(due) = (Duration::from_secs(1) * made).checked_div(per_second) {
            sleep(due.saturating_sub(start.elapsed()));
        }
        match &kept {
            Some(stream) => exchange(stream, MORE)?,
            None => {
                let mut stream = TcpStream::connect(to)?;
                exchange(&stream, LAST)?;
                stream.read_to_end(&mut Vec::new())?;
            }
        }
        made += 1;
    }
    println!("{made} {}", start.elapsed().as_secs_f64());
    Ok(())
}
