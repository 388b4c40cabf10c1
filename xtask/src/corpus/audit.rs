//! The effective rights that `audit` prints for each install, held against the server's authorizer
//! once that install's roles and bindings are applied.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use corral_manifest::{Object, Subject, csv, yaml};
use corral_rbac::{Catalog, PolicyRule, Reach, Right, Rights, Target, builtin};
use corral_testkit::{Lab, eventually_eq, in_parallel, scratch_file};
use serde_json::{Value, json};

use super::{SCOPE, for_each, rights};

/// The most requests of each answer to review, for one subject in one place.
const SAMPLE: usize = 15;
const CSVS: [&str; 2] = ["kube-green-csv-v0.5.2.yaml", "kube-green-csv-wildcard.yaml"];

pub(super) fn check(binary: &Path, files: &BTreeSet<PathBuf>) -> Result<()> {
    let (mut subjects, mut reviews) = (0, 0);
    for result in for_each(files, |file| check_one(binary, file)) {
        let counts = result.context("audit disagrees with the server")?;
        (subjects, reviews) = (subjects + counts.0, reviews + counts.1);
    }
    ensure!(subjects > 0, "audit found no subject in the corpus");
    println!(
        "audit agrees with the server on {subjects} subjects of {} installs, in their whole rules and in {reviews} access reviews.",
        files.len()
    );
    Ok(())
}

/// Returns how many subjects the install has, and how many access reviews were made.
fn check_one(binary: &Path, file: &Path) -> Result<(usize, usize)> {
    let (mut subjects, mut reviews) = (0, 0);
    // A cluster each: the aggregation controller can bring back a role that was deleted.
    let lab = Lab::start();
    let input = yaml::read(&file.to_string_lossy(), &fs::read(file)?)?;
    let mut rbac = csv::unfold(&input, SCOPE[0], csv::Mode::Widest)?;
    rbac.extend(csv::additions(&input, SCOPE[0])?);
    rbac.retain(|object| object.group() == "rbac.authorization.k8s.io");
    let mut catalog = Catalog::builtin();
    input
        .iter()
        .for_each(|object| catalog.add_crd(object.value()));
    let places: BTreeSet<_> = rbac
        .iter()
        .filter_map(Object::namespace)
        .chain([SCOPE[0], "elsewhere"])
        .collect();
    for name in places.difference(&["default", "kube-system", "kube-public"].into()) {
        lab.create_namespace(name);
    }
    for object in rbac
        .iter_mut()
        .filter(|object| object.namespace().is_none())
    {
        object.set_namespace(SCOPE[0]);
    }
    let applied = scratch_file("rbac.yaml", yaml::write(&rbac));
    lab.admin()
        .kubectl(&["create", "-f", &applied.to_string_lossy()])
        .success();
    let (_, report) = report(binary, "audit", &[&file.into()])?;
    for account in report["accounts"].as_array().context("no accounts")? {
        // The holders of roles are listed too, and no server knows them.
        let Ok(subject) = account["subject"].as_str().unwrap_or_default().parse() else {
            continue;
        };
        subjects += 1;
        let case = Case {
            lab: &lab,
            catalog: &catalog,
            rbac: &rbac,
            subject,
            account,
        };
        reviews += case.check()?;
    }
    Ok((subjects, reviews))
}

/// The exit status and JSON of one command.
fn report(binary: &Path, name: &str, files: &[&PathBuf]) -> Result<(Option<i32>, Value)> {
    let mut command = Command::new(binary);
    let output = corral_testkit::run(
        command
            .args([name, "-n", SCOPE[0], "--format=json"])
            .args(files),
    );
    let report = serde_json::from_str(&output.stdout).context(output.stderr)?;
    Ok((output.status.code(), report))
}

pub(super) fn wildcard_csv(binary: &Path, files: &BTreeSet<PathBuf>) -> Result<()> {
    let [Some(old), Some(new)] = CSVS.map(|name| files.iter().find(|file| file.ends_with(name)))
    else {
        println!(
            "The wildcard CSV was NOT TRIED: this corpus lacks {}.",
            CSVS.join(" or ")
        );
        return Ok(());
    };
    let flagged = |file| -> Result<bool> {
        let (status, audit) = report(binary, "audit", &[file])?;
        let mut findings = audit["findings"].as_array().into_iter().flatten();
        Ok(status == Some(1) && findings.any(|found| found["id"] == "wildcards"))
    };
    ensure!(
        flagged(new)? && !flagged(old)?,
        "only the wildcard CSV should be flagged for wildcards"
    );
    let (status, diff) = report(binary, "diff", &[old, new])?;
    let gained = rules(&diff["changes"][0]["gained"]["rules"])?;
    ensure!(
        status == Some(1) && gained.contains(&Right::new("patch", "*", "*")),
        "diff missed the growth: {diff}"
    );
    ensure!(
        report(binary, "diff", &[new, old])?.0 == Some(0),
        "diff took shrinking for growth"
    );
    println!(
        "The wildcard CSV is flagged, and diff names its growth: {}.",
        gained.describe().join("; ")
    );
    Ok(())
}

fn rules(list: &Value) -> Result<Rights> {
    Ok(Rights::from_rules(&PolicyRule::from_role(
        &json!({"rules": list}),
    )?))
}

/// One subject of an applied install, and what the audit says of it.
struct Case<'a> {
    lab: &'a Lab,
    catalog: &'a Catalog,
    rbac: &'a [Object],
    subject: Subject,
    account: &'a Value,
}

impl Case<'_> {
    /// Returns how many access reviews were made.
    fn check(&self) -> Result<usize> {
        let cluster = rules(&self.account["clusterWide"])?;
        let requests = self.requests()?;
        let mut reviews = self.review(None, &cluster, &requests);
        let places: BTreeSet<_> = self
            .rbac
            .iter()
            .filter_map(Object::namespace)
            .chain(["elsewhere"])
            .collect();
        for namespace in places {
            let claimed = cluster.union(&rules(&self.account["namespaces"][namespace])?);
            // Aggregation and the authorizer take a moment to hear of the change.
            let differences = || {
                self.differences(namespace, &claimed)
                    .map_err(|error| error.to_string())
            };
            eventually_eq(
                &format!("the rules of {} in {namespace}", self.subject),
                differences,
                Ok(Vec::new()),
            );
            reviews += self.review(Some(namespace), &claimed, &requests);
        }
        Ok(reviews)
    }

    /// What only the audit or only the server's rules review lists. The review also lists what a
    /// RoleBinding cannot confer, which the access reviews cover.
    fn differences(&self, namespace: &str, claimed: &Rights) -> Result<Vec<String>> {
        let actual = rights::ask(self.lab, &self.subject, namespace)?;
        let anyone = rights::ask(self.lab, &rights::stranger_like(&self.subject), "default")?;
        let missed = actual.subtract(claimed).subtract(&anyone);
        let missed = missed.filter(|right| namespace == "elsewhere" || !self.is_unplaced(right));
        Ok(missed.union(&claimed.subtract(&actual)).describe())
    }

    fn is_unplaced(&self, right: &Right) -> bool {
        matches!(self.catalog.reach(right), Reach::Cluster | Reach::Url)
    }

    /// A request for each right that any role of the install, or `admin`, spells.
    fn requests(&self) -> Result<Rights> {
        let mut all = builtin::cluster_role("admin").unwrap_or_default();
        for object in self.rbac {
            all.extend(rules(&object.value()["rules"])?);
        }
        let everyone = builtin::everyone().union(
            &builtin::cluster_role("system:service-account-issuer-discovery").unwrap_or_default(),
        );
        Ok(self.catalog.expand(&all).subtract(&everyone))
    }

    /// Reviews an even sample of the requests that `claimed` allows, and one of those that it does not.
    fn review(&self, namespace: Option<&str>, claimed: &Rights, requests: &Rights) -> usize {
        let possible = requests.filter(|right| namespace.is_none() || !self.is_unplaced(right));
        let (allowed, denied) = possible.partition(|right| claimed.allows(right));
        let sample = |rights: Rights, answer| {
            let step = rights.len().div_ceil(SAMPLE).max(1);
            rights
                .into_iter()
                .step_by(step)
                .map(move |right| (right, answer))
        };
        let cases: Vec<_> = sample(allowed, true).chain(sample(denied, false)).collect();
        in_parallel(&cases, |(right, answer)| {
            let what = format!("{} may {right} in {namespace:?}", self.subject);
            eventually_eq(&what, || self.allowed(namespace, right), *answer);
        });
        cases.len()
    }

    fn allowed(&self, namespace: Option<&str>, right: &Right) -> bool {
        let mut spec = match &self.subject {
            Subject::Account { namespace, name } => json!({
                "user": format!("system:serviceaccount:{namespace}:{name}"),
                "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
            }),
            Subject::User(name) => json!({"user": name, "groups": ["system:authenticated"]}),
            Subject::Group(name) => json!({"groups": [name]}),
        };
        match &right.target {
            Target::Url(path) => {
                spec["nonResourceAttributes"] = json!({"verb": right.verb, "path": path})
            }
            Target::Resource { group, name, .. } => {
                spec["resourceAttributes"] = json!({
                    "verb": right.verb, "group": group, "name": name, "namespace": namespace,
                    "resource": right.base_resource(), "subresource": right.subresource(),
                });
            }
        }
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.lab.admin().post(path, &json!({"spec": spec})).ok()["status"]["allowed"] == true
    }
}
