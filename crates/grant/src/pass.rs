//! One pass: survey, plan, write. A failure in one namespace does not hold up the others, and a
//! stop lets the writes that have begun finish, so no binding is left half replaced.

use std::{collections::BTreeSet, future::ready, time::Duration};

use corral_api::split_account;
use corral_scope::Policy;
use corral_upstream::{ApiError, Client};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    Change, Error, Grant, hold,
    plan::Plan,
    survey::{Survey, owners},
    write::{Writer, lacks_role},
};

const AT_ONCE: usize = 8;
/// How many passes a single run makes while writes fail for reasons that pass.
const ATTEMPTS: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(300);

/// Keeps one grant true in one cluster.
pub struct Reconciler {
    pub(crate) client: Client,
    pub(crate) grant: Grant,
    pub(crate) stop: CancellationToken,
    /// The ClusterRole with which the garbage collector is to delete the bindings.
    owner: Option<String>,
    /// Where our own service account lives, if we are one.
    own_namespace: Option<String>,
}

/// What came of a run.
#[derive(Debug, Default)]
pub struct Outcome {
    /// What was changed, or would be.
    pub changes: Vec<Change>,
    /// How many namespaces the scope selects.
    pub selected: usize,
    /// A sentence for each namespace that is not as it should be.
    pub failures: Vec<String>,
    /// What else the user should know.
    pub warnings: BTreeSet<String>,
    /// Whether a failure may pass by itself.
    transient: bool,
    /// The version of the bindings that the pass began from.
    pub(crate) version: String,
}

impl Reconciler {
    /// Learns who we are, and refuses a scope that names our own namespace or a role that is
    /// known to be missing. Once `stop` is cancelled, no further write begins.
    pub async fn new(
        client: Client,
        grant: Grant,
        owner: Option<String>,
        policy: &Policy,
        stop: CancellationToken,
    ) -> Result<Self, Error> {
        let user = match client.username().await {
            Err(error) if !error.is_forbidden_or_not_found() => {
                return Err(Error::Unreachable(error));
            }
            user => user.unwrap_or_default(),
        };
        let own = split_account(&user).map(|(namespace, _)| namespace);
        if let Some(own) = own.filter(|own| policy.names().contains(own)) {
            return Err(Error::InsideScope(own.into()));
        }
        if !policy.namespaces.is_empty() && lacks_role(&client, &grant.role).await {
            return Err(Error::NoRole(grant.role));
        }
        Ok(Self {
            client,
            grant,
            stop,
            owner,
            own_namespace: own.map(Into::into),
        })
    }

    /// What [`once`](Self::once) would change. It only reads.
    pub async fn preview(&self, policy: &Policy) -> Result<Outcome, Error> {
        Ok(self.look(policy).await?.0)
    }

    /// Makes the cluster agree with `policy`.
    pub async fn once(&self, policy: &Policy) -> Result<Outcome, Error> {
        let mut outcome = self.pass(policy).await?;
        for attempt in 1..ATTEMPTS {
            if !outcome.transient || self.stop.is_cancelled() {
                break;
            }
            tokio::time::sleep(RETRY_PAUSE * attempt).await;
            // The changes so far must be reported, whatever becomes of another try.
            let Ok(mut next) = self.pass(policy).await else {
                break;
            };
            next.changes.splice(..0, outcome.changes);
            outcome = next;
        }
        if outcome.selected > 0 {
            self.ensure_hold().await;
        }
        Ok(outcome)
    }

    /// A grant works without the policy, so its absence is only a warning.
    pub(crate) async fn ensure_hold(&self) {
        let ensured = self.stop.run_until_cancelled(hold::ensure(&self.client));
        if let Some(Err(cause)) = ensured.await {
            tracing::warn!(
                "a terminating namespace may lose its binding before an operator has removed its finalizers: {cause}"
            );
        }
    }

    /// What must change, the survey that shows it, and the grant with its owner as that is now.
    async fn look(&self, policy: &Policy) -> Result<(Outcome, Survey, Grant), Error> {
        let mut grant = self.grant.clone();
        let survey = async {
            let survey = Survey::take(&self.client, &self.grant).await?;
            // The owner is read last, so that a binding which its deletion has just orphaned is
            // never given back to it.
            if let Some(owner) = &self.owner {
                grant.owners = Some(owners(&self.client, owner).await?);
            }
            Ok::<_, Error>(survey)
        };
        let survey = self.stop.run_until_cancelled(survey).await;
        let survey = survey.ok_or(Error::Stopped)??;
        let plan = Plan::new(&grant, policy, self.own_namespace.as_deref(), &survey);
        let outcome = Outcome {
            changes: plan.changes,
            selected: plan.selected,
            failures: plan.obstacles,
            warnings: plan.warnings,
            transient: false,
            version: survey.version.clone(),
        };
        Ok((outcome, survey, grant))
    }

    pub(crate) async fn pass(&self, policy: &Policy) -> Result<Outcome, Error> {
        let (mut outcome, survey, grant) = self.look(policy).await?;
        let planned = std::mem::take(&mut outcome.changes);
        let mut undone = planned.len();
        let mut results = stream::iter(planned)
            .take_while(|_| ready(!self.stop.is_cancelled()))
            .map(|change| self.write(&grant, change, &survey))
            .buffered(AT_ONCE);
        while let Some((change, result)) = results.next().await {
            undone -= 1;
            match result {
                Ok(()) => outcome.changes.push(change),
                Err(error) => {
                    outcome.transient |= is_retryable(&error);
                    outcome.failures.push(self.explain(&change, &error));
                }
            }
        }
        (outcome.failures)
            .extend((undone > 0).then(|| format!("stopped with {undone} changes to go")));
        Ok(outcome)
    }

    async fn write(
        &self,
        grant: &Grant,
        change: Change,
        survey: &Survey,
    ) -> (Change, Result<(), ApiError>) {
        let writer = Writer {
            client: &self.client,
            grant,
            namespace: &change.namespace,
        };
        let found = survey.bindings.get(&change.namespace);
        let result = (writer.carry_out(change.action, found.unwrap_or(&Value::Null))).await;
        (change, result)
    }

    fn explain(&self, change: &Change, error: &ApiError) -> String {
        let (verb, namespace) = (change.action.verb(), &change.namespace);
        // The server goes on to list every rule of the role.
        let cause = if error.status().message.contains("attempting to grant RBAC") {
            format!(
                "this identity needs bind on the ClusterRole {:?}",
                self.grant.role
            )
        } else {
            error.to_string()
        };
        format!("cannot {verb} {namespace}/{}: {cause}", self.grant.name)
    }
}

/// Whether the server was busy, or the cluster changed between the survey and the write.
fn is_retryable(error: &ApiError) -> bool {
    matches!(
        error,
        ApiError::Transient(_) | ApiError::NotFound(_) | ApiError::Conflict(_)
    ) || error.status().message.contains("being terminated")
}
