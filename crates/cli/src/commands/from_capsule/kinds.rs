//! The kinds that an entry shares, each by its name: the gateway's chart grants its account the
//! reading of each, and takes neither a wildcard nor a namespaced kind.

use corral_api::{GroupResource, ResourcePattern};
use corral_manifest::Object;
use corral_rbac::{Catalog, Resource};

/// The built-in kinds, and those of the input's CRDs.
pub(super) struct Kinds {
    catalog: Catalog,
    has_crds: bool,
    keep_wildcards: bool,
}

impl Kinds {
    pub(super) fn new(crds: &[Object], keep_wildcards: bool) -> Self {
        let mut catalog = Catalog::builtin();
        crds.iter().for_each(|crd| catalog.add_crd(crd.value()));
        Self {
            catalog,
            has_crds: !crds.is_empty(),
            keep_wildcards,
        }
    }

    /// What to write for `pattern`, and why that may be less than it matched.
    pub(super) fn name(
        &self,
        pattern: &ResourcePattern,
    ) -> (Vec<ResourcePattern>, Option<&'static str>) {
        let mut known = self
            .catalog
            .iter()
            .filter(|known| pattern.matches(&GroupResource::new(&known.group, &known.name)))
            .peekable();
        // The group of a CRD always holds a dot.
        let may_be_custom = pattern.group().contains(['.', '*']);
        let unknown = may_be_custom && known.peek().is_none();
        let named: Vec<_> = known
            .filter(|known| can_be_shared(known))
            .filter_map(|known| spell(known).parse().ok())
            .collect();
        match pattern.to_string().contains('*') {
            true if self.keep_wildcards => (vec![pattern.clone()], None),
            false if unknown => (vec![pattern.clone()], None),
            true if may_be_custom
                && !self.has_crds
                && !self.catalog.is_builtin_group(pattern.group()) =>
            {
                (
                    named,
                    Some(
                        "only the built-in kinds that it matches are named; add your CRDs to the input, or pass --keep-wildcards, which the chart refuses",
                    ),
                )
            }
            _ if named.is_empty() => (
                named,
                Some("it matches no cluster-scoped kind that can be listed and watched"),
            ),
            _ => (named, None),
        }
    }
}

fn can_be_shared(resource: &Resource) -> bool {
    !resource.namespaced && resource.verbs.iter().any(|verb| verb == "watch")
}

fn spell(resource: &Resource) -> String {
    match resource.group.as_str() {
        "" => format!("core/{}", resource.name),
        group => format!("{group}/{}", resource.name),
    }
}
