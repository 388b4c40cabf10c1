//! The options of a list or a watch, refused where the API server refuses them.

use std::time::Duration;

use crate::{Query, Revision, Status};

/// Which state of the store a read may return.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// The current one.
    Latest,
    /// Whatever the server has at hand.
    Any,
    /// That revision or a later one.
    AtLeast(Revision),
    /// That revision.
    Exact(Revision),
}

impl Freshness {
    /// The revision that it names, if any.
    pub fn revision(self) -> Option<Revision> {
        match self {
            Self::Latest | Self::Any => None,
            Self::AtLeast(revision) | Self::Exact(revision) => Some(revision),
        }
    }

    /// `query`, asking for this freshness.
    pub fn apply(self, query: Query) -> Query {
        let (revision, rule) = match self {
            Self::Latest => return query,
            Self::Any => return query.with("resourceVersion", 0),
            Self::AtLeast(revision) => (revision, "NotOlderThan"),
            Self::Exact(revision) => (revision, "Exact"),
        };
        query
            .with("resourceVersion", revision)
            .with("resourceVersionMatch", rule)
    }
}

/// What a list asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListOptions {
    /// The state to read.
    pub freshness: Freshness,
    /// The most items to return.
    pub limit: Option<usize>,
    /// The token of the page before.
    pub continue_token: Option<String>,
}

impl ListOptions {
    /// The parameters that [`ListOptions`] and [`WatchOptions`] stand for.
    pub const PARAMETERS: &[&str] = &[
        "allowWatchBookmarks",
        "continue",
        "limit",
        "resourceVersion",
        "resourceVersionMatch",
        "sendInitialEvents",
        "timeoutSeconds",
        "watch",
    ];

    /// Everything, in one page.
    pub fn whole(freshness: Freshness) -> Self {
        Self {
            freshness,
            limit: None,
            continue_token: None,
        }
    }

    /// Reads the options of a list.
    pub fn parse(query: &Query) -> Result<Self, Status> {
        let limit = positive(query, "limit")?.and_then(|limit| usize::try_from(limit).ok());
        // A list has no use for a timeout, but the server reads it all the same.
        positive(query, "timeoutSeconds")?;
        let continue_token = query.get("continue").filter(|token| !token.is_empty());
        let rule = query.text("resourceVersionMatch");
        if query.get("sendInitialEvents").is_some() {
            return Err(invalid("sendInitialEvents is forbidden for list"));
        }
        if !rule.is_empty() && continue_token.is_some() {
            return Err(invalid(
                "resourceVersionMatch is forbidden when continue is provided",
            ));
        }
        let freshness = match (version(query)?, rule) {
            (Freshness::AtLeast(_), "") if continue_token.is_some() => {
                return Err(Status::new(
                    400,
                    "a resourceVersion cannot be given with continue",
                ));
            }
            (Freshness::AtLeast(revision), "") if limit.is_some() => Freshness::Exact(revision),
            (Freshness::AtLeast(revision), "Exact") => Freshness::Exact(revision),
            (Freshness::Latest, "Exact" | "NotOlderThan") => {
                return Err(invalid(
                    "resourceVersionMatch is forbidden unless resourceVersion is provided",
                ));
            }
            (Freshness::Any, "Exact") => {
                return Err(invalid(
                    "resourceVersionMatch \"Exact\" is forbidden for resourceVersion \"0\"",
                ));
            }
            (freshness, "" | "NotOlderThan") => freshness,
            _ => {
                return Err(invalid(
                    "resourceVersionMatch must be Exact or NotOlderThan",
                ));
            }
        };
        // The server's cache answers "any" in one piece.
        let limit = limit.filter(|_| freshness != Freshness::Any || continue_token.is_some());
        Ok(Self {
            freshness,
            limit,
            continue_token: continue_token.map(str::to_owned),
        })
    }
}

/// Where a watch begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchStart {
    /// With the changes after this revision.
    After(Revision),
    /// With the next change.
    Now,
    /// With an ADDED event for each object, and nothing to mark their end.
    Existing(Freshness),
    /// With an ADDED event for each object, then a bookmark that marks their end.
    StreamingList(Freshness),
}

impl WatchStart {
    /// The state of the store that the watch goes on from.
    pub fn freshness(self) -> Freshness {
        match self {
            Self::After(revision) => Freshness::Exact(revision),
            Self::Now => Freshness::Latest,
            Self::Existing(freshness) | Self::StreamingList(freshness) => freshness,
        }
    }
}

/// What a watch asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WatchOptions {
    /// Where it begins.
    pub start: WatchStart,
    /// Whether the client understands bookmarks.
    pub bookmarks: bool,
    /// When it ends.
    pub timeout: Option<Duration>,
}

impl WatchOptions {
    /// Reads the options of a watch.
    pub fn parse(query: &Query) -> Result<Self, Status> {
        let initial = query.flag("sendInitialEvents");
        match (initial, query.text("resourceVersionMatch")) {
            (None, "") | (Some(_), "NotOlderThan") => {}
            (None, _) => {
                return Err(invalid(
                    "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
                ));
            }
            (Some(_), _) => {
                return Err(invalid(
                    "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan",
                ));
            }
        }
        if initial.is_some() && !query.text("continue").is_empty() {
            return Err(invalid(
                "resourceVersionMatch is forbidden when continue is provided",
            ));
        }
        // A watch has no use for a limit, but the server reads it all the same.
        positive(query, "limit")?;
        let bookmarks = query.flag("allowWatchBookmarks") == Some(true);
        let start = match (initial, version(query)?) {
            (Some(true), freshness) if bookmarks => WatchStart::StreamingList(freshness),
            (Some(true), freshness) => WatchStart::Existing(freshness),
            (_, Freshness::AtLeast(revision)) => WatchStart::After(revision),
            (Some(false), _) => WatchStart::Now,
            (None, freshness) => WatchStart::Existing(freshness),
        };
        // The cap keeps a deadline from overflowing the clock.
        let seconds = positive(query, "timeoutSeconds")?.map(|n| n.min(u32::MAX.into()));
        Ok(Self {
            start,
            bookmarks,
            timeout: seconds.map(Duration::from_secs),
        })
    }
}

fn version(query: &Query) -> Result<Freshness, Status> {
    match query.text("resourceVersion") {
        "" => Ok(Freshness::Latest),
        "0" => Ok(Freshness::Any),
        text => Revision::parse(text)
            .map(Freshness::AtLeast)
            .ok_or_else(|| {
                Status::new(
                    400,
                    format!("invalid resource version {text:?}: not a number"),
                )
            }),
    }
}

fn positive(query: &Query, name: &str) -> Result<Option<u64>, Status> {
    let Some(text) = query.get(name) else {
        return Ok(None);
    };
    let number: i64 = text
        .parse()
        .map_err(|_| Status::new(400, format!("{name} must be a number, not {text:?}")))?;
    Ok(u64::try_from(number).ok().filter(|number| *number > 0))
}

fn invalid(cause: &str) -> Status {
    Status::new(
        422,
        format!("ListOptions.meta.k8s.io \"\" is invalid: {cause}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEVEN: Revision = Revision(7);

    #[test]
    fn each_version_mode_of_a_list_is_understood() {
        for (query, expected) in [
            ("limit=5", Ok((Freshness::Latest, Some(5)))),
            ("limit=-1", Ok((Freshness::Latest, None))),
            ("resourceVersion=0&limit=5", Ok((Freshness::Any, None))),
            ("resourceVersion=7", Ok((Freshness::AtLeast(SEVEN), None))),
            (
                "resourceVersion=7&limit=5",
                Ok((Freshness::Exact(SEVEN), Some(5))),
            ),
            (
                "resourceVersion=7&limit=5&resourceVersionMatch=NotOlderThan",
                Ok((Freshness::AtLeast(SEVEN), Some(5))),
            ),
            ("resourceVersion=7&continue=x", Err(400)),
            ("resourceVersion=x", Err(400)),
            ("limit=x", Err(400)),
            ("resourceVersionMatch=Exact", Err(422)),
            ("resourceVersion=0&resourceVersionMatch=Exact", Err(422)),
            ("sendInitialEvents=true", Err(422)),
        ] {
            let found = ListOptions::parse(&Query::parse(query));
            assert_eq!(
                found.map(|o| (o.freshness, o.limit)).map_err(|s| s.code),
                expected,
                "{query}"
            );
        }
    }

    #[test]
    fn each_start_of_a_watch_is_understood() {
        let initial = "resourceVersionMatch=NotOlderThan&sendInitialEvents";
        for (query, expected) in [
            (String::new(), Ok(WatchStart::Existing(Freshness::Latest))),
            ("resourceVersion=7".into(), Ok(WatchStart::After(SEVEN))),
            (format!("{initial}=false"), Ok(WatchStart::Now)),
            (
                format!("{initial}=true&resourceVersion=0"),
                Ok(WatchStart::Existing(Freshness::Any)),
            ),
            (
                format!("{initial}=true&allowWatchBookmarks=1&resourceVersion=7"),
                Ok(WatchStart::StreamingList(Freshness::AtLeast(SEVEN))),
            ),
            ("sendInitialEvents=true".into(), Err(422)),
            (format!("{initial}=true&continue=x"), Err(422)),
            ("limit=x".into(), Err(400)),
        ] {
            let found = WatchOptions::parse(&Query::parse(&query));
            assert_eq!(
                found.map(|o| o.start).map_err(|s| s.code),
                expected,
                "{query}"
            );
        }
    }
}
