//! One Namespace as it is now, by either right that a Role can give: `get`, or else `watch`.
//!
//! Many charts grant only `list` and `watch`, which is all that an informer needs.

use std::time::Duration;

use bytes::Bytes;
use corral_api::{Encoding, FieldSelector, Query, Status, Verb};
use corral_scope::Split;
use corral_upstream::{ConnectionClass, full, whole};
use corral_wire::{Event, EventType, Framer};
use http::{Request, header};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::context::Read;
use crate::failure::{Failure, encoding_of};

/// How long a watch has to bring the object. Nothing else tells an absent one from a late one.
const WATCH_PATIENCE: Duration = Duration::from_secs(10);

type Object = (Encoding, Bytes);

/// The Namespace `name`, or `None` if the server says that there is none.
pub(crate) async fn get(read: &Read, name: &str, accept: &str) -> Result<Option<Object>, Failure> {
    let query = read
        .query
        .clone()
        .without(&Query::SELECTORS)
        .with("pretty", false);
    let uri = format!("/api/v1/namespaces/{name}?{query}");
    let response = read
        .caller
        .client
        .read_sure_of_refusal(&uri, accept, false)
        .await?;
    let code = response.status().as_u16();
    // A refusal counts only if the watch is refused too.
    if code != 403 {
        read.record_shard(Split::NamespaceObjects, Verb::List, name, code);
    }
    match code {
        200 => Ok(Some((
            encoding_of(response.headers())?,
            response.into_body(),
        ))),
        404 => Ok(None),
        403 => match timeout(WATCH_PATIENCE, first_event(read, name, query, accept)).await {
            Ok(Ok(object)) => {
                read.record_shard(Split::NamespaceObjects, Verb::Watch, name, 200);
                Ok(Some(object))
            }
            Ok(Err(failure)) if failure.code() != 403 => Err(failure),
            Ok(Err(_)) => {
                read.record_shard(Split::NamespaceObjects, Verb::List, name, code);
                Err(Failure::from_upstream(response))
            }
            Err(_) => Err(unseen(name).into()),
        },
        _ => Err(Failure::from_upstream(response)),
    }
}

/// A watch with no version begins with the object's current state.
async fn first_event(
    read: &Read,
    name: &str,
    query: Query,
    accept: &str,
) -> Result<Object, Failure> {
    let query = query.with(
        "fieldSelector",
        FieldSelector::narrow("", "metadata.name", name),
    );
    let request = Request::get(format!("/api/v1/watch/namespaces/{name}?{query}"))
        .header(header::ACCEPT, accept)
        .header(header::ACCEPT_ENCODING, "identity")
        .body(full(Bytes::new()))
        .map_err(|error| Status::new(400, format!("cannot make the upstream watch: {error}")))?;
    let response = read
        .caller
        .client
        .send(request, ConnectionClass::Long)
        .await?;
    if !response.status().is_success() {
        return Err(Failure::from_upstream(whole(response).await?));
    }
    let encoding = encoding_of(response.headers())?;
    let (mut body, mut framer) = (response.into_body(), Framer::new(encoding));
    while let Some(Ok(chunk)) = body.frame().await {
        if let Some(frame) = framer.next(&mut chunk.into_data().unwrap_or_default())? {
            let event = Event::parse(encoding, frame)?;
            return match event.kind {
                EventType::Error(status) => Err(status.into()),
                _ => Ok((encoding, event.object()?)),
            };
        }
    }
    Err(unseen(name).into())
}

fn unseen(name: &str) -> Status {
    let cause = format!(
        "a watch of the Namespace {name} did not bring it; if it does not exist, take it out of the scope, or grant get on namespaces"
    );
    Status::new(504, cause)
}
