//! Which shards a caller is shown, and since when.

use std::collections::BTreeMap;

use corral_api::Revision;

use super::safeguard::Safeguard;

/// Whether a shard is in what the caller has been shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inclusion {
    /// No read has reached it yet.
    Untried,
    /// It is.
    Included,
    /// It is, but it answers 403 now. Clients keep its objects as they were until it returns.
    Suspended,
    /// It is not: it answered 403, or it came into the scope later and has not been tried.
    Excluded,
}

impl Inclusion {
    /// Whether the caller was last found to lack the right to read the shard.
    pub fn is_unread(self) -> bool {
        matches!(self, Self::Excluded | Self::Suspended)
    }
}

/// How a view is put together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Membership<'a> {
    /// From one cluster-wide request. The filter passes these namespaces, and whatever the patterns
    /// with this digest match.
    Filtered(u64, &'a [String]),
    /// From one request for each of these shards.
    Shards(&'a [String]),
}

/// What happened to one shard.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// It came into the scope, and the caller's rights there are not known yet.
    Proposed,
    /// The caller is shown it from now on.
    Joined,
    /// The caller is no longer shown it.
    Left,
    /// The caller lost the right to read it.
    Suspended,
    /// The caller has that right again.
    Returned,
}

/// The shards whose objects one client has, each with the generation in which it joined the view.
pub(super) type Holdings = BTreeMap<String, u64>;

#[derive(Debug, Clone, Copy)]
pub(super) struct Member {
    pub(super) inclusion: Inclusion,
    /// The generation in which it last joined, or 0 if it has been there from the start.
    pub(super) joined: u64,
    /// The highest version that had been handed out by then. A client at or below it lacks the shard.
    mark: Option<Revision>,
}

impl Member {
    fn new(inclusion: Inclusion) -> Self {
        Self {
            inclusion,
            joined: 0,
            mark: None,
        }
    }

    /// Whether a complete cache has its objects.
    pub(super) fn is_shown(&self) -> bool {
        self.inclusion != Inclusion::Excluded
    }

    /// Whether a client that holds `revision` got that version before this shard joined.
    pub(super) fn joined_after(&self, revision: Revision) -> bool {
        Some(revision) <= self.mark && Safeguard::EarlierVersionLacksNewShard.holds()
    }
}

/// The shards of one view.
///
/// Invariants:
/// - `generation` counts every [`Change`] but `Proposed`, and every new epoch.
/// - Every version that was handed out before the last join or departure is at most `changed_at`.
#[derive(Debug, Default)]
pub(super) struct Members {
    pub(super) shards: BTreeMap<String, Member>,
    pub(super) generation: u64,
    /// The generation of the last join or departure.
    pub(super) reshaped: u64,
    pub(super) changed_at: Option<Revision>,
    /// The digest of the filter's patterns, if the view is filtered.
    pub(super) filter: Option<u64>,
    aligned: bool,
}

impl Members {
    /// Takes in the scope as it is now. `None` if the view is put together in another way than
    /// before, so that no open stream can follow. `high` is the highest version handed out.
    pub(super) fn align(
        &mut self,
        membership: Membership,
        high: Revision,
    ) -> Option<Vec<(String, Change)>> {
        let (filter, names) = match membership {
            Membership::Filtered(digest, names) => (Some(digest), names),
            Membership::Shards(names) => (None, names),
        };
        let is_first = !std::mem::replace(&mut self.aligned, true);
        if std::mem::replace(&mut self.filter, filter) != filter || is_first {
            let fresh = Member::new(filter.map_or(Inclusion::Untried, |_| Inclusion::Included));
            self.shards = names.iter().map(|name| (name.clone(), fresh)).collect();
            return is_first.then(Vec::new);
        }
        let (mut old, mut changes) = (std::mem::take(&mut self.shards), Vec::new());
        for name in names {
            if let Some((name, member)) = old.remove_entry(name) {
                self.shards.insert(name, member);
                continue;
            }
            // It starts excluded, so a namespace that the caller cannot read comes and goes unseen.
            (self.shards).insert(name.clone(), Member::new(Inclusion::Excluded));
            let joined = filter.and_then(|_| self.observe(name, Inclusion::Included, high));
            changes.push((name.clone(), joined.unwrap_or(Change::Proposed)));
        }
        for (name, _) in old.into_iter().filter(|(_, member)| member.is_shown()) {
            self.count(Change::Left, high);
            changes.push((name, Change::Left));
        }
        Some(changes)
    }

    /// Takes what a read or an access review found of `shard`. Only a shard that the caller has
    /// been shown can be suspended; any other is excluded instead.
    pub(super) fn observe(
        &mut self,
        shard: &str,
        found: Inclusion,
        high: Revision,
    ) -> Option<Change> {
        use Inclusion::{Excluded, Included, Suspended, Untried};
        let member = self.shards.get_mut(shard)?;
        let (inclusion, change) = match (member.inclusion, found) {
            (Untried | Excluded, Suspended) => (Excluded, None),
            (Excluded, Included) => (found, Some(Change::Joined)),
            (Suspended, Included) => (found, Some(Change::Returned)),
            (Included, Suspended) => (found, Some(Change::Suspended)),
            (Included | Suspended, Excluded) => (found, Some(Change::Left)),
            _ => (found, None),
        };
        member.inclusion = inclusion;
        if change == Some(Change::Joined) {
            (member.joined, member.mark) = (self.generation + 1, Some(high));
        }
        change.inspect(|change| self.count(*change, high))
    }

    fn count(&mut self, change: Change, high: Revision) {
        self.generation += 1;
        if matches!(change, Change::Joined | Change::Left) {
            (self.reshaped, self.changed_at) = (self.generation, Some(high));
        }
    }

    /// Forgets at which versions the shards joined, as those are of a store that is gone.
    pub(super) fn forget_versions(&mut self) {
        self.changed_at = None;
        (self.shards.values_mut()).for_each(|member| member.mark = None);
    }

    /// The shards that are shown and that pass `has`.
    pub(super) fn holdings(&self, has: impl Fn(&Member) -> bool) -> Holdings {
        let held = (self.shards.iter()).filter(|(_, member)| member.is_shown() && has(member));
        held.map(|(name, member)| (name.clone(), member.joined))
            .collect()
    }
}
