//! `completions` and `man`: the command line's own description, for shells and for `man`.

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, stdout};

#[derive(Debug, clap::Args)]
pub(crate) struct Completions {
    /// The shell to write them for
    shell: Shell,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Man {
    /// The folder to write, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(crate) fn completions(args: &Completions) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "kube-corral", &mut script);
    // For bash, clap_complete spells a name with a hyphen in two ways, and so finds no subcommand.
    let script = String::from_utf8(script)?.replace("kube__subcmd__corral", "kube__corral");
    stdout::report(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn man(Man { out }: &Man) -> Result<ExitCode> {
    fs::create_dir_all(out)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), out))
        .with_context(|| format!("cannot write the man pages to {}", out.display()))?;
    Ok(ExitCode::SUCCESS)
}
