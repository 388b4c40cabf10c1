//! `confine` for the tools that people install with. Each is a thin shell over the one rewrite, and
//! none lets the admin's phases vanish unseen.

pub(crate) mod export;
mod kept;
pub(crate) mod krm;
pub(crate) mod post_render;

use anyhow::Result;
use corral_confine::Confined;
use corral_manifest::Object;

use super::confine::RewriteArgs;

/// Confines `objects` and prints the summary. `None` if there are losses that nobody accepted.
async fn rewrite(args: &RewriteArgs, objects: &[Object]) -> Result<Option<Confined>> {
    let confined = args.rewrite(objects.to_vec(), false).await?;
    Ok(args.review(&confined).then_some(confined))
}
