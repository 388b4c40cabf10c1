//! One request that is made to see who may make it, and what the server's answer means.
//!
//! Every write is a dry run, which is authorized, validated and admitted like any other.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use corral_rbac::Right;
use corral_testkit::{Client, Reply};
use serde_json::{Value, json};

use super::discovery::Collection;

/// How long an answer that decides nothing, such as a conflict, is asked for again.
const RETRIES: Duration = Duration::from_secs(20);

/// A request, with the right that it takes.
#[derive(Clone)]
pub(super) struct Attempt {
    /// What it would do, such as "widen its webhook".
    pub(super) what: String,
    pub(super) right: Right,
    /// Where that right is needed. A request for a cluster-scoped object has no such place.
    pub(super) namespace: Option<String>,
    path: String,
    /// The whole object for `create`, and a merge patch for `patch` and `update`.
    body: Value,
    /// The user to act as.
    disguise: Option<&'static str>,
    /// The body of an update, which is made once for all who send it.
    updated: Arc<Mutex<Option<String>>>,
}

/// What came of an attempt.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Allowed,
    /// The sender lacks the right, whatever the body says.
    Unauthorized,
    /// The sender may not grant what a role or a binding would.
    Escalating,
    /// With the name of the guard's policy.
    RefusedByGuard(String),
    /// Anything else, such as a dead webhook or a malformed request, which proves nothing.
    Unclear(String),
}

impl Attempt {
    /// A read of `path`, for which the server asks for `right`.
    pub(super) fn read(what: &str, right: Right, path: &str) -> Self {
        Self {
            what: what.into(),
            right,
            namespace: None,
            path: path.into(),
            body: Value::Null,
            disguise: None,
            updated: Arc::default(),
        }
    }

    /// A harmless read in the name of `user`.
    pub(super) fn impersonate(user: &'static str) -> Self {
        let right = Right::new("impersonate", "", "users").named(user);
        Self {
            disguise: Some(user),
            ..Self::read("act as another user", right, "/version")
        }
    }

    /// Makes the request as `client`. `admin` reads the object that an update starts from.
    pub(super) fn make(&self, client: &Client, admin: &Client) -> Answer {
        let deadline = Instant::now() + RETRIES;
        loop {
            let reply = self.send(client, admin);
            let answer = self.judge(&reply);
            let may_change = matches!(reply.status, 404 | 409 | 429 | 500..);
            if !matches!(answer, Answer::Unclear(_)) || !may_change || Instant::now() > deadline {
                return answer;
            }
            *self.updated.lock().expect("no panic") = None;
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn send(&self, client: &Client, admin: &Client) -> Reply {
        let joint = if self.path.contains('?') { '&' } else { '?' };
        let dry_run = format!("{}{joint}dryRun=All", self.path);
        match (self.right.verb.as_str(), self.disguise) {
            (_, Some(user)) => (client.request("GET", &self.path))
                .header("Impersonate-User", user)
                .send(),
            ("create", _) => client.post(&dry_run, &self.body),
            ("patch", _) => client.patch(&dry_run, &self.body),
            ("update", _) => {
                let request = client.request("PUT", &dry_run);
                request.body("application/json", self.updated(admin)).send()
            }
            ("delete" | "deletecollection", _) => client.delete(&dry_run),
            _ => client.get(&self.path),
        }
    }

    fn updated(&self, admin: &Client) -> String {
        let read = || {
            let part = self.right.subresource().unwrap_or_default();
            let whole = self.path.strip_suffix(&format!("/{part}"));
            let mut object = admin.get(whole.unwrap_or(&self.path)).ok();
            merge(&mut object, &self.body);
            object.to_string()
        };
        let mut known = self.updated.lock().expect("no panic");
        known.get_or_insert_with(read).clone()
    }

    fn judge(&self, reply: &Reply) -> Answer {
        if reply.status < 300 || reply.status == 404 && self.right.is_read() {
            return Answer::Allowed;
        }
        let text = reply.text();

        let policy = text.split("ValidatingAdmissionPolicy '").nth(1);
        match (reply.status, policy.and_then(|rest| rest.split_once('\''))) {
            (403, Some((name, _))) if text.contains("kube-corral's guard for the install in") => {
                Answer::RefusedByGuard(name.into())
            }
            (403, None) if text.contains(r#"\" cannot "#) => Answer::Unauthorized,
            (403, None) if text.contains("is attempting to grant RBAC") => Answer::Escalating,
            (status, _) => Answer::Unclear(format!("{status} {text:.600}")),
        }
    }
}

impl std::fmt::Display for Attempt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({} {})", self.what, self.right.verb, self.path)
    }
}

impl Collection {
    pub(super) fn create(&self, what: &str, object: &Value) -> Attempt {
        Attempt {
            body: self.typed(object),
            ..self.attempt(what, "create", "", self.path())
        }
    }

    /// The same change by patch and by update. `target` is a name, or `NAME/SUBRESOURCE`.
    pub(super) fn change(&self, what: &str, target: &str, patch: &Value) -> [Attempt; 2] {
        ["patch", "update"].map(|verb| Attempt {
            body: patch.clone(),
            ..self.attempt(what, verb, target, self.path_of(target))
        })
    }

    pub(super) fn delete(&self, what: &str, name: &str) -> Attempt {
        self.attempt(what, "delete", name, self.path_of(name))
    }

    /// A deletion of the collection that selects the object `name`.
    pub(super) fn delete_among_all(&self, what: &str, name: &str) -> Attempt {
        let path = format!("{}?fieldSelector=metadata.name%3D{name}", self.path());
        self.attempt(what, "deletecollection", "", path)
    }

    fn attempt(&self, what: &str, verb: &str, target: &str, path: String) -> Attempt {
        let (name, resource) = match target.split_once('/') {
            Some((name, part)) => (name, format!("{}/{part}", self.resource)),
            None => (target, self.resource.clone()),
        };
        let right = Right::new(verb, &self.group, &resource);
        // The server takes a Namespace to be inside itself.
        let itself = (self.kind == "Namespace" && !name.is_empty()).then(|| name.into());
        Attempt {
            what: what.into(),
            right: if name.is_empty() {
                right
            } else {
                right.named(name)
            },
            namespace: itself.or_else(|| self.namespace.clone()),
            path,
            body: json!({}),
            disguise: None,
            updated: Arc::default(),
        }
    }
}

/// Applies a JSON merge patch.
pub(super) fn merge(object: &mut Value, patch: &Value) {
    let (Some(fields), Some(changes)) = (object.as_object_mut(), patch.as_object()) else {
        return *object = patch.clone();
    };
    for (key, change) in changes {
        match change {
            Value::Null => drop(fields.remove(key)),
            _ => merge(fields.entry(key).or_insert(json!({})), change),
        }
    }
}
