//! A client's request body. If the answer comes before all of it is read, the rest is read and
//! thrown away: an HTTP/1.1 client that is still writing would else see a broken pipe, not the answer.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use corral_upstream::{Body, BoxError};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;

/// More than the API server takes in one request.
const MOST_DISCARDED: usize = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) fn body(incoming: Incoming) -> Body {
    Upload((!incoming.is_end_stream()).then_some(incoming)).boxed()
}

/// `None` once it has ended.
struct Upload(Option<Incoming>);

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(incoming) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let frame = ready!(Pin::new(incoming).poll_frame(cx));
        if !matches!(frame, Some(Ok(_))) {
            self.0 = None;
        }
        Poll::Ready(frame.map(|frame| frame.map_err(BoxError::from)))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.0
            .as_ref()
            .map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(rest) = self.0.take().filter(|rest| !rest.is_end_stream())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(discard(Limited::new(rest, MOST_DISCARDED).boxed()));
        }
    }
}

async fn discard(mut rest: Body) {
    let reading = async { while let Some(Ok(_)) = rest.frame().await {} };
    _ = tokio::time::timeout(PATIENCE, reading).await;
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use hyper::server::conn::http1;
    use hyper::service::service_fn;
    use hyper_util::rt::TokioIo;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_client_that_writes_all_before_it_reads_gets_an_early_answer() {
        let (mut client, server) = tokio::io::duplex(16 << 10);
        let handler = service_fn(|request: http::Request<Incoming>| {
            drop(request.map(body));
            std::future::ready(Ok::<_, Infallible>(http::Response::new(String::new())))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(server), handler));
        let head = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 200000\r\n\r\n";
        client
            .write_all(&[&head[..], &vec![0; 200_000]].concat())
            .await
            .unwrap();
        let mut answer = [0; 12];
        client.read_exact(&mut answer).await.unwrap();
        assert_eq!(&answer, b"HTTP/1.1 200");
    }
}
