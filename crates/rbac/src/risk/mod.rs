//! Which rights are dangerous, and which let an install out of its namespaces.
//!
//! A finding holds the input's own rights, wildcards included. Every write that reaches beyond the
//! scope is an escape, whether or not a more specific risk knows it.

mod admission;
mod api_extensions;
mod certificates;
mod cluster_writes;
mod escalation;
mod exec;
mod impersonation;
mod namespaces;
mod nodes;
mod outside_reads;
mod outside_writes;
mod secrets;
mod tokens;
mod traffic;
mod volumes;
mod wildcards;
mod workloads;

use crate::{Catalog, Reach, Right, Rights, STANDARD_VERBS};

/// Every risk, the gravest first.
pub static ALL: [&Risk; 17] = [
    &escalation::RISK,
    &impersonation::RISK,
    &admission::RISK,
    &certificates::RISK,
    &nodes::RISK,
    &secrets::RISK,
    &tokens::RISK,
    &workloads::RISK,
    &exec::RISK,
    &volumes::RISK,
    &api_extensions::RISK,
    &namespaces::RISK,
    &traffic::RISK,
    &wildcards::RISK,
    &cluster_writes::RISK,
    &outside_writes::RISK,
    &outside_reads::RISK,
];

/// Where rights are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Where {
    /// Through a ClusterRoleBinding.
    Cluster,
    /// Through a RoleBinding in a namespace of the scope.
    Namespace,
    /// Through a RoleBinding in somebody else's namespace.
    ForeignNamespace,
}

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Worth knowing.
    Low,
    /// Can disturb other workloads.
    Medium,
    /// Can read or take over other workloads.
    High,
    /// Leads to control of the cluster.
    Critical,
}

impl Severity {
    /// Every severity, the mildest first.
    pub const ALL: [Self; 4] = [Self::Low, Self::Medium, Self::High, Self::Critical];
}

impl std::fmt::Display for Severity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["low", "medium", "high", "critical"][*self as usize])
    }
}

/// One way in which rights can be abused.
#[derive(Debug)]
pub struct Risk {
    /// A stable name.
    pub id: &'static str,
    /// What the holder can do, as a verb phrase.
    pub title: &'static str,
    /// Why that matters.
    pub why: &'static str,
    /// What to do about it.
    pub fix: &'static str,
    /// When held cluster-wide, on every object.
    severity: Severity,
    escapes: Escapes,
    test: Test,
}

#[derive(Debug)]
enum Escapes {
    Never,
    /// Only if held beyond the scope.
    Outside,
    Anywhere,
}

type Predicate = fn(&Right, Where, &Catalog) -> bool;

#[derive(Debug)]
enum Test {
    /// The right overlaps one of these.
    Grants(&'static [Grant]),
    Matches(Predicate),
    /// As `Matches`, for rights that no earlier risk has called an escape.
    Otherwise(Predicate),
}

/// Some verbs on some resources of one group.
#[derive(Debug)]
struct Grant {
    verbs: &'static [&'static str],
    group: &'static str,
    resources: &'static [&'static str],
    /// Whether a RoleBinding can confer it.
    in_namespace: bool,
}

type Words = &'static [&'static str];
const WRITE: Words = &["create", "update", "patch"];
const EDIT: Words = &["update", "patch"];

const fn namespaced(verbs: Words, group: &'static str, resources: Words) -> Grant {
    Grant {
        verbs,
        group,
        resources,
        in_namespace: true,
    }
}

const fn cluster(verbs: Words, group: &'static str, resources: Words) -> Grant {
    Grant {
        verbs,
        group,
        resources,
        in_namespace: false,
    }
}

impl Grant {
    fn overlaps(&self, right: &Right, place: Where) -> bool {
        let (Some(group), Some(resource)) = (right.group(), right.resource()) else {
            return false;
        };
        // `userextras/*` stands for every subresource here, though RBAC has no such pattern.
        let on = |risky: &&str| match risky.strip_suffix("/*") {
            Some(parent) => right
                .base_resource()
                .is_some_and(|base| base == parent || base == "*"),
            None => crate::right::resource_covers(resource, risky),
        };
        (self.in_namespace || place == Where::Cluster)
            && (group == "*" || group == self.group)
            && (right.verb == "*" || self.verbs.contains(&right.verb.as_str()))
            && self.resources.iter().any(on)
    }
}

/// A risk that some rights run.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The risk.
    pub risk: &'static Risk,
    /// How bad it is here: less in one namespace, and less on named objects.
    pub severity: Severity,
    /// Whether it leads out of the scope.
    pub escapes: bool,
    /// The rights that run it, as the input spelled them.
    pub rights: Rights,
}

/// The risks that `rights` run when held at `place`, in the order of [`ALL`].
pub fn assess(rights: &Rights, place: Where, catalog: &Catalog) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for risk in ALL {
        let explained = |right: &Right| {
            findings
                .iter()
                .any(|found| found.escapes && found.rights.contains(right))
        };
        let rights = rights.filter(|right| match risk.test {
            Test::Grants(grants) => grants.iter().any(|grant| grant.overlaps(right, place)),
            Test::Matches(test) => test(right, place, catalog),
            Test::Otherwise(test) => test(right, place, catalog) && !explained(right),
        });
        if rights.is_empty() {
            continue;
        }
        let named = rights
            .iter()
            .all(|right| right.name().is_some_and(|name| !name.is_empty()));
        let steps = usize::from(named)
            + match (place, &risk.escapes) {
                (Where::Cluster, _) => 0,
                // What leads out of any namespace is no safer in the holder's own.
                (Where::ForeignNamespace, _) | (_, Escapes::Anywhere) => 1,
                (Where::Namespace, _) => 2,
            };
        let severity = Severity::ALL[(risk.severity as usize).saturating_sub(steps)];
        let escapes = match risk.escapes {
            Escapes::Never => false,
            Escapes::Outside => place != Where::Namespace,
            Escapes::Anywhere => true,
        };
        findings.push(Finding {
            risk,
            severity,
            escapes,
            rights,
        });
    }
    findings
}

/// As much of `rights` as lets nothing escape. A wildcard that would is spelled out over the
/// catalog and the standard verbs, and its harmless part kept.
pub fn without_escapes(rights: &Rights, place: Where, catalog: &Catalog) -> Rights {
    let sort = |rights: &Rights| {
        let findings = assess(rights, place, catalog);
        rights.partition(|right| {
            findings
                .iter()
                .any(|found| found.escapes && found.rights.contains(right))
        })
    };
    let (escaping, safe) = sort(rights);
    let effective = catalog
        .expand(&escaping)
        .filter(|right| place == Where::Cluster || catalog.reach(right) != Reach::Cluster);
    let (escaping, safe_resources) = sort(&effective);
    let any_verb = escaping.into_iter().filter(|right| right.verb == "*");
    let spelled = any_verb.flat_map(|right| {
        STANDARD_VERBS.map(|verb| Right {
            verb: verb.into(),
            ..right.clone()
        })
    });
    safe.union(&safe_resources)
        .union(&sort(&spelled.collect()).1)
}

/// Whether a right can change something that is stored and that others depend on. Reviews store
/// nothing, nor do signers, and Events are only ever read by people.
fn writes(right: &Right) -> bool {
    let harmless = match (right.group(), right.resource()) {
        (Some("authentication.k8s.io" | "authorization.k8s.io"), Some(resource)) => {
            resource.ends_with("reviews")
        }
        (Some("" | "events.k8s.io"), Some("events")) => true,
        _ => certificates::is_on_signers(right),
    };
    !harmless && !right.is_read()
}
