//! Sets of rights. `covers` answers as the server's escalation check does and `allows` as its
//! authorizer does. No operation yields a right that its inputs did not grant.

use std::collections::{BTreeSet, btree_set};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{PolicyRule, Right, Target};

/// An ordered set of rights. It is serialized as the `rules` of a role.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rights(BTreeSet<Right>);

impl Rights {
    /// Everything that the rules grant.
    pub fn from_rules(rules: &[PolicyRule]) -> Self {
        rules.iter().flat_map(PolicyRule::rights).collect()
    }

    /// The rights in order of group, resource, name and verb; URLs last.
    pub fn iter(&self) -> btree_set::Iter<'_, Right> {
        self.0.iter()
    }

    /// How many rights there are, a wildcard counting as one.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether nothing is granted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds one right.
    pub fn insert(&mut self, right: Right) {
        self.0.insert(right);
    }

    /// Whether the set has this very right, as spelled.
    pub fn contains(&self, right: &Right) -> bool {
        self.0.contains(right)
    }

    /// Whether a holder of these rights may grant `right`. Only a wildcard covers a wildcard.
    pub fn covers(&self, right: &Right) -> bool {
        self.0.contains(right) || self.covers_by_another(right)
    }

    /// Whether a holder of these rights may grant all of `other`.
    pub fn covers_all(&self, other: &Self) -> bool {
        other.iter().all(|right| self.covers(right))
    }

    /// Whether the authorizer lets a holder make this request. A request for a collection has the
    /// empty name, so a rule for `resourceNames: [""]` allows it.
    pub fn allows(&self, request: &Right) -> bool {
        self.covers(&request.clone().named(request.name().unwrap_or_default()))
    }

    /// Whether some right here, other than `right` itself, covers it.
    pub(crate) fn covers_by_another(&self, right: &Right) -> bool {
        let covers = |own: &Right| own != right && own.covers(right);
        let Target::Resource {
            group,
            resource,
            name,
        } = &right.target
        else {
            return self.0.range(Right::url("", "")..).any(covers);
        };
        let any_parent = right.subresource().map(|sub| format!("*/{sub}"));
        let resources = [Some(resource.as_str()), Some("*"), any_parent.as_deref()];
        let on = |first: Right| {
            self.0
                .range(&first..)
                .take_while(|own| own.target == first.target)
                .any(covers)
        };
        [group, "*"].into_iter().any(|group| {
            resources.into_iter().flatten().any(|resource| {
                on(Right::new("", group, resource))
                    || name
                        .as_ref()
                        .is_some_and(|name| on(Right::new("", group, resource).named(name)))
            })
        })
    }

    /// The rights that `held` does not cover. A wildcard that is partly held stays whole.
    #[must_use]
    pub fn subtract(&self, held: &Self) -> Self {
        self.filter(|right| !held.covers(right))
    }

    /// The widest rights that both sets cover: a wildcard narrows to what the other side names.
    #[must_use]
    pub fn intersect(&self, other: &Self) -> Self {
        let (mut both, rest) = self.partition(|right| other.covers(right));
        both.extend(
            rest.iter()
                .flat_map(|right| other.iter().filter_map(|theirs| right.meet(theirs))),
        );
        both
    }

    /// The rights of either set.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    /// The rights that pass the test.
    #[must_use]
    pub fn filter(&self, mut keep: impl FnMut(&Right) -> bool) -> Self {
        self.iter().filter(|right| keep(right)).cloned().collect()
    }

    /// The rights that pass the test, and those that don't.
    pub fn partition(&self, test: impl FnMut(&Right) -> bool) -> (Self, Self) {
        self.iter().cloned().partition(test)
    }
}

impl Serialize for Rights {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.to_rules().serialize(output)
    }
}

impl<'de> Deserialize<'de> for Rights {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self::from_rules(&Vec::deserialize(input)?))
    }
}

impl FromIterator<Right> for Rights {
    fn from_iter<I: IntoIterator<Item = Right>>(rights: I) -> Self {
        Self(rights.into_iter().collect())
    }
}

impl Extend<Right> for Rights {
    fn extend<I: IntoIterator<Item = Right>>(&mut self, rights: I) {
        self.0.extend(rights);
    }
}

impl IntoIterator for Rights {
    type Item = Right;
    type IntoIter = btree_set::IntoIter<Right>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Rights {
    type Item = &'a Right;
    type IntoIter = btree_set::Iter<'a, Right>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
