//! `unlabel`: takes one label off chosen resources. Without `--apply` it only reads.
//!
//! A failure on one object does not stop the others, and makes the exit status 2.

mod label;
mod search;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use corral_manifest::text::printable;
use corral_scope::OnForbidden;
use corral_upstream::Client;
use futures_util::{StreamExt, stream};

use self::label::Label;
use self::search::{Found, Search};
use crate::cluster::ClusterArgs;
use crate::discovery::Served;
use crate::scope::ScopeArgs;
use crate::{stderr, stdout};

/// Each patch wakes controllers and webhooks, so few are sent at once.
const PATCHES_IN_FLIGHT: usize = 4;

#[derive(Debug, clap::Args)]
#[command(mut_arg("resources", |arg| arg.help("The resources to take it off, such as pods,'apps/*', or '*' for every namespaced one")))]
#[command(mut_arg("skip_resources", |arg| arg.help("Resources to leave alone")))]
#[command(mut_arg("on_forbidden", |arg| arg.help("When a namespace answers 403: only warn, or count it as a failure [default: fail]")))]
#[command(mut_arg("cluster_resource", |arg| arg.hide(true)))]
pub(crate) struct Args {
    /// The label's KEY, or KEY=VALUE to leave other values alone
    #[arg(value_name = "LABEL")]
    label: Label,
    /// Remove it; without this, only list the objects that have it
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let scope = args.scope.load()?;
    ensure!(
        !scope.policy.resources.is_empty(),
        "say which resources to take the label off, with --resources; '*' is every namespaced one"
    );
    let config = args.cluster.load()?;
    let scope = scope.or_namespace(config.namespace())?;
    let client = Client::own(&config);
    let served = Served::discover(&client).await?;
    let resources = search::chosen(&scope.policy, &served)?;
    let snapshot = scope.snapshot(&client).await?;
    let mut search = Search {
        client: &client,
        scope: &snapshot,
        selector: &args.label.selector,
        skips_forbidden: scope.policy.on_forbidden == OnForbidden::Skip,
        seen: Default::default(),
        failures: 0,
    };
    search.note_unanswered(&served);
    let (mut done, mut failed, mut listed) = (0, 0, Ok(()));
    for resource in resources {
        let found = search.objects(&served.versions[resource.0], resource).await;
        let removals = stream::iter(&found).map(|object| args.treat(&client, object));
        let mut removals = removals.buffered(PATCHES_IN_FLIGHT);
        while let Some(treated) = removals.next().await {
            match treated {
                Some(name) => {
                    done += 1;
                    // Output that fails is no reason to stop half-way.
                    listed = listed.and_then(|()| stdout::report(&format!("{name}\n")));
                }
                None => failed += 1,
            }
        }
    }
    let label = &args.label.selector;
    stderr::say(&match args.apply {
        true => format!("Objects that {label} was taken off: {done}."),
        false => format!(
            "Objects with {label}: {done}. Nothing was changed; add --apply to take it off."
        ),
    });
    ensure!(
        failed + search.failures == 0,
        "the label may remain elsewhere (lists that failed: {}, patches: {failed}); mend the causes above, and run this again",
        search.failures
    );
    listed.map(|()| ExitCode::SUCCESS)
}

impl Args {
    /// The object's name, unless the label could not be taken off it.
    async fn treat(&self, client: &Client, object: &Found) -> Option<String> {
        let name = object.name.clone();
        if self.apply
            && let Err(cause) = self.label.remove(client, &object.path).await
        {
            tracing::warn!("{name}: {}", printable(&format!("{cause:#}")));
            return None;
        }
        Some(name)
    }
}
