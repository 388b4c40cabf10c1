//! Gives generated objects their Argo CD sync waves. Argo CD waits for each wave to be healthy
//! before it starts the next, so an object in a later wave than the workload that needs it would
//! never be applied.

use std::collections::BTreeMap;

use corral_manifest::{Binding, Object, RoleRef, Subject, hook, sidecar};

use crate::{Phase, Phases, generate, helm};

/// The waves by which the input needs its rights.
#[derive(Default)]
pub(crate) struct Waves {
    /// The lowest wave of each subject's bindings, their roles, and the workloads that run as it.
    subjects: BTreeMap<Subject, i64>,
    /// The lowest wave of the workloads in each namespace, which share one scope ConfigMap.
    namespaces: BTreeMap<String, i64>,
}

/// Reads the waves of the input as it was given.
pub(crate) fn read(input: &[Object], home: &str) -> Waves {
    let mut waves = Waves::default();
    let synced = || input.iter().filter(|object| is_synced(object));
    if synced().all(|object| wave_of(object) == 0) {
        return waves;
    }
    let (mut roles, mut workloads) = (BTreeMap::new(), BTreeMap::new());
    for object in synced() {
        let (namespace, wave) = (object.namespace().unwrap_or(home), wave_of(object));
        if object.is_role() {
            lower(&mut roles, RoleRef::to(object, home), wave);
        } else if let Some(name) = sidecar::service_account(object.value()) {
            lower(&mut workloads, Subject::account(namespace, name), wave);
            lower(&mut waves.namespaces, namespace.into(), wave);
        }
    }
    for binding in synced().filter_map(|object| binding(object, home)) {
        for subject in &binding.subjects {
            let served = workloads.iter().filter(|(one, _)| subject.includes(one));
            let others = served.map(|(_, wave)| wave).chain(roles.get(&binding.role));
            let wave = others.copied().fold(wave_of(&binding.object), i64::min);
            lower(&mut waves.subjects, subject.clone(), wave);
        }
    }
    waves
}

/// Gives each generated object the lowest wave of what it replaces or serves. One that serves the
/// install as a whole, such as `grant`, takes the lowest wave of any subject.
pub(crate) fn assign(waves: &Waves, mut phases: Phases, home: &str) -> Phases {
    let first = waves.subjects.values().min().copied();
    // Argo CD pauses between waves, which gives a guard time to come into force.
    let before_all = first.unwrap_or(0).saturating_sub(1).to_string();
    for guard in phases[Phase::Admin]
        .iter_mut()
        .filter(|one| super::guards::is_own(one))
    {
        guard.annotate(helm::ARGO_WAVE, &before_all);
    }
    let Some(first) = first else {
        return phases;
    };
    let mut output = phases.select_mut(|phase| matches!(phase, Phase::Admin | Phase::Tenant));
    output.retain(|one| {
        generate::is_generated(one) && one.annotation(helm::ARGO_WAVE).is_none() && is_synced(one)
    });
    let (mut bound, mut roles) = (BTreeMap::new(), BTreeMap::new());
    for binding in output.iter().filter_map(|object| binding(object, home)) {
        let known = (binding.subjects.iter()).filter_map(|one| waves.subjects.get(one));
        let wave = known.copied().min().unwrap_or(first);
        bound.insert(binding.object.to_string(), wave);
        lower(&mut roles, binding.role, wave);
    }
    for object in output {
        let wave = match object.kind() {
            "ConfigMap" => waves.namespaces.get(object.namespace().unwrap_or(home)),
            _ if object.is_role() => roles.get(&RoleRef::to(object, home)),
            _ => bound.get(&object.to_string()),
        };
        match wave.copied().unwrap_or(first) {
            0 => {}
            wave => object.annotate(helm::ARGO_WAVE, &wave.to_string()),
        }
    }
    phases
}

/// The wave of `object` as Argo CD reads it: its own annotation, or else Helm's hook weight.
fn wave_of(object: &Object) -> i64 {
    let stated = |key| object.annotation(key)?.parse().ok();
    let wave = stated(helm::ARGO_WAVE).or(stated(helm::WEIGHT));
    wave.unwrap_or(0)
}

/// Whether `object` is applied among the ordinary objects. Other hooks have waves of their own.
fn is_synced(object: &Object) -> bool {
    hook::events(object).is_none_or(|events| events.split(',').any(|one| one.trim() == "Sync"))
}

fn lower<K: Ord>(waves: &mut BTreeMap<K, i64>, key: K, wave: i64) {
    let lowest = waves.entry(key).or_insert(wave);
    *lowest = wave.min(*lowest);
}

fn binding(object: &Object, home: &str) -> Option<Binding> {
    let binding = object.is_binding().then(|| object.clone())?;
    Binding::read(binding, home).ok()
}
