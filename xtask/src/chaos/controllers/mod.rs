//! The stock ReplicaSet, Job, Endpoints and PVC-protection controllers run through the proxy, while
//! namespaces with running workloads join, leave, return, lose their binding and are deleted.
//!
//! The controllers may list Namespaces, and have no other cluster-wide right. One label puts a
//! namespace in the proxy's scope and another in `grant`'s, so the two can change in either order.

mod harm;
mod record;
mod workloads;

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use corral_testkit::{Lab, Process, Proxy, Tool, User, eventually_eq, tool};
use serde_json::json;

use self::harm::{Harm, Kind};
use self::record::Record;
use self::workloads::Workloads;

const SERVED: &str = "served";
const BOUND: &str = "bound";
const FIRST_NAMESPACES: usize = 4;
/// How long a scale-up may take. It covers one full back-off of an informer.
const WORK_PATIENCE: Duration = Duration::from_secs(45);
/// How long a deletion may take. The namespace controller tries at least once a minute.
const DELETION_PATIENCE: Duration = Duration::from_secs(100);
/// Long enough for the proxy, which checks its rights every second here, to notice a change.
const DWELL: Duration = Duration::from_millis(2500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Change {
    Join,
    Leave,
    Return,
    LoseBinding,
    Delete,
}

/// Makes `changes` changes, and fails if the controllers did harm or stopped working.
pub(super) fn run(binary: &Path, changes: usize, random: fastrand::Rng) -> Result<()> {
    let began = Instant::now();
    let mut site = Site::start(binary, random)?;
    let plan = site.plan(changes);
    for change in plan {
        let namespace = site.make(change);
        ensure!(
            site.proxy.process.is_running() && site.controllers.is_running(),
            "the proxy or the controllers ended:\n{}\n{}",
            site.proxy.log(),
            site.controllers.stderr()
        );
        eprintln!("{:>5} s  {change:?} {namespace}", began.elapsed().as_secs());
    }
    site.await_deletions();
    let mut harms = harm::find(&site.record.finish(&site.lab)?);
    harms.append(&mut site.harms);
    if !harms.is_empty() {
        eprintln!("The proxy's log:\n{}", site.proxy.log());
        harms.iter().for_each(|harm| eprintln!("{harm}"));
    }
    println!(
        "{changes} changes and {} scale-ups in {} s: {}",
        site.scale_ups,
        began.elapsed().as_secs(),
        harm::summary(&harms)
    );
    ensure!(harms.is_empty(), "the controllers did harm, or stopped");
    Ok(())
}

/// Its parts stop in this order.
struct Site {
    controllers: Process,
    proxy: Proxy,
    _grant: Process,
    record: Record,
    lab: Lab,
    user: User,
    random: fastrand::Rng,
    inside: Vec<Workloads>,
    departed: Vec<Workloads>,
    deleted: Vec<(Workloads, Instant)>,
    /// The harms that are seen by waiting. The record shows the others.
    harms: Vec<Harm>,
    scale_ups: usize,
}

impl Site {
    fn start(binary: &Path, random: fastrand::Rng) -> Result<Self> {
        let lab = Lab::start();
        let (record, user) = (Record::start(lab.admin()), lab.user());
        lab.grant_cluster(&user, &lab.reader_role(&["namespaces"]));
        let mut grant = lab.admin().command(binary);
        grant.args(["grant", "--watch", "--namespace-selector", BOUND]);
        grant.args(["--cluster-role", &workloads::controller_role(&lab)]);
        let grant = Process::spawn(grant.arg(format!("--to=user:{}", user.name)));
        let inside = Vec::from_iter((0..FIRST_NAMESPACES).map(|_| Workloads::create(&lab)));
        for workloads in &inside {
            label(&lab, workloads, &[SERVED, BOUND], true);
            await_binding(&user, workloads, true);
        }
        let flags = ["--namespace-selector", SERVED, "--recheck-interval=1s"];
        let proxy = Proxy::start(binary, &user.client, &flags);
        let mut controllers = proxy.client.command(tool(Tool::KubeControllerManager));
        controllers
            .arg("--kubeconfig")
            .arg(proxy.client.kubeconfig());
        controllers.args([
            "--controllers=replicaset,job,endpoint,pvc-protection",
            "--leader-elect=false",
            "--secure-port=0",
        ]);
        let mut site = Self {
            controllers: Process::spawn(&controllers),
            proxy,
            _grant: grant,
            record,
            lab,
            user,
            random,
            inside,
            departed: Vec::new(),
            deleted: Vec::new(),
            harms: Vec::new(),
            scale_ups: 0,
        };
        site.check_bystander("at the start");
        ensure!(
            site.harms.is_empty(),
            "the controllers did not start:\n{}",
            site.controllers.stderr()
        );
        Ok(site)
    }

    /// Rounds of all five changes. A round leaves as many namespaces in the scope as it found.
    fn plan(&mut self, changes: usize) -> Vec<Change> {
        use Change::*;
        let rounds = std::iter::repeat_with(|| {
            let mut round = [Join, Leave, Return, LoseBinding, Delete];
            let place = |round: &[Change], change| round.iter().position(|one| *one == change);
            loop {
                self.random.shuffle(&mut round);
                if place(&round, Leave) < place(&round, Return) {
                    return round;
                }
            }
        });
        rounds.flatten().take(changes).collect()
    }

    /// Makes the change, checks that work goes on, and returns the namespace's name.
    fn make(&mut self, change: Change) -> String {
        let mut subject = match change {
            Change::Join => Workloads::create(&self.lab),
            Change::Return => self.departed.remove(0),
            Change::Leave | Change::LoseBinding | Change::Delete => {
                (self.inside).swap_remove(self.random.usize(..self.inside.len()))
            }
        };
        let name = subject.namespace.clone();
        let when = format!("after {change:?} {name}");
        match change {
            Change::Join | Change::Return => self.admit(&subject),
            Change::Leave => {
                // A binding that outlasts the departure leaves the controllers free to do harm.
                let labels = [&[SERVED][..], &[SERVED], &[SERVED, BOUND]];
                label(&self.lab, &subject, labels[self.random.usize(..3)], false);
            }
            Change::LoseBinding => {
                label(&self.lab, &subject, &[BOUND], false);
                await_binding(&self.user, &subject, false);
                sleep(DWELL);
                self.check_bystander(&format!("while {name} had no binding"));
                // This is work that the controllers must find when the binding is back.
                subject.scale_up(&self.lab);
                label(&self.lab, &subject, &[BOUND], true);
            }
            Change::Delete => drop(self.lab.admin().delete(&subject.path()).ok()),
        }
        // A scale-up that came at once would excuse an extra Pod.
        sleep(DWELL);
        self.check_bystander(&when);
        match change {
            Change::Leave => self.departed.push(subject),
            Change::Delete => self.deleted.push((subject, Instant::now())),
            Change::Join | Change::Return | Change::LoseBinding => {
                self.check_work(&mut subject, &when);
                self.inside.push(subject);
            }
        }
        name
    }

    /// Brings a namespace into the scope before, with or after its binding.
    fn admit(&mut self, workloads: &Workloads) {
        match self.random.usize(..3) {
            0 => {
                label(&self.lab, workloads, &[BOUND], true);
                await_binding(&self.user, workloads, true);
            }
            1 => {
                label(&self.lab, workloads, &[SERVED], true);
                sleep(DWELL);
            }
            _ => {}
        }
        label(&self.lab, workloads, &[SERVED, BOUND], true);
    }

    fn check_bystander(&mut self, when: &str) {
        let mut bystander = (self.inside).swap_remove(self.random.usize(..self.inside.len()));
        self.check_work(&mut bystander, when);
        self.inside.push(bystander);
    }

    /// A scale-up must lead to a new Pod, and that Pod to a new address in the Endpoints.
    fn check_work(&mut self, workloads: &mut Workloads, when: &str) {
        workloads.scale_up(&self.lab);
        self.scale_ups += 1;
        let deadline = Instant::now() + WORK_PATIENCE;
        if !holds_by(deadline, || workloads.start_pods_and_check(&self.lab)) {
            (self.harms).push(Harm::new(Kind::Stall, &workloads.namespace, when));
        }
    }

    fn await_deletions(&mut self) {
        for (workloads, since) in &self.deleted {
            let read = || self.lab.admin().get(&workloads.path());
            if !holds_by(*since + DELETION_PATIENCE, || read().status == 404) {
                let conditions = &read().json()["status"]["conditions"];
                let conditions = conditions.as_array().into_iter().flatten();
                let causes = conditions.filter(|condition| condition["status"] == "True");
                let causes = Vec::from_iter(causes.filter_map(|one| one["message"].as_str()));
                let harm = Harm::new(Kind::Stuck, &workloads.namespace, &causes.join("; "));
                self.harms.push(harm);
            }
        }
    }
}

fn label(lab: &Lab, workloads: &Workloads, keys: &[&str], present: bool) {
    let mut patch = json!({});
    for key in keys {
        patch["metadata"]["labels"][key] = present.then_some("yes").into();
    }
    lab.admin().patch(&workloads.path(), &patch).ok();
}

fn await_binding(user: &User, workloads: &Workloads, bound: bool) {
    let pods = workloads.path() + "/pods?limit=1";
    eventually_eq("grant", || user.client.get(&pods).status == 200, bound);
}

fn holds_by(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        sleep(Duration::from_millis(100));
    }
    true
}
