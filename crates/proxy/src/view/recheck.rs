//! Keeps open watches true to the caller's access, which the server checks only when they open.
//!
//! One rules review covers every watched resource of a namespace, and the reviews of a round are
//! spread over the interval. Only an access review, which asks the real authorizer, changes a view.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use corral_api::{Rules, Status, Verb};
use corral_scope::{Access, FAN_OUT, Reader};
use corral_upstream::Client;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    layout::{Layout, Split},
    tenants::{Tenant, Tenants},
    viewpoint::{Notice, Viewpoint},
};

/// A new namespace usually gets its RoleBindings a moment after it appears.
const NEWCOMER_PAUSES: [Duration; 5] = [
    Duration::ZERO,
    Duration::from_millis(200),
    Duration::from_millis(400),
    Duration::from_millis(800),
    Duration::from_secs(2),
];
/// Where rules reviews are incomplete, a grant can only be found resource by resource, so that is
/// done in every round only for this many namespaces, in turn.
const BLIND_CHECKS: usize = 100;

/// Runs for as long as the identity is remembered.
pub(super) async fn run(tenants: Arc<Tenants>, tenant: Arc<Tenant>) {
    let poll = async {
        let mut failing = false;
        for number in 0.. {
            let next = Instant::now() + tenants.recheck_interval;
            let watched = tenant.watched();
            let outcome = round(
                &tenant.reviewer(),
                &watched,
                tenants.recheck_interval,
                number,
            )
            .await;
            match &outcome {
                Err(status) if status.code == 401 => watched.iter().for_each(|viewpoint| {
                    viewpoint.notices.send_replace(Notice::Unverifiable);
                }),
                Err(status) if !failing => {
                    tracing::warn!("cannot check whether open watches are still allowed: {status}")
                }
                _ => {}
            }
            failing = outcome.is_err();
            drop(watched);
            sleep_until(next).await;
            if tenants.forget_idle(&tenant) {
                break;
            }
        }
    };
    let follow = tenants.scopes.on_change(|| {
        for viewpoint in tenant.watched() {
            catch_up(&tenant, &viewpoint);
        }
    });
    tokio::select! {
        () = poll => {}
        () = follow => {}
    }
}

/// Brings a watched view in step with its scope.
pub(super) fn catch_up(tenant: &Tenant, viewpoint: &Arc<Viewpoint>) {
    viewpoint.layout();
    let newcomers = viewpoint.take_newcomers();
    if !newcomers.is_empty() || viewpoint.doubts_reach() {
        tokio::spawn(welcome(tenant.reviewer(), viewpoint.clone(), newcomers));
    }
}

/// Looks at once at the parts that have joined the scope. What fails here, a round finds.
async fn welcome(client: Client, viewpoint: Arc<Viewpoint>, mut newcomers: Vec<String>) {
    for pause in NEWCOMER_PAUSES {
        sleep(pause).await;
        if viewpoint.doubts_reach()
            && let Err(status) = viewpoint.learn_reach(&client, Duration::ZERO).await
        {
            tracing::debug!("cannot check for a cluster-wide right: {status}");
        }
        let (layout, _) = viewpoint.layout();
        newcomers.retain(|part| {
            viewpoint.access(part) == Some(Access::Excluded)
                && layout.reader(part) == Reader::Caller
        });
        let checks = stream::iter(&newcomers).for_each_concurrent(FAN_OUT, async |part| {
            if let Err(status) = check(&client, &viewpoint, &layout, part).await {
                tracing::debug!("cannot check access to {part}: {status}");
            }
        });
        checks.await;
    }
}

async fn round(
    client: &Client,
    watched: &[Arc<Viewpoint>],
    interval: Duration,
    number: usize,
) -> Result<(), Status> {
    let start = Instant::now();
    let mut namespaces: BTreeMap<String, Vec<(&Viewpoint, Arc<Layout>)>> = BTreeMap::new();
    for viewpoint in watched {
        viewpoint.learn_reach(client, Duration::ZERO).await?;
        let (layout, _) = viewpoint.layout();
        // A part that no read has reached is in no stream.
        for part in layout
            .parts
            .iter()
            .filter(|part| viewpoint.access(part) != Some(Access::Untried))
            .filter(|part| layout.reader(part) == Reader::Caller)
        {
            match layout.split {
                Split::Whole | Split::ByName => check(client, viewpoint, &layout, part).await?,
                _ => namespaces
                    .entry(part.clone())
                    .or_default()
                    .push((viewpoint, layout.clone())),
            }
        }
    }
    let count = namespaces.len();
    let turns = count.div_ceil(BLIND_CHECKS);
    let reviews = stream::iter(namespaces.iter().enumerate()).map(Ok);
    reviews
        .try_for_each_concurrent(FAN_OUT, async |(index, (namespace, views))| {
            // The last tenth of the interval is left for the answers.
            sleep_until(start + interval.mul_f64(0.9 * index as f64 / count as f64)).await;
            let rules = client.rules(namespace).await?;
            let blind = rules.incomplete && index % turns == number % turns;
            for (viewpoint, layout) in views {
                let included = viewpoint.access(namespace) == Some(Access::Included);
                if included != allow(&rules, viewpoint, layout, namespace, included)
                    || (blind && !included)
                {
                    check(client, viewpoint, layout, namespace).await?;
                }
            }
            Ok(())
        })
        .await
}

/// To stay in a stream, a part must be watchable. To join one, it must be listable too, as a
/// single Namespace is by its watch.
fn needed(layout: &Layout, included: bool) -> &'static [Verb] {
    if included || layout.split == Split::NamespaceObjects {
        &[Verb::Watch]
    } else {
        &[Verb::Watch, Verb::List]
    }
}

fn allow(
    rules: &Rules,
    viewpoint: &Viewpoint,
    layout: &Layout,
    part: &str,
    included: bool,
) -> bool {
    needed(layout, included)
        .iter()
        .all(|verb| rules.allow(&viewpoint.topic.action(*verb, layout.split, part)))
}

/// Asks the authorizer about one part, and makes the view agree.
async fn check(
    client: &Client,
    viewpoint: &Viewpoint,
    layout: &Layout,
    part: &str,
) -> Result<(), Status> {
    let included = layout.split == Split::Whole || viewpoint.access(part) == Some(Access::Included);
    for verb in needed(layout, included) {
        if !client
            .can_i(&viewpoint.topic.action(*verb, layout.split, part))
            .await?
        {
            if included {
                viewpoint.revoke(layout, part);
            }
            return Ok(());
        }
    }
    if !included {
        viewpoint.with(|history| history.observe(part, true));
    }
    Ok(())
}
