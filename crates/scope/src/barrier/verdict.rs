//! Whether one write may go ahead, given what each of its client's views says.

use std::time::Duration;

use corral_api::Revision;

use crate::watch::Safeguard;

/// How long a write waits to learn that a namespace which is joining has no objects. It is longer
/// than the cache of a closed watch is remembered.
const PATIENCE: Duration = Duration::from_millis(2500);
/// How long after one cache got a namespace's objects the right to read another resource may come.
pub(crate) const LATE_RIGHT: Duration = Duration::from_secs(3);

/// Why writes to a namespace are refused, the gravest last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// Some cache has not been sent a change of the namespace, or has had no time to take it in.
    CatchingUp,
    /// The client lost a right to read there, so a cache is stale.
    Suspended,
    /// A cache was told that the namespace's objects are deleted, although they only left the scope.
    Departed,
}

impl Hold {
    /// Its name in metrics and logs.
    pub fn label(self) -> &'static str {
        match self {
            Self::CatchingUp => "catching_up",
            Self::Suspended => "forbidden",
            Self::Departed => "departed",
        }
    }

    /// The cause, as a clause in which "it" is the namespace.
    pub fn cause(self) -> &'static str {
        match self {
            Self::CatchingUp => "the client's watches are still catching up with it",
            Self::Suspended => {
                "the client may not list and watch there; restore its RoleBinding, or take the namespace out of the scope"
            }
            Self::Departed => {
                "it has left the scope, and the client's caches take its objects for deleted"
            }
        }
    }
}

/// What one view knows of its client's caches of one namespace.
#[derive(Debug, Clone, Copy, Default)]
pub struct Readiness {
    pub(crate) is_shown: bool,
    /// Whether the view is of a namespaced resource, and does not show the namespace.
    pub(crate) is_missing: bool,
    pub(crate) is_suspended: bool,
    pub(crate) has_departed: bool,
    /// Since when some cache has not been sent the namespace's last change.
    pub(crate) behind_since: Option<Duration>,
    /// Since when an access review for the namespace has been due.
    pub(crate) undecided_since: Option<Duration>,
    pub(crate) settling: Option<Settling>,
}

impl Readiness {
    /// Whether the view shows the namespace.
    pub fn is_shown(&self) -> bool {
        self.is_shown
    }
}

/// The time in which a client takes in the objects that one cache was sent.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Settling {
    pub(crate) since: Duration,
    pub(crate) until: Duration,
    /// The version of the oldest of those objects.
    pub(crate) oldest: Revision,
}

/// What becomes of a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It goes to the server.
    Pass,
    /// Ask again soon. It passes if the namespace turns out to have nothing that the caches lacked.
    Wait,
    /// It is refused.
    Refuse(Hold),
}

impl Verdict {
    /// `first_write` is the version of the client's first recent write to the namespace. If no
    /// object is older than that, the namespace is new and the client has filled it itself.
    pub fn of(views: &[Readiness], first_write: Option<Revision>, now: Duration) -> Self {
        let is_shown = views.iter().any(|view| view.is_shown);
        let is_missing = views.iter().any(|view| view.is_missing);
        let wait = |since: Option<Duration>| match since {
            None => Self::Pass,
            Some(since) if now < since + PATIENCE => Self::Wait,
            Some(_) => Self::Refuse(Hold::CatchingUp),
        };
        let refuse = |applies: bool, hold| {
            if applies {
                Self::Refuse(hold)
            } else {
                Self::Pass
            }
        };
        let verdicts = views.iter().flat_map(|view| {
            let is_foreign = |one: &Settling| first_write.is_none_or(|first| one.oldest < first);
            let settling = view.settling.filter(is_foreign);
            let settles = settling.is_some_and(|one| now < one.until);
            let awaits_right =
                is_missing && settling.is_some_and(|one| now < one.since + LATE_RIGHT);
            [
                (Safeguard::WritesWaitForEveryCache, wait(view.behind_since)),
                (
                    Safeguard::WritesWaitForAccessReviews,
                    wait(view.undecided_since.filter(|_| is_shown)),
                ),
                (
                    Safeguard::WritesWaitForSettling,
                    refuse(settles, Hold::CatchingUp),
                ),
                (
                    Safeguard::WritesWaitForLateRights,
                    refuse(awaits_right && view.is_shown, Hold::CatchingUp),
                ),
                (
                    Safeguard::SuspensionRefusesWrites,
                    refuse(view.is_suspended, Hold::Suspended),
                ),
                (
                    Safeguard::DepartureRefusesWrites,
                    refuse(view.has_departed, Hold::Departed),
                ),
            ]
        });
        let verdicts = verdicts.filter_map(|(safeguard, one)| safeguard.holds().then_some(one));
        verdicts.max().unwrap_or(Self::Pass)
    }
}
