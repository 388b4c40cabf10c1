//! What a request says about its sender.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use corral_api::Status;
use http::{HeaderMap, HeaderValue, header};

use crate::passthrough::upgrade;

/// Browsers cannot set headers on a WebSocket, so the token may ride as a subprotocol.
const BEARER_SUBPROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

/// The credentials and the impersonation that a request came with.
pub struct Presented {
    /// Empty if there is none.
    pub token: Vec<u8>,
    /// The `Impersonate-*` headers, in a fixed order; empty if there are none.
    pub impersonation: String,
    /// Those headers and the user agent, for each request made on the sender's behalf.
    pub headers: HeaderMap,
}

impl Presented {
    /// Reads them, and takes every credential out of `headers`.
    pub fn take(headers: &mut HeaderMap) -> Self {
        let in_subprotocol = take_subprotocol(headers);
        let in_header = headers.remove(header::AUTHORIZATION);
        let token = (in_header.as_ref().and_then(bearer).or(in_subprotocol)).unwrap_or_default();
        let mut kept = HeaderMap::new();
        let mut impersonation = Vec::new();
        for (name, value) in &*headers {
            if let Some(what) = name.as_str().strip_prefix("impersonate-") {
                impersonation.push(format!(" {what}={value:?}"));
            } else if name != header::USER_AGENT {
                continue;
            }
            kept.append(name, value.clone());
        }
        impersonation.sort();
        Self {
            token,
            impersonation: impersonation.concat(),
            headers: kept,
        }
    }

    pub(super) fn token(&self) -> Result<&[u8], Status> {
        match self.token.as_slice() {
            [] => Err(Status::new(
                401,
                "Unauthorized: kube-corral needs a bearer token",
            )),
            token => Ok(token),
        }
    }
}

fn bearer(value: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, token) = value.as_bytes().split_at_checked("bearer ".len())?;
    scheme
        .eq_ignore_ascii_case(b"bearer ")
        .then(|| token.trim_ascii().to_vec())
}

fn take_subprotocol(headers: &mut HeaderMap) -> Option<Vec<u8>> {
    let (tokens, others): (Vec<_>, Vec<_>) =
        upgrade::items(headers, header::SEC_WEBSOCKET_PROTOCOL)
            .partition(|name| name.starts_with(BEARER_SUBPROTOCOL));
    let token = BASE64_URL_SAFE_NO_PAD.decode(&tokens.first()?[BEARER_SUBPROTOCOL.len()..]);
    match HeaderValue::try_from(others.join(", ")) {
        Ok(others) if !others.is_empty() => headers.insert(header::SEC_WEBSOCKET_PROTOCOL, others),
        _ => headers.remove(header::SEC_WEBSOCKET_PROTOCOL),
    };
    token.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        let pairs = pairs.iter();
        pairs
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect()
    }

    #[test]
    fn a_token_in_a_subprotocol_is_read_and_stripped() {
        let offer = format!("{BEARER_SUBPROTOCOL}c2VjcmV0, v5.channel.k8s.io");
        let mut sent = headers(&[("sec-websocket-protocol", &offer)]);
        assert_eq!(Presented::take(&mut sent).token, b"secret");
        assert_eq!(
            sent,
            headers(&[("sec-websocket-protocol", "v5.channel.k8s.io")])
        );
    }

    #[test]
    fn anything_but_a_bearer_token_is_unauthorized() {
        for value in ["", "Bearer", "Bearer  ", "Basic dTpw"] {
            let refusal = Presented::take(&mut headers(&[("authorization", value)]))
                .token()
                .err();
            assert_eq!(refusal.map(|status| status.code), Some(401), "{value}");
        }
    }

    #[test]
    fn impersonation_reads_the_same_in_any_order() {
        let mut pairs = [
            ("authorization", "bearer t"),
            ("impersonate-user", "u"),
            ("impersonate-group", "g"),
        ];
        let one = Presented::take(&mut headers(&pairs));
        pairs.reverse();
        let other = Presented::take(&mut headers(&pairs));
        assert_eq!(one.impersonation, r#" group="g" user="u""#);
        assert_eq!(one.impersonation, other.impersonation);
        assert_eq!(one.headers, headers(&pairs[..2]));
    }
}
