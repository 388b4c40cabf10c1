//! Names for the safety rules, so that the simulation can take each out and see events go wrong.
//! Outside tests every safeguard holds, and the checks compile to nothing.

/// One rule on which the guarantee rests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Safeguard {
    FenceAfterRestart,
    FenceAfterScopeChange,
    FenceAfterEviction,
    FenceRefusesItsOwnRevision,
    EntriesOnlyWiden,
    EntriesSpanTheirOwnRevision,
    EntriesKeepInheritedDoubt,
    CursorMovesOnRelease,
    DoubtfulEventExpires,
    BookmarkAtLowestCursor,
    BookmarkCoversWhatWasSent,
    BookmarkCoversInheritedDoubt,
}

#[cfg(test)]
thread_local! {
    pub(super) static REMOVED: std::cell::Cell<Option<Safeguard>> = const { std::cell::Cell::new(None) };
}

impl Safeguard {
    #[cfg(not(test))]
    pub(super) const fn holds(self) -> bool {
        true
    }

    #[cfg(test)]
    pub(super) fn holds(self) -> bool {
        REMOVED.get() != Some(self)
    }
}
