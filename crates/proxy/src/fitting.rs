//! Carries out a [`Fitting`] on a request. A body that cannot be read goes on unchanged, for the server to judge.

use std::time::Duration;

use bytes::Bytes;
use corral_api::{Encoding, Request, Status, path_in_namespace};
use corral_scope::{Fitting, Syntax};
use corral_upstream::{Body, full};
use corral_wire::Edit;
use futures_util::{StreamExt, stream};
use http::header;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio::sync::Semaphore;

/// The server takes no larger body.
const MOST_BYTES: usize = 3 << 20;
/// A body of a known length up to this one never waits for room, so a Lease is renewed on time.
const SMALL_BYTES: usize = 16 << 10;
/// The bytes of all the larger bodies that are still arriving.
static ARRIVING: Semaphore = Semaphore::const_new(4 * MOST_BYTES);
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(30);

/// `http` with the changes of `fitting`, and how the server will read it then.
pub(crate) async fn apply(
    fitting: Fitting<'_>,
    http: http::Request<Body>,
) -> Result<(Request, http::Request<Body>), Status> {
    let (mut head, mut body) = http.into_parts();
    let path = match fitting.moved {
        Some((_, to)) => path_in_namespace(head.uri.path(), to),
        None => head.uri.path().into(),
    };
    let query = (fitting.query.map(|query| query.to_string()))
        .unwrap_or_else(|| head.uri.query().unwrap_or_default().into());
    let mark = if query.is_empty() { "" } else { "?" };
    head.uri = (format!("{path}{mark}{query}").parse())
        .map_err(|_| Status::new(414, "the path and query are too long"))?;

    if let Some((syntax, edits)) = fitting.body
        && !head.headers.contains_key(header::CONTENT_ENCODING)
    {
        body = match gather(body).await? {
            Gathered::Whole(bytes) => {
                let bytes = edited(syntax, &edits, &bytes).unwrap_or(bytes);
                (head.headers).insert(header::CONTENT_LENGTH, bytes.len().into());
                full(bytes.into())
            }
            Gathered::TooLarge(body) => body,
        };
    }
    let request = Request::parse(head.method.as_str(), &path, &query);
    Ok((request, http::Request::from_parts(head, body)))
}

/// A request's body, once it has arrived or has proved larger than the server takes.
pub(crate) enum Gathered {
    Whole(Vec<u8>),
    /// The body as it came, still streaming.
    TooLarge(Body),
}

pub(crate) async fn gather(body: Body) -> Result<Gathered, Status> {
    let arrived = tokio::time::timeout(ARRIVAL_TIMEOUT, arrive(body)).await;
    let late = || format!("the request's body did not arrive within {ARRIVAL_TIMEOUT:?}");
    arrived.map_err(|_| Status::new(408, late()))?
}

async fn arrive(mut body: Body) -> Result<Gathered, Status> {
    let length = body.size_hint().exact().unwrap_or(MOST_BYTES as u64);
    if length > MOST_BYTES as u64 {
        return Ok(Gathered::TooLarge(body));
    }
    let _room = match length > SMALL_BYTES as u64 {
        true => ARRIVING.acquire_many(length as u32).await.ok(),
        false => None,
    };
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame
            .map_err(|error| Status::new(400, format!("the request's body broke off: {error}")))?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        if bytes.len() > MOST_BYTES {
            let start = stream::iter([Ok(Frame::data(Bytes::from(bytes)))]);
            let whole = StreamBody::new(start.chain(BodyStream::new(body)));
            return Ok(Gathered::TooLarge(BodyExt::boxed(whole)));
        }
    }
    Ok(Gathered::Whole(bytes))
}

/// `None` if `body` cannot be read, or needs no change. YAML comes back as JSON, which is YAML too.
fn edited(syntax: Syntax, edits: &[Edit], body: &[u8]) -> Option<Vec<u8>> {
    let edit = |encoding, body: &[u8]| {
        let apply = |body: Vec<u8>, edit: &Edit| edit.apply(encoding, &body);
        (edits.iter().try_fold(body.to_vec(), apply)).map(|new| (new != body).then_some(new))
    };
    match syntax {
        Syntax::Protobuf => edit(Encoding::Protobuf, body).ok()?,
        Syntax::Json => edit(Encoding::Json, body).ok()?,
        // Most clients send JSON here, which keeps its bytes.
        Syntax::Yaml => match edit(Encoding::Json, body) {
            Ok(changed) => changed,
            Err(_) => edit(Encoding::Json, yaml_as_json(body)?.as_bytes()).ok()?,
        },
    }
}

/// The document that the server would read from `yaml`, as JSON that also reads the same as YAML.
pub(crate) fn yaml_as_json(yaml: &[u8]) -> Option<String> {
    let value = corral_manifest::yaml::read_value(str::from_utf8(yaml).ok()?)?;
    let mut json = String::new();
    for c in value.to_string().chars() {
        match c {
            // YAML takes these for line breaks, or refuses them.
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}'..='\u{ffff}' => {
                json += &format!("\\u{:04x}", u32::from(c));
            }
            _ => json.push(c),
        }
    }
    Some(json)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_streamed_body_over_the_servers_limit_goes_on_whole() {
        let chunks = (0..5).map(|n| Bytes::from(vec![n; 1 << 20]));
        let sent = Vec::from_iter(chunks.clone()).concat();
        let frames = stream::iter(chunks.map(|chunk| Ok(Frame::data(chunk))));
        let gathered = gather(BodyExt::boxed(StreamBody::new(frames))).await;
        let Ok(Gathered::TooLarge(body)) = gathered else {
            panic!("the body was held");
        };
        assert!(body.collect().await.unwrap().to_bytes() == sent);
    }
}
