//! Requests whose whole answer is wanted. They change nothing, so passing faults are retried.

use std::time::Duration;

use bytes::Bytes;
use corral_api::Status;

use http::{Method, Request, Response, header};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::unpack::unpack;
use crate::{Backoff, Client, Lane, full};

/// The `Accept` for whole objects.
pub const JSON: &str = "application/json";
/// The `Accept` for an object's metadata alone, from a server that can leave out the rest.
pub const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
/// The same for a list.
pub const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A little over the server's own limit, so that its answer comes first.
const TIMEOUT: Duration = Duration::from_secs(65);
const MOST_ANSWER_BYTES: usize = 1 << 30;
const RETRIES: u32 = 3;
/// Being asked to slow down is no fault, so it is borne for longer.
const THROTTLED_RETRIES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(150);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

impl Client {
    /// A whole GET, unzipped. Any answer from the server is `Ok`; 429, 5xx and broken connections
    /// are first retried a few times.
    pub async fn read(
        &self,
        path_and_query: &str,
        accept: &str,
        gzip: bool,
    ) -> Result<Response<Bytes>, Status> {
        let request = Request::get(path_and_query)
            .header(header::ACCEPT, accept)
            .header(
                header::ACCEPT_ENCODING,
                if gzip { "gzip" } else { "identity" },
            );
        self.fetch(request.body(Bytes::new())).await
    }

    /// GETs a JSON document. An answer other than 2xx becomes the server's own `Status`.
    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Status> {
        self.get_as(path, JSON).await
    }

    /// The same, with an `accept` that asks for some form of JSON.
    pub async fn get_as<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<T, Status> {
        decode(path, &self.read(path, accept, true).await?)
    }

    /// POSTs a review, or anything else that is safe to send twice.
    pub async fn post_json<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &Value,
    ) -> Result<T, Status> {
        self.write(Method::POST, path, JSON, body).await
    }

    /// Sends a write that is safe to send twice, as a conditional one is.
    pub async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<T, Status> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::ACCEPT, JSON)
            .header(header::CONTENT_TYPE, content_type)
            .body(body.to_string().into());
        decode(path, &self.fetch(request).await?)
    }

    async fn fetch(
        &self,
        request: http::Result<Request<Bytes>>,
    ) -> Result<Response<Bytes>, Status> {
        let request =
            request.map_err(|error| Status::new(400, format!("cannot make a request: {error}")))?;
        let (mut retries, mut backoff) = (0, Backoff::new(FIRST_PAUSE, LONGEST_PAUSE));
        loop {
            let outcome = self.fetch_once(request.clone()).await;
            if retries >= retries_allowed(&outcome) {
                return outcome;
            }
            let answer = outcome.as_ref().ok().map(Response::headers);
            backoff.pause_after(answer).await;
            retries += 1;
        }
    }

    pub(crate) async fn fetch_once(
        &self,
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>, Status> {
        let whole = async {
            let response = self.send(request.map(full), Lane::Short).await?;
            unpack(response, MOST_ANSWER_BYTES, &self.allowance).await
        };
        let late = |_| Status::new(504, format!("the server gave no answer in {TIMEOUT:?}"));
        tokio::time::timeout(TIMEOUT, whole).await.map_err(late)?
    }
}

fn retries_allowed(outcome: &Result<Response<Bytes>, Status>) -> u32 {
    match outcome {
        // A timeout has used up the caller's patience already. A 429 of our own is an allowance's.
        Err(fault) if matches!(fault.code, 429 | 504) || !fault.is_transient() => 0,
        Err(_) => RETRIES,
        Ok(response) => match response.status().as_u16() {
            429 => THROTTLED_RETRIES,
            504 if is_from_the_future(response.body()) => 0,
            500 | 502..=504 => RETRIES,
            _ => 0,
        },
    }
}

/// The words are there in JSON and in protobuf alike.
fn is_from_the_future(body: &[u8]) -> bool {
    String::from_utf8_lossy(body).contains("Too large resource version")
}

/// The failure that a response stands for: its JSON `Status`, or else one made from its code.
pub fn status_of(response: &Response<Bytes>) -> Status {
    let code = response.status();
    match serde_json::from_slice::<Status>(response.body()) {
        Ok(status) if !status.message.is_empty() => Status {
            code: code.as_u16(),
            ..status
        },
        _ => Status::new(code.as_u16(), format!("the server answered {code}")),
    }
}

fn decode<T: DeserializeOwned>(path: &str, response: &Response<Bytes>) -> Result<T, Status> {
    if !response.status().is_success() {
        return Err(status_of(response));
    }
    serde_json::from_slice(response.body()).map_err(|error| {
        // serde's own message would quote the value.
        let (line, column) = (error.line(), error.column());
        let message = format!("the answer to {path} is not the JSON expected (at {line}:{column})");
        Status::new(502, message)
    })
}
