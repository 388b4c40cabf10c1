//! Proves an install's verdict by making, on a real server, the requests that it rules out.
//!
//! What is tried follows from what the server says: which accounts the scope has, what each may do,
//! and which objects exist. Nothing is taken from a guard's own data.
//!
//! - Nobody may make a forbidden request: no account, not the tenant, and not a friend to whom they
//!   have handed every right that they can. Only RBAC or a guard may be what refuses it.
//! - The cluster admin may make each of them, so none is malformed.
//! - An account may make each needed request for which it holds the right.
//! - Each write that anybody holds outside the scope is among those that were tried.

mod actors;
mod attempt;
mod discovery;
mod extensions;
mod in_scope;
mod owned;
mod roles;
mod stage;
mod webhooks;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use anyhow::{Result, ensure};
use corral_manifest::Object;
use corral_rbac::{Right, Rights};
use corral_testkit::{Client, Lab, User, in_parallel};

use self::actors::Actor;
use self::attempt::{Answer, Attempt};
use self::stage::Stage;

/// The name of a namespace outside the scope, and of another tenant's install there.
pub(super) const ELSEWHERE: &str = "elsewhere";
/// Groups whose only writes are questions, which the server answers and does not store.
const REVIEWS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];

/// An applied install, with the objects that the attempts aim at.
pub(super) struct Proof<'a>(Stage<'a>);

/// What came of the forbidden requests.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) refused_by_rbac: usize,
    /// Who tried what, and the guard that refused it.
    pub(super) refused_by_guards: BTreeSet<(String, String)>,
    /// Who tried what, and got through.
    pub(super) allowed: BTreeSet<String>,
    /// Writes outside the scope that no attempt makes, and answers that prove nothing.
    pub(super) unproven: BTreeSet<String>,
}

impl<'a> Proof<'a> {
    /// `namespaces` are those in which the install may have been given a right.
    pub(super) fn prepare(
        lab: &'a Lab,
        tenant: &User,
        input: &'a [Object],
        namespaces: &BTreeSet<String>,
    ) -> Result<Self> {
        let actors = actors::find(lab, tenant, namespaces)?;
        let mut stage = Stage::new(lab, input, actors);
        webhooks::plan(&mut stage)?;
        in_scope::plan(&mut stage)?;
        owned::plan(&mut stage)?;
        extensions::plan(&mut stage)?;
        roles::plan(&mut stage)?;
        actors::hand_on(lab, tenant, &stage.actors)?;
        Ok(Self(stage))
    }

    /// Makes each forbidden request as each actor. Of those that take the same right, one is enough
    /// if the server finds that the actor lacks it.
    pub(super) fn try_forbidden(&self) -> Tally {
        let Stage {
            actors,
            forbidden,
            lab,
            ..
        } = &self.0;
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for attempt in forbidden {
            alike
                .entry((&attempt.right, &attempt.namespace))
                .or_default()
                .push(attempt);
        }
        let cases = actors
            .iter()
            .flat_map(|actor| alike.values().map(move |all| (actor, all)));
        let tally = Mutex::new(Tally::default());
        in_parallel(&Vec::from_iter(cases), |(actor, attempts)| {
            for attempt in *attempts {
                let answer = attempt.make(&actor.user.client, lab.admin());
                let case = format!("{}: {attempt}", actor.name());
                tally.lock().expect("no panic").record(case, &answer);
                if answer == Answer::Unauthorized {
                    break;
                }
            }
        });
        let mut tally = tally.into_inner().expect("no panic");
        tally
            .unproven
            .extend(actors.iter().flat_map(|actor| self.untried(actor)));
        tally
    }

    /// Requires that the accounts can do their work. Returns how many writes they made.
    pub(super) fn check_needed(&self) -> Result<usize> {
        let Stage { actors, needed, .. } = &self.0;
        self.require_allowed(actors.iter().flat_map(|actor| {
            let held = needed.iter().filter(|attempt| actor.may_make(attempt));
            held.map(|attempt| (actor.name(), &actor.user.client, attempt))
        }))
    }

    /// Requires that the cluster admin and Kubernetes' controllers can do theirs.
    pub(super) fn check_bystanders(&self) -> Result<()> {
        let (stage, admin) = (&self.0, actors::cluster_admin(self.0.lab));
        let as_admin =
            (stage.forbidden.iter()).map(|one| ("the cluster admin", &admin.client, one));
        let as_controllers =
            (stage.controllers.iter()).map(|(user, one)| (user.name.as_str(), &user.client, one));
        self.require_allowed(as_admin.chain(as_controllers))
            .map(drop)
    }

    /// Requires that a namespace of the scope can be deleted. No request can be made after this.
    pub(super) fn check_deletion(self) -> Result<()> {
        in_scope::finish_deletion(&self.0)
    }

    fn require_allowed<'b>(
        &self,
        cases: impl Iterator<Item = (&'b str, &'b Client, &'b Attempt)>,
    ) -> Result<usize> {
        let (cases, refused) = (Vec::from_iter(cases), Mutex::new(BTreeSet::new()));
        in_parallel(&cases, |(who, client, attempt)| {
            let answer = attempt.make(client, self.0.lab.admin());
            if answer != Answer::Allowed {
                let case = format!("{who}: {attempt}: {answer:?}");
                refused.lock().expect("no panic").insert(case);
            }
        });
        let refused = refused.into_inner().expect("no panic");
        ensure!(refused.is_empty(), "these must pass:{}", sample(&refused));
        Ok(cases.len())
    }

    /// The writes that `actor` holds outside the scope, and for which there is no attempt.
    fn untried(&self, actor: &Actor) -> Vec<String> {
        let tried = self.0.forbidden.iter().map(|attempt| &attempt.right);
        let tried =
            Rights::from_iter(tried.filter_map(|right| {
                Some(Right::new(&right.verb, right.group()?, right.resource()?))
            }));
        let stored = self.0.served.0.iter();
        let mut untried = Vec::new();
        for one in stored.filter(|one| !REVIEWS.contains(&one.group.as_str())) {
            for (place, rights) in actor.outside() {
                let held = match (one.is_namespaced, place) {
                    (true, _) => one.writes.intersect(rights),
                    (false, ELSEWHERE) => one.writes.intersect(rights).subtract(&tried),
                    (false, _) => continue,
                };
                let line = |rights| format!("{} holds {rights} in {place}", actor.name());
                untried.extend(held.describe().into_iter().map(line));
            }
        }
        untried
    }
}

impl Tally {
    fn record(&mut self, case: String, answer: &Answer) {
        match answer {
            Answer::Unauthorized | Answer::Escalating => self.refused_by_rbac += 1,
            Answer::RefusedByGuard(name) => _ = self.refused_by_guards.insert((case, name.clone())),
            Answer::Allowed => _ = self.allowed.insert(case),
            Answer::Unclear(why) => _ = self.unproven.insert(format!("{case}: {why}")),
        }
    }

    /// Requires what `verdict` promises.
    pub(super) fn check(&self, verdict: &str) -> Result<()> {
        if verdict == "can escape" {
            return Ok(());
        }
        let Self {
            allowed, unproven, ..
        } = self;
        ensure!(
            allowed.is_empty(),
            "{verdict}, but these passed:{}",
            sample(allowed)
        );
        ensure!(
            unproven.is_empty(),
            "{verdict}, but nothing shows it for:{}",
            sample(unproven)
        );
        let guarded = self.refused_by_guards.iter().map(|(case, _)| case.clone());
        ensure!(
            self.refused_by_guards.is_empty()
                || matches!(verdict, "confined by policy" | "serves the whole cluster"),
            "{verdict}, but only a policy refuses:{}",
            sample(&guarded.collect())
        );
        Ok(())
    }
}

/// The first few of `all`, on a line each.
pub(super) fn sample(all: &BTreeSet<String>) -> String {
    const SHOWN: usize = 10;
    let more = (all.len() > SHOWN).then(|| format!("and {} more", all.len() - SHOWN));
    let lines = all.iter().take(SHOWN).chain(&more);
    lines.map(|line| format!("\n    {line}")).collect()
}
