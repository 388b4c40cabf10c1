//! A proxy's memory, tasks and descriptors over a soak, and the check that they stay flat.

use anyhow::{Result, ensure};
use corral_testkit::{memory_mib, metric};

use super::subject::Subject;

/// Each gauge's name, and by how much its median may rise.
const GAUGES: [(&str, f64); 3] = [("Resident MiB", 8.0), ("Tasks", 16.0), ("Descriptors", 4.0)];
/// The run is cut into this many parts. The first is the warm-up.
const PARTS: usize = 4;

/// A sample of every gauge, from each time that the clients had settled.
#[derive(Default)]
pub(super) struct Gauges(Vec<[f64; 3]>);

impl Gauges {
    pub(super) fn sample(&mut self, subject: &mut Subject) -> Result<[f64; 3]> {
        let id = subject.process().id();
        let sample = [
            memory_mib(id, "VmRSS")?,
            metric(&subject.health, "tasks")?,
            std::fs::read_dir(format!("/proc/{id}/fd"))?.count() as f64,
        ];
        self.0.push(sample);
        Ok(sample)
    }

    /// Prints each gauge's median for each quarter of the samples, and compares the last to the second.
    pub(super) fn check(&self) -> Result<()> {
        let count = self.0.len();
        ensure!(
            count >= PARTS,
            "{count} samples are too few; soak for longer"
        );
        println!(
            "\n| Median of {count} samples | First quarter | Second | Third | Last |\n|---|---|---|---|---|"
        );
        let mut risen = Vec::new();
        for (index, (name, slack)) in GAUGES.into_iter().enumerate() {
            let medians: [f64; PARTS] = std::array::from_fn(|part| {
                let samples = &self.0[part * count / PARTS..(part + 1) * count / PARTS];
                let mut values = Vec::from_iter(samples.iter().map(|sample| sample[index]));
                values.sort_by(f64::total_cmp);
                values[values.len() / 2]
            });
            println!(
                "| {name} | {} |",
                medians.map(|median| format!("{median:.0}")).join(" | ")
            );
            risen.extend((medians[PARTS - 1] > medians[1] + slack).then_some(name));
        }
        ensure!(risen.is_empty(), "not flat: {}", risen.join(", "));
        Ok(())
    }
}
