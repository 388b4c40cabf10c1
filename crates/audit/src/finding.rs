//! One finding, with the words that every rendering shares.

use std::fmt;

use corral_manifest::Subject;
use corral_rbac::{Right, Rights, risk::Where};

use crate::{Family, Holder, Severity, guards::limited_by, source::Source};

/// Where rights are held.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub(crate) reach: Where,
    /// The namespaces; none means cluster-wide.
    pub namespaces: Vec<String>,
}

impl Place {
    pub(crate) fn new(reach: Where, namespace: Option<&str>) -> Self {
        Self {
            reach,
            namespaces: namespace.into_iter().map(Into::into).collect(),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespaces.as_slice() {
            [] => f.write_str("cluster-wide"),
            names => write!(f, "in {}", names.join(", ")),
        }
    }
}

/// One hop of a path: the rights by which the one before becomes `account`.
#[derive(Debug, Clone)]
pub(crate) struct Step {
    pub(crate) account: Subject,
    /// A verb phrase that the account's name completes.
    pub(crate) how: &'static str,
    pub(crate) rights: Rights,
    /// The namespace in which they are held, unless that is cluster-wide.
    pub(crate) namespace: Option<String>,
}

/// Something that a reviewer should know.
#[derive(Debug, Clone)]
pub struct Finding {
    /// Its kind.
    pub family: Family,
    /// How bad it is.
    pub severity: Severity,
    /// Whom it concerns; nobody, for a fault in the text.
    pub holder: Option<Holder>,
    /// Where the rights are held; for a path, the widest place that it leads to.
    pub place: Option<Place>,
    /// The reason for which it was accepted.
    pub ignored: Option<String>,
    pub(crate) rights: Rights,
    /// The guards that limit the rights.
    pub(crate) guards: Vec<String>,
    pub(crate) path: Vec<Step>,
    /// What else there is to say, a line each.
    pub(crate) details: Vec<String>,
    pub(crate) sources: Vec<Source>,
}

impl Finding {
    pub(crate) fn new(family: Family, severity: Severity, held: Option<(&Holder, Place)>) -> Self {
        let (holder, place) = held.unzip();
        Self {
            family,
            severity,
            holder: holder.cloned(),
            place,
            ignored: None,
            rights: Rights::default(),
            guards: Vec::new(),
            path: Vec::new(),
            details: Vec::new(),
            sources: Vec::new(),
        }
    }

    /// Whether accepting the findings called `id` accepts this one. Writes to ClusterRoles, to their
    /// bindings and to URLs are also among the writes that the two general families stand for.
    pub fn answers_to(&self, id: &str) -> bool {
        let is_wildcard = |right: &Right| [right.group(), right.resource()].contains(&Some("*"));
        match (self.family.id, id) {
            ("cluster-roles", "cluster-writes") => !self.rights.iter().all(is_wildcard),
            ("cluster-roles", "outside-writes") => self.rights.iter().all(is_wildcard),
            ("debug-urls", "cluster-writes") => self.rights.iter().any(|right| right.verb == "*"),
            (own, _) => own == id,
        }
    }

    /// What the holder can do and where: `can read Secrets, cluster-wide`.
    pub(crate) fn ability(&self) -> String {
        match (self.path.last(), &self.holder, &self.place) {
            (Some(last), ..) => format!("can gain the rights of {}", last.account),
            (None, Some(Holder::Subject(_)), Some(place)) => {
                format!(
                    "can {}, {place}{}",
                    self.family.title,
                    limited_by(&self.guards)
                )
            }
            (None, Some(_), _) => format!("can {}", self.family.title),
            (None, None, _) => self.family.title.into(),
        }
    }

    /// The finding in a sentence.
    pub(crate) fn message(&self) -> String {
        match &self.holder {
            Some(holder) => format!("{} {}", holder.phrase(), self.ability()),
            None => self.ability(),
        }
    }

    /// The evidence, a line each: the path, the details and the rights.
    pub(crate) fn evidence(&self) -> Vec<String> {
        let hop = |step: &Step| {
            let by = step.rights.describe().join("; ");
            format!("-> {} {} (by {by})", step.how, step.account)
        };
        let lines = self.path.iter().map(hop).chain(self.details.clone());
        lines.chain(self.rights.describe()).collect()
    }
}
