//! `stern -A`, which watches pods with no list before it.

use corral_testkit::{Node, Process, Tool, tool};

use crate::stage::{Stage, printed};

#[test]
fn stern_tails_the_scopes_pods_old_and_new() {
    let (stern, stage) = (tool(Tool::Stern), Stage::new());
    let node = Node::start(stage.lab);
    let start = |name| {
        for namespace in stage.everywhere() {
            node.run_pod(namespace, name);
        }
    };
    start("old");
    let mut process = Process::spawn(stage.run(&[], stern).args(["-A", "--output=raw", "."]));
    stage.sees(&mut process, &["old"], printed("log of "));
    start("new");
    stage.sees(&mut process, &["old", "new"], printed("log of "));
}
