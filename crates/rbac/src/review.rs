//! The answer to a SelfSubjectRulesReview, as rights.

use corral_api::Rules;

use crate::{PolicyRule, Rights};

/// The rights on resources that a rules review lists.
pub fn rights_in(review: &Rules) -> Rights {
    let rules = review.resource_rules.iter().cloned();
    let rules = rules.map(|rule| PolicyRule {
        api_groups: rule.api_groups,
        resources: rule.resources,
        resource_names: rule.resource_names,
        non_resource_urls: Vec::new(),
        verbs: rule.verbs,
    });
    rules.flat_map(|rule| rule.rights()).collect()
}
