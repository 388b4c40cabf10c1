//! Keeps a request counted until its last byte is sent. That can be long after its body has ended.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use bytes::Bytes;
use corral_upstream::{Body, BoxError, holding};
use http_body::{Frame, SizeHint};

use super::quota::Share;

impl Share {
    /// `body`, each chunk of which keeps this too.
    pub(crate) fn accompany(self: Arc<Self>, body: Body) -> Body {
        let share = Arc::downgrade(&self);
        holding(Accompanied { body, share }, self)
    }
}

/// Unlike `map_frame` it passes the length on, from which `Content-Length` is made.
struct Accompanied {
    body: Body,
    share: Weak<Share>,
}

impl http_body::Body for Accompanied {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Pin::new(&mut self.body).poll_frame(cx).map_ok(|frame| {
            let _share = self.share.upgrade();
            frame.map_data(|bytes| Bytes::from_owner(Unsent { bytes, _share }))
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

struct Unsent {
    bytes: Bytes,
    _share: Option<Arc<Share>>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
