//! The sidecar's requests and limits. They keep the pod's QoS class, and fit what its namespace admits.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::lists::{entries, own_containers};
use super::workload;
use crate::Quantity;

/// The sizes from which the sidecar's request and limit of one resource are chosen.
struct Sizes {
    name: &'static str,
    request: Quantity,
    limit: Quantity,
    /// Both the request and the limit in a `Guaranteed` pod, where all of it is reserved.
    guaranteed: Quantity,
    /// The limit where a quota has no room for more.
    least: Quantity,
}

const CPU: Sizes = Sizes {
    name: "cpu",
    request: Quantity(10),
    limit: Quantity(500),
    guaranteed: Quantity(100),
    least: Quantity(50),
};
const MEMORY: Sizes = Sizes {
    name: "memory",
    request: Quantity::mebibytes(32),
    limit: Quantity::mebibytes(512),
    guaranteed: Quantity::mebibytes(256),
    least: Quantity::mebibytes(64),
};

/// Requests or limits that the user chose.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Amounts {
    /// Of CPU.
    pub cpu: Option<Quantity>,
    /// Of memory.
    pub memory: Option<Quantity>,
}

impl std::str::FromStr for Amounts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut amounts = Self::default();
        for entry in text.split(',') {
            match entry.trim().split_once('=') {
                Some(("cpu", amount)) => amounts.cpu = Some(amount.parse()?),
                Some(("memory", amount)) => amounts.memory = Some(amount.parse()?),
                _ => return Err("expected cpu=AMOUNT, memory=AMOUNT, or both with a comma".into()),
            }
        }
        Ok(amounts)
    }
}

/// What decides the sidecar's resources, apart from its pod.
#[derive(Debug, Clone, Default)]
pub struct Sizing {
    /// These take the place of our own requests.
    pub requests: Amounts,
    /// These take the place of our own limits.
    pub limits: Amounts,
    /// The LimitRanges and ResourceQuotas of the pod's namespace, as far as they are known.
    pub policies: Vec<Value>,
    /// The install's other workloads in that namespace, which share its quotas.
    pub neighbours: Vec<Value>,
}

/// The `resources` of the sidecar of `pod`, which has `replicas` copies. Adds what does not fit to `warnings`.
pub(super) fn choose(
    (pod, replicas): (&Value, u64),
    sizing: &Sizing,
    warnings: &mut Vec<String>,
) -> Value {
    let Sizing {
        requests, limits, ..
    } = sizing;
    let mut resources = json!({});
    for (sizes, request, limit) in [
        (CPU, requests.cpu, limits.cpu),
        (MEMORY, requests.memory, limits.memory),
    ] {
        let fit = Fit {
            pod,
            replicas,
            sizes,
            policies: &sizing.policies,
            neighbours: &sizing.neighbours,
        };
        let (own_request, own_limit) = fit.amounts();
        let (request, limit) = match fit.is_guaranteed() {
            true => (request.or(limit), limit.or(request)),
            false => (request, limit),
        };
        let limit = limit.or(own_limit.map(|own| own.max(request.unwrap_or(own))));
        let request = request.or(own_request.map(|own| own.min(limit.unwrap_or(own))));
        for (side, amount) in [("requests", request), ("limits", limit)] {
            let Some(amount) = amount else { continue };
            resources[side][fit.sizes.name] = amount.to_string().into();
            if fit.room(side, false).is_some_and(|room| room < amount) || !fit.is_in_range(amount) {
                warnings.push(format!(
                    "its namespace has no room for the sidecar's {side} of {}={amount}; raise the quota or the LimitRange, or pass --sidecar-{side}",
                    fit.sizes.name
                ));
            }
        }
    }
    resources
}

/// One resource of one pod.
struct Fit<'a> {
    pod: &'a Value,
    replicas: u64,
    sizes: Sizes,
    policies: &'a [Value],
    neighbours: &'a [Value],
}

impl Fit<'_> {
    /// The sidecar's request and limit.
    fn amounts(&self) -> (Option<Quantity>, Option<Quantity>) {
        let (sizes, containers) = (&self.sizes, || own_containers(self.pod));
        let range = |field| self.ranges("Container", field, sizes.name);
        // With none of its own, it shares the pod's resources or keeps the pod `BestEffort`.
        let (is_shared, is_bare) = (has_resources(self.pod), !containers().any(has_resources));
        if (is_shared || is_bare)
            && range("default")
                .chain(range("defaultRequest"))
                .next()
                .is_none()
        {
            return (None, None);
        }
        let is_limited = containers().all(|one| self.amount(one, "limits", sizes.name).is_some());
        let (mut request, mut limit) = match (is_shared, self.is_guaranteed()) {
            // The pod's own requests may be all taken.
            (true, _) => (Quantity(0), sizes.limit),
            (_, true) => (sizes.guaranteed, sizes.guaranteed),
            (_, false) => (sizes.request, sizes.limit),
        };
        let is_tight = |side, amount| self.room(side, true).is_some_and(|room| room < amount);
        if is_tight("limits", limit) || is_tight("requests", request) {
            limit = sizes.least;
        }
        let least = range("min").max().unwrap_or_default();
        let most = range("max").chain(stated(self.pod, "limits", sizes.name));
        limit = most.fold(limit, Quantity::min).max(least);
        request = request.max(least).min(limit);
        if let Some(Quantity(ratio @ 1..)) = range("maxLimitRequestRatio").min() {
            // The limit comes down first, since a request takes room on the node.
            let allowed = Quantity(request.0.saturating_mul(ratio) / 1000);
            limit = limit.min(allowed.max(sizes.least)).max(request);
            request = request.max(Quantity(limit.0.saturating_mul(1000).div_ceil(ratio)));
        }
        (Some(request), is_limited.then_some(limit))
    }

    /// Whether the pod is `Guaranteed` by the amounts of its containers.
    fn is_guaranteed(&self) -> bool {
        let is_fixed = |container, name| {
            let limit = self.amount(container, "limits", name);
            limit.is_some() && self.amount(container, "requests", name) == limit
        };
        !has_resources(self.pod)
            && own_containers(self.pod)
                .all(|one| is_fixed(one, CPU.name) && is_fixed(one, MEMORY.name))
    }

    /// A container's request or limit, once the server has filled in the defaults.
    fn amount(&self, container: &Value, side: &str, name: &str) -> Option<Quantity> {
        let default = |field| self.ranges("Container", field, name).min();
        let default_request = || default("defaultRequest").filter(|_| side == "requests");
        (stated(container, side, name).or(stated(container, "limits", name)))
            .or_else(default_request)
            .or_else(|| default("default"))
    }

    fn is_in_range(&self, amount: Quantity) -> bool {
        let range = |field| self.ranges("Container", field, self.sizes.name);
        range("min").all(|least| least <= amount) && range("max").all(|most| amount <= most)
    }

    /// The values of `field` for the resource `name`, in the LimitRanges' entries of this `kind`.
    fn ranges(&self, kind: &str, field: &str, name: &str) -> impl Iterator<Item = Quantity> {
        let all = (self.policies.iter()).flat_map(|policy| entries(&policy["spec"], "limits"));
        let of_kind = all.filter(move |entry| entry["type"] == kind);
        of_kind.filter_map(move |entry| Quantity::of(&entry[field][name]))
    }

    /// The most of the `side` that the pod's own containers take at one time.
    fn taken(&self, pod: &Value, side: &str) -> u64 {
        let amount = |one| {
            self.amount(one, side, self.sizes.name)
                .unwrap_or_default()
                .0
        };
        let (ending, lasting): (Vec<_>, Vec<_>) = own_containers(pod).partition(|one| {
            one["restartPolicy"] != "Always"
                && entries(pod, "initContainers").any(|init| init == *one)
        });
        let beside = lasting
            .iter()
            .filter(|one| one["restartPolicy"] == "Always");
        let longest = ending.into_iter().map(amount).max().unwrap_or_default();
        let starting = beside
            .copied()
            .map(amount)
            .fold(longest, u64::saturating_add);
        starting.max(lasting.into_iter().map(amount).fold(0, u64::saturating_add))
    }

    /// How much of the `side` is left for each sidecar. With `for_new_pods`, the install's own
    /// containers must fit a quota once more, as they must at an install or a rollout.
    fn room(&self, side: &str, for_new_pods: bool) -> Option<Quantity> {
        let name = self.sizes.name;
        let neighbours = self.neighbours.iter();
        let neighbours =
            neighbours.filter_map(|one| Some((workload::pod_spec(one)?, workload::replicas(one))));
        let (mut count, mut needed) = (0_u64, 0_u64);
        for (pod, replicas) in neighbours.chain([(self.pod, self.replicas)]) {
            count = count.saturating_add(replicas);
            needed = needed.saturating_add(self.taken(pod, side).saturating_mul(replicas));
        }
        let needed = if for_new_pods { needed } else { 0 };
        // A bare name in a quota stands for the requests.
        let keys = [
            Some(format!("{side}.{name}")),
            (side == "requests").then(|| name.into()),
        ];
        let quotas = self.policies.iter().flat_map(|policy| {
            keys.iter().flatten().filter_map(move |key| {
                let hard = Quantity::of(&policy["spec"]["hard"][key])?;
                let used = Quantity::of(&policy["status"]["used"][key]).unwrap_or_default();
                Some(hard.0.saturating_sub(used.0).saturating_sub(needed) / count)
            })
        });
        let pods = self.ranges("Pod", "max", name);
        let pods = pods.map(|most| most.0.saturating_sub(self.taken(self.pod, side)));
        quotas.chain(pods).min().map(Quantity)
    }
}

/// Whether a pod or a container states any amount that counts for its QoS class.
fn has_resources(holder: &Value) -> bool {
    let states = |side| {
        [CPU.name, MEMORY.name]
            .into_iter()
            .any(|name| stated(holder, side, name).is_some())
    };
    states("requests") || states("limits")
}

fn stated(holder: &Value, side: &str, name: &str) -> Option<Quantity> {
    Quantity::of(&holder["resources"][side][name]).filter(|amount| amount.0 > 0)
}
