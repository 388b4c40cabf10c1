//! A watch response, read one event at a time.

use std::time::Instant;

use bytes::{Buf, Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;

use crate::transport::finish;
use crate::wait::PATIENCE;

/// An open watch. Dropping it hangs up.
pub struct Watch {
    what: String,
    content_type: String,
    body: Incoming,
    buffer: BytesMut,
    /// The start of the buffer, which holds no newline.
    searched: usize,
    broken: bool,
    /// When the present run of bookmarks began. They would keep a hopeless wait alive for ever.
    quiet_since: Option<Instant>,
}

impl Watch {
    pub(crate) fn new(what: String, response: http::Response<Incoming>) -> Self {
        let content_type = response
            .headers()
            .get("content-type")
            .map(|value| value.as_bytes());
        Self {
            what: format!("an event from {what}"),
            content_type: String::from_utf8_lossy(content_type.unwrap_or_default()).into_owned(),
            body: response.into_body(),
            buffer: BytesMut::new(),
            searched: 0,
            broken: false,
            quiet_since: None,
        }
    }

    /// The response's `Content-Type`.
    pub fn content_type(&self) -> &str {
        &self.content_type
    }

    /// Whether the stream was cut rather than ended.
    pub fn was_cut(&self) -> bool {
        self.broken
    }

    /// The next event's bytes (a line of JSON, or protobuf without its length), or `None` at the end.
    #[track_caller]
    pub fn frame(&mut self) -> Option<Bytes> {
        loop {
            if let Some(frame) = self.buffered_frame() {
                self.check_progress(&frame);
                return Some(frame);
            }
            match finish(&self.what, self.body.frame())? {
                Ok(frame) => self.buffer.extend(frame.into_data().ok()),
                Err(_) => {
                    self.broken = true;
                    return None;
                }
            }
        }
    }

    #[track_caller]
    fn check_progress(&mut self, frame: &[u8]) {
        if frame.windows(8).take(16).any(|bytes| bytes == b"BOOKMARK") {
            let quiet = self.quiet_since.get_or_insert_with(Instant::now).elapsed();
            assert!(quiet < PATIENCE, "timed out waiting for {}", self.what);
        } else {
            self.quiet_since = None;
        }
    }

    fn buffered_frame(&mut self) -> Option<Bytes> {
        if !self.content_type.contains("protobuf") {
            let from = std::mem::replace(&mut self.searched, self.buffer.len());
            let end = self.buffer[from..].iter().position(|byte| *byte == b'\n')?;
            self.searched = 0;
            return Some(self.buffer.split_to(from + end + 1).freeze());
        }
        let length = u32::from_be_bytes(*self.buffer.first_chunk()?) as usize;
        (self.buffer.len() >= 4 + length).then(|| {
            self.buffer.advance(4);
            self.buffer.split_to(length).freeze()
        })
    }

    /// The next JSON event that is not a bookmark, which must come.
    #[track_caller]
    pub fn change(&mut self) -> Value {
        match self.find(|event| event["type"] != "BOOKMARK") {
            Some(event) => event,
            None => panic!("the stream ended before {}", self.what),
        }
    }
}

/// JSON events, until the stream ends.
impl Iterator for Watch {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let frame = self.frame()?;
        Some(serde_json::from_slice(&frame).expect("a JSON event"))
    }
}
