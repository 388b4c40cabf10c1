//! What a Linux binary needs in order to run in an otherwise empty image.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

pub(super) struct Executable {
    pub(super) path: PathBuf,
    /// As OCI spells it.
    pub(super) architecture: &'static str,
    /// The loader and the shared libraries, by their absolute paths.
    pub(super) libraries: Vec<PathBuf>,
}

impl Executable {
    pub(super) fn inspect(path: &Path) -> Result<Self> {
        let elf = std::fs::read(path)?;
        ensure!(
            elf.starts_with(b"\x7fELF\x02\x01"),
            "it is not a 64-bit little-endian Linux binary"
        );
        let number = |at: usize, width: usize| {
            let bytes = elf
                .get(at..)
                .and_then(|rest| rest.get(..width))
                .context("it is cut short")?;
            anyhow::Ok(
                bytes
                    .iter()
                    .rfold(0, |sum, byte| sum << 8 | usize::from(*byte)),
            )
        };
        let architecture = match number(0x12, 2)? {
            62 => "amd64",
            183 => "arm64",
            other => bail!("its ELF machine is {other}, and only amd64 and arm64 are known"),
        };
        const PT_INTERP: usize = 3;
        let (headers, size, count) = (number(0x20, 8)?, number(0x36, 2)?, number(0x38, 2)?);
        let mut needed = Vec::new();
        for header in (0..count).map(|index| headers.saturating_add(index * size)) {
            if number(header, 4)? == PT_INTERP {
                // A Go program can name a loader although ldd calls it static.
                let name = elf.get(number(header + 8, 8)?..).unwrap_or_default();
                let loader = CStr::from_bytes_until_nul(name).context("it is cut short")?;
                needed = libraries(path)?;
                needed.push(loader.to_str()?.into());
            }
        }
        Ok(Self {
            path: path.into(),
            architecture,
            libraries: needed,
        })
    }
}

fn libraries(binary: &Path) -> Result<Vec<PathBuf>> {
    // Cargo sets a library path, which the image will not have.
    let ldd = Command::new("ldd")
        .arg(binary)
        .env_remove("LD_LIBRARY_PATH")
        .output()
        .context("cannot run ldd")?;
    let listing = String::from_utf8_lossy(&ldd.stdout);
    ensure!(
        ldd.status.success() && !listing.contains("not found"),
        "its shared libraries are not on this machine; link it statically\n{listing}"
    );
    Ok(listing
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .map(PathBuf::from)
        .collect())
}
