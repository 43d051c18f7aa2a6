//! rustls over TCP. Both ends spin, as `sctp-btl bench --wait spin` does.

use crate::credentials::{Credentials, SERVER_NAME};
use crate::{LOOPBACK, Receiver, Sender};
use anyhow::{Result, ensure};
use rustls::{ClientConnection, ServerConnection, StreamOwned};
use std::io::{self, BufRead, BufReader, ErrorKind, IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream};

/// The bytes for one system call. Left alone, rustls writes 64 KiB and reads about one record.
const BATCH: usize = 256 << 10;
/// Where in its buffer a message starts. rustls copies it to 5 bytes into a buffer of its own, and
/// AMD's `rep movsb` is several times slower if the two then lie almost alike in their pages.
const SKEW: usize = 2048;

struct Client {
    stream: StreamOwned<ClientConnection, Socket>,
    buffer: Vec<u8>,
}

struct Server {
    stream: StreamOwned<ServerConnection, Socket>,
    size: usize,
}

pub fn pair(credentials: Credentials, size: usize) -> Result<(impl Sender, impl Receiver)> {
    let listener = TcpListener::bind(LOOPBACK)?;
    let dialled = Socket::new(TcpStream::connect(listener.local_addr()?)?)?;
    let accepted = Socket::new(listener.accept()?.0)?;
    let mut client = ClientConnection::new(credentials.client, SERVER_NAME.try_into()?)?;
    client.set_buffer_limit(Some(BATCH));
    let server = ServerConnection::new(credentials.server)?;
    Ok((
        Client { stream: StreamOwned::new(client, dialled), buffer: vec![1; SKEW + size] },
        Server { stream: StreamOwned::new(server, accepted), size },
    ))
}

impl Sender for Client {
    fn send(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.stream.write_all(&self.buffer[SKEW..]))?;
        self.stream.flush()?;
        Ok(self.stream.read_exact(&mut [0])?)
    }
}

impl Receiver for Server {
    fn receive(&mut self, count: usize) -> Result<()> {
        let mut missing = count * self.size;
        while missing > 0 {
            // Taken where rustls decrypted it, which spares a copy.
            let len = self.stream.fill_buf()?.len();
            ensure!(len > 0, "the stream ended");
            self.stream.consume(len);
            missing -= len;
        }
        self.stream.write_all(&[0])?;
        Ok(self.stream.flush()?)
    }
}

struct Socket(BufReader<TcpStream>);

impl Socket {
    fn new(stream: TcpStream) -> Result<Socket> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Socket(BufReader::with_capacity(BATCH, stream)))
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        spin(|| self.0.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        spin(|| self.0.get_mut().write_vectored(slices))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn spin(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            result => return result,
        }
    }
}
