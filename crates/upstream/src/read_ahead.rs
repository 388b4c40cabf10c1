//! Reads a socket in large pieces for rustls, which asks for 4 KiB at a time.
//!
//! The buffer exists only while bytes keep coming, so a quiet connection costs no memory.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

const BUFFER_BYTES: usize = 60 << 10;

pub(crate) struct ReadAhead<T> {
    socket: T,
    buffer: Vec<u8>,
    taken: usize,
}

impl<T> ReadAhead<T> {
    pub(crate) fn new(socket: T) -> Self {
        Self {
            socket,
            buffer: Vec::new(),
            taken: 0,
        }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for ReadAhead<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self {
            socket,
            buffer,
            taken,
        } = self.get_mut();
        if buffer.capacity() == 0 {
            // Most answers fit in what rustls asks for. Only one that fills it gets a buffer.
            let outcome = Pin::new(socket).poll_read(cx, out);
            if out.remaining() == 0 {
                buffer.reserve_exact(BUFFER_BYTES);
            }
            return outcome;
        }
        if *taken == buffer.len() {
            buffer.clear();
            *taken = 0;
            let Poll::Ready(outcome) = pin!(socket.read_buf(buffer)).poll(cx) else {
                *buffer = Vec::new();
                return Poll::Pending;
            };
            outcome?;
        }
        let length = out.remaining().min(buffer.len() - *taken);
        out.put_slice(&buffer[*taken..][..length]);
        *taken += length;
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for ReadAhead<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn bytes_come_whole_and_in_order_and_a_quiet_socket_keeps_no_buffer() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut server, socket) = tokio::io::duplex(4 * BUFFER_BYTES);
        let (mut socket, mut piece) = (ReadAhead::new(socket), [0; 4096]);
        for _ in 0..50 {
            let mut sent = vec![0; random.usize(1..3 * BUFFER_BYTES)];
            random.fill(&mut sent);
            server.write_all(&sent).await.unwrap();
            let mut received = Vec::new();
            while received.len() < sent.len() {
                let room = &mut piece[..random.usize(1..=4096)];
                let length = socket.read(room).await.unwrap();
                received.extend_from_slice(&room[..length]);
            }
            assert_eq!(received, sent);
            let next = pin!(socket.read(&mut piece)).poll(&mut Context::from_waker(Waker::noop()));
            assert!(next.is_pending());
            assert_eq!(socket.buffer.capacity(), 0);
        }
        server.write_all(&[7; 5000]).await.unwrap();
        drop(server);
        let mut last = Vec::new();
        socket.read_to_end(&mut last).await.unwrap();
        assert_eq!(last, [7; 5000]);
    }
}
