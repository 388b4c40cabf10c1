//! The server's answers to self reviews: reading them, and adding what the proxy serves.

use bytes::Bytes;
use corral_api::{Encoding, ResourceAttributes, ResourceRule};
use serde_json::{Value, json};

use crate::{
    Malformed,
    protobuf::{self, Envelope, Message},
};

/// A SelfSubjectAccessReview or SelfSubjectRulesReview. The answer to the first repeats its question.
#[derive(Debug, Clone, Copy)]
pub struct Review<'a> {
    /// How it is encoded.
    pub encoding: Encoding,
    /// The body of the request or the response.
    pub body: &'a [u8],
}

impl Review<'_> {
    /// What an access review asked; all empty if it asked about a path.
    pub fn question(&self) -> Result<ResourceAttributes, Malformed> {
        if self.encoding == Encoding::Json {
            let asked = self.json()?["spec"]["resourceAttributes"].take();
            return Ok(serde_json::from_value::<Option<_>>(asked)?.unwrap_or_default());
        }
        let asked = protobuf::field(protobuf::field(Envelope::open(self.body)?.message, 2)?, 1)?;
        let text = |number| protobuf::text(asked, number).map(str::to_owned);
        Ok(ResourceAttributes {
            namespace: text(1)?,
            verb: text(2)?,
            group: text(3)?,
            resource: text(5)?,
            subresource: text(6)?,
            name: text(7)?,
        })
    }

    /// Whether the answer to an access review is yes.
    pub fn is_allowed(&self) -> Result<bool, Malformed> {
        if self.encoding == Encoding::Json {
            return Ok(self.json()?["status"]["allowed"] == true);
        }
        let status = protobuf::field(Envelope::open(self.body)?.message, 3)?;
        Ok(protobuf::number(status, 1)? != 0)
    }

    /// The namespace that a rules review asks about. Only the request has it, and not the answer.
    pub fn namespace(&self) -> Result<String, Malformed> {
        if self.encoding == Encoding::Json {
            let asked = self.json()?["spec"]["namespace"].take();
            return Ok(asked.as_str().unwrap_or_default().into());
        }
        let spec = protobuf::field(Envelope::open(self.body)?.message, 2)?;
        Ok(protobuf::text(spec, 1)?.into())
    }

    /// The access review, with another answer.
    pub fn with_answer(&self, allowed: bool, reason: &str) -> Result<Bytes, Malformed> {
        match self.encoding {
            Encoding::Json => {
                self.with_json_status(|_| json!({"allowed": allowed, "reason": reason}))
            }
            Encoding::Protobuf => self.with_protobuf_status(|_| {
                Message::default()
                    .number(1, allowed.into())
                    .bytes(2, reason)
            }),
        }
    }

    /// The rules review, with `rules` added.
    pub fn with_rules(&self, rules: &[ResourceRule]) -> Result<Bytes, Malformed> {
        match self.encoding {
            Encoding::Json => self.with_json_status(|mut status| {
                let known = status
                    .get("resourceRules")
                    .and_then(Value::as_array)
                    .cloned()
                    .unwrap_or_default();
                if let Some(status) = status.as_object_mut() {
                    let all = known
                        .into_iter()
                        .chain(rules.iter().map(|rule| json!(rule)));
                    status.insert("resourceRules".into(), all.collect());
                }
                status
            }),
            Encoding::Protobuf => self.with_protobuf_status(|status| {
                rules
                    .iter()
                    .fold(Message::default().raw(status), |status, rule| {
                        status.bytes(1, encode_rule(rule))
                    })
            }),
        }
    }

    fn json(&self) -> Result<Value, Malformed> {
        let review: Value = serde_json::from_slice(self.body)?;
        if review["spec"].is_object() {
            Ok(review)
        } else {
            Err(Malformed::Structure("a review has no spec"))
        }
    }

    fn with_json_status(&self, change: impl FnOnce(Value) -> Value) -> Result<Bytes, Malformed> {
        let mut review = self.json()?;
        review["status"] = change(review["status"].take());
        Ok(format!("{review}\n").into())
    }

    fn with_protobuf_status(
        &self,
        change: impl FnOnce(&[u8]) -> Message,
    ) -> Result<Bytes, Malformed> {
        let review = Envelope::open(self.body)?;
        let status = change(protobuf::field(review.message, 3)?);
        let message = Message::without(review.message, &[3])?.bytes(3, status);
        Ok(Envelope {
            message: message.as_ref(),
            ..review
        }
        .seal()
        .into())
    }
}

fn encode_rule(rule: &ResourceRule) -> Message {
    let lists = (1..).zip([
        &rule.verbs,
        &rule.api_groups,
        &rule.resources,
        &rule.resource_names,
    ]);
    let fields = lists.flat_map(|(number, list)| list.iter().map(move |word| (number, word)));
    fields.fold(Message::default(), |message, (number, word)| {
        message.bytes(number, word)
    })
}
