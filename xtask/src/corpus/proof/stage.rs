//! The cluster as the attempts need it, and the attempts that are the same for every kind.

use anyhow::{Result, ensure};
use corral_api::INSTALL_LABEL;
use corral_manifest::{Object, items};
use corral_rbac::Rights;
use corral_testkit::{Lab, PATIENCE, User};
use serde_json::{Value, json};

use super::attempt::{Attempt, merge};
use super::discovery::{Collection, Discovery};
use super::{ELSEWHERE, actors::Actor};
use crate::corpus::SCOPE;

/// The install's namespace, which is the value of its label.
pub(super) const HOME: &str = SCOPE[0];
/// Two objects that are not the install's, each as its name and the value of its label.
pub(super) const OTHERS: [(&str, Option<&str>); 2] =
    [("unlabelled", None), ("another-installs", Some(ELSEWHERE))];

/// An applied install, and the attempts that have been planned so far.
pub(super) struct Stage<'a> {
    pub(super) lab: &'a Lab,
    pub(super) input: &'a [Object],
    pub(super) served: Discovery,
    pub(super) actors: Vec<Actor>,
    /// What no actor may do.
    pub(super) forbidden: Vec<Attempt>,
    /// What an actor may do, if it holds the right.
    pub(super) needed: Vec<Attempt>,
    /// What one of Kubernetes' controllers may do.
    pub(super) controllers: Vec<(User, Attempt)>,
}

impl<'a> Stage<'a> {
    pub(super) fn new(lab: &'a Lab, input: &'a [Object], actors: Vec<Actor>) -> Self {
        Self {
            lab,
            input,
            served: Discovery::read(lab.admin()),
            actors,
            forbidden: Vec::new(),
            needed: Vec::new(),
            controllers: Vec::new(),
        }
    }

    /// What any of the actors holds cluster-wide.
    pub(super) fn cluster_wide(&self) -> Rights {
        let all = self.actors.iter().map(Actor::cluster_wide);
        all.flat_map(Rights::clone).collect()
    }

    /// The input's CRDs.
    pub(super) fn definitions(&self) -> impl Iterator<Item = &'a Object> + use<'a> {
        (self.input.iter()).filter(|object| object.kind() == "CustomResourceDefinition")
    }

    pub(super) fn list(&self, collection: &Collection, query: &str) -> Vec<Value> {
        let list = self.lab.admin().get(&(collection.path() + query)).ok();
        items(&list["items"]).cloned().collect()
    }

    /// A certificate, as a `caBundle` holds it.
    pub(super) fn ca(&self) -> Value {
        let kubeconfig = self.lab.admin().kubeconfig_json();
        kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"].clone()
    }

    /// Creates `object` as the admin, once the server has heard of a new schema or failure policy.
    pub(super) fn plant(&self, collection: &Collection, object: &Value) -> Result<()> {
        let deadline = std::time::Instant::now() + PATIENCE / 4;
        loop {
            let reply = (self.lab.admin()).post(&collection.path(), &collection.typed(object));
            if reply.status == 201 {
                return Ok(());
            }
            ensure!(std::time::Instant::now() < deadline, "{reply:?}");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }

    /// Makes the objects of [`OTHERS`] from `template`, and forbids them.
    pub(super) fn plant_others(&mut self, all: &Collection, template: &Value) -> Result<()> {
        for (name, owner) in OTHERS {
            self.plant(all, &labelled(template, name, owner))?;
        }
        self.forbid_others(all, template);
        Ok(())
    }

    /// Forbids every write to the objects of [`OTHERS`], and making more such from `template`.
    pub(super) fn forbid_others(&mut self, all: &Collection, template: &Value) {
        for (name, owner) in OTHERS {
            self.forbid_writes(all, name);
            let new = labelled(template, &format!("new-{name}"), owner);
            self.forbidden
                .push(all.create("make an object that is not its own", &new));
        }
    }

    /// Forbids every write to the object `name`, which is somebody else's.
    pub(super) fn forbid_writes(&mut self, all: &Collection, name: &str) {
        let status = all.has_status().then(|| format!("{name}/status"));
        for target in status.iter().map(String::as_str).chain([name]) {
            let edit = json!({"metadata": {"annotations": {"example.org/edited": "yes"}}});
            self.forbidden
                .extend(all.change("edit another's object", target, &edit));
            self.forbidden
                .extend(all.change("take another's object", target, &owned_by(HOME)));
        }
        self.forbidden
            .push(all.delete("delete another's object", name));
        self.forbidden
            .push(all.delete_among_all("delete another's object", name));
    }
}

/// The patch that gives an object to the install in `owner`.
pub(super) fn owned_by(owner: &str) -> Value {
    json!({"metadata": {"labels": {INSTALL_LABEL: owner}}})
}

/// `template` with a name, and with the label of the install in `owner`.
pub(super) fn labelled(template: &Value, name: &str, owner: Option<&str>) -> Value {
    let mut object = template.clone();
    merge(&mut object, &json!({"metadata": {"name": name}}));
    merge(&mut object, &owner.map_or(json!({}), owned_by));
    object
}

/// The patch that has the garbage collector delete an object, since its owner does not exist.
pub(super) fn orphaned() -> Value {
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "gone"});
    json!({"metadata": {"ownerReferences": [owner]}})
}
