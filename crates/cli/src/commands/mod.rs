//! The commands, a module each.

use std::process::ExitCode;

use anyhow::Result;
use tracing::level_filters::LevelFilter;

#[derive(Debug, clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one in a process")]
pub(crate) enum Command {
    // Serving.

    // Rewriting.
}

impl Command {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        match self {
            // Serving.

            // Rewriting.
        }
    }

    pub(crate) fn default_log_level(&self) -> LevelFilter {
        LevelFilter::WARN
    }
}
