//! Following the configuration and the files that it names. A bad edit changes nothing, and does
//! not keep a renewed certificate out.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use corral_gateway::{Config, Controls};

use super::file;
use crate::document::Document;

const POLL: Duration = Duration::from_millis(500);

/// The configuration file, then each file that it or the last good one names.
type Contents = Vec<Option<Vec<u8>>>;

/// Never returns. Contents are compared, since a mounted volume swaps a link and keeps its times.
pub(super) fn follow(path: &Path, mut good: Config, controls: &Controls) {
    let listen = good.listen;
    let mut parsed: Option<(Option<Vec<u8>>, Result<Config>)> = None;
    let (mut seen, mut handled) = (Contents::new(), Contents::new());
    loop {
        std::thread::sleep(POLL);
        let bytes = Document(path).bytes();
        let text = bytes.as_ref().ok().cloned();
        parsed.take_if(|(known, _)| *known != text);
        let parse = || {
            (
                text.clone(),
                bytes.and_then(|bytes| file::parse(path, &bytes)),
            )
        };
        let (_, candidate) = parsed.get_or_insert_with(parse);
        let other = candidate.as_ref().ok().filter(|other| **other != good);
        let files = good
            .files()
            .chain(other.into_iter().flat_map(Config::files));
        let now: Contents = [text]
            .into_iter()
            .chain(files.map(|f| std::fs::read(f).ok()))
            .collect();
        // A file that is being written can be valid, and say less than it will.
        if std::mem::replace(&mut seen, now) != seen || seen == handled {
            continue;
        }
        handled.clone_from(&seen);
        let outcome = match candidate {
            Ok(new) => controls
                .configure(new.clone())
                .map(|()| new)
                .map_err(|e| e.to_string()),
            Err(error) => Err(format!("{error:#}")),
        };
        controls.set_rejected(outcome.is_err());
        match outcome {
            Ok(new) if *new == good => {}
            Ok(new) => {
                if new.listen != listen {
                    tracing::warn!("a new address takes a restart; still serving on {listen}");
                }
                tracing::info!("read {} again: {} rule(s)", path.display(), new.rules.len());
                good = new.clone();
            }
            Err(cause) => {
                tracing::error!("keeping the last good configuration: {cause}");
                // If it is these files that are at fault, that has just been said.
                _ = controls.configure(good.clone());
            }
        }
    }
}
