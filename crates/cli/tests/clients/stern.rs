//! `stern -A`, which watches pods with no list before it.

mod on_node {
    use corral_testkit::{Node, Process, Tool, tool};
    use serde_json::json;

    use crate::stage::{Stage, printed};

    #[test]
    fn stern_tails_the_scopes_pods_old_and_new() {
        let (stern, node) = (tool(Tool::Stern), Node::shared());
        let stage = Stage::in_lab(&node.lab, "admin");
        let start = |name| {
            for namespace in stage.everywhere() {
                let script = format!("echo log of {namespace}/{name}; exec sleep 3600");
                let main = json!({"name": "main", "command": ["sh", "-c", script]});
                node.run_pod(namespace, name, json!([main])).until_ready();
            }
        };
        start("old");
        let mut process = Process::spawn(stage.run(&[], stern).args(["-A", "--output=raw", "."]));
        stage.sees(&mut process, &["old"], printed("log of "));
        start("new");
        stage.sees(&mut process, &["old", "new"], printed("log of "));
    }
}
