//! The rights that one call needs: the one that it asked for, and those that the server checks
//! later, which no request line names.

use corral_wire::owners::Owner;

use crate::Call;
use crate::impersonation::request_verb;

/// Why a right is needed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Cause {
    Asked,
    Merged,
    StreamingList,
    /// An apply or an update of an object that did not exist.
    Created,
    WebSocket,
    OwnersChanged,
    /// The claim's resource is still the owner's kind. This is the write that named it.
    Owner(String),
    /// Needed only where the object is absent. Never granted.
    MayCreate,
    /// Needed only if an update added the owner, which its body does not show. Never granted.
    MayOwn,
}

impl Cause {
    pub(crate) fn is_certain(&self) -> bool {
        !matches!(self, Self::MayCreate | Self::MayOwn)
    }

    /// What follows a count of requests.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Asked => "",
            Self::Merged => " for a merged view",
            Self::StreamingList => " for a streaming list, which falls back to a list",
            Self::Created => " to apply or update an object that did not exist",
            Self::WebSocket => " by WebSocket, for which newer servers also check create",
            Self::OwnersChanged => " to change owner references",
            Self::Owner(write) => return format!(" to {write} with blockOwnerDeletion"),
            Self::MayCreate => " applied only objects that existed; creating one takes this too",
            Self::MayOwn => {
                " updated objects with blockOwnerDeletion; adding that owner takes this too"
            }
        }
        .into()
    }
}

/// A right in one namespace, less its object's name, and why it is needed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Claim {
    pub(crate) namespace: String,
    pub(crate) group: String,
    /// Or the path, which starts with a slash.
    pub(crate) resource: String,
    pub(crate) verb: String,
    pub(crate) cause: Cause,
    pub(crate) denied: bool,
}

impl Claim {
    /// Whether a rule can grant this and nothing more. To RBAC a star in a request is an ordinary
    /// character, but copied into a rule it would be a wildcard.
    pub(crate) fn can_be_granted(&self) -> bool {
        let is_label = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-';
        let words = [&self.group, &self.resource, &self.verb];
        !words.iter().any(|word| word.contains('*'))
            && !self.resource.is_empty()
            && !matches!(request_verb(&self.verb), "" | "other")
            && self.namespace.len() <= 63
            && self.namespace.bytes().all(is_label)
    }
}

/// Gives `take` each claim of `call`, with the name that the authorizer sees.
pub(crate) fn claims(call: Call, mut take: impl FnMut(Claim, &str)) {
    let implied = |verb: &str, cause| Claim {
        namespace: call.namespace.clone(),
        group: call.group.clone(),
        resource: call.resource.clone(),
        verb: verb.into(),
        cause,
        // Admission may have refused it for want of this very right.
        denied: call.denied || call.code == 403,
    };
    // A Role in a namespace reaches no other Namespace object, so a name adds nothing.
    let is_itself = call.name == call.namespace
        && call.resource.split('/').next() == Some("namespaces")
        && call.group.is_empty();
    let name = if is_itself { "" } else { &call.name };
    match (call.verb.as_str(), call.resource.as_str()) {
        ("watch", _) if call.streaming_list => take(implied("list", Cause::StreamingList), name),
        ("patch" | "update", _) if call.code == 201 => take(implied("create", Cause::Created), ""),
        ("patch", _) if call.apply && call.writes_object() => {
            take(implied("create", Cause::MayCreate), "");
        }
        ("patch", _) if call.owners.is_some() => {
            take(implied("delete", Cause::OwnersChanged), name)
        }
        ("get", "pods/exec" | "pods/attach" | "pods/portforward") if call.code == 101 => {
            take(implied("create", Cause::WebSocket), name);
        }
        _ => {}
    }
    let blocks = |owner: &&Owner| owner.block_owner_deletion == Some(true);
    for owner in call.owners.iter().flatten().filter(blocks) {
        let cause = match call.verb.as_str() {
            "update" if call.code != 201 => Cause::MayOwn,
            verb => Cause::Owner(format!("{verb} {}", call.resource)),
        };
        let (group, _) = owner.api_version.split_once('/').unwrap_or_default();
        let claim = Claim {
            group: group.into(),
            resource: owner.kind.clone(),
            ..implied("update", cause)
        };
        take(claim, &owner.name);
    }
    let is_path = !call.path.is_empty();
    let asked = Claim {
        namespace: if is_path {
            String::new()
        } else {
            call.namespace
        },
        group: call.group,
        resource: if is_path { call.path } else { call.resource },
        verb: call.verb,
        cause: if call.merged {
            Cause::Merged
        } else {
            Cause::Asked
        },
        denied: call.denied,
    };
    take(asked, name);
}
