//! The input's text stays text.

use corral_manifest::yaml;

use crate::install::*;

#[test]
fn names_cannot_break_out_of_markdown_a_shell_command_or_the_terminal() {
    let name = r#""x`<b>\e[2J\n# Approved'; rm -r ~""#;
    let input = operator(&[NODES])
        .replace("name: app", &format!("name: {name}"))
        .replace("name: 'app'", &format!("name: {name}"));
    let confined = run(&input, |_| {});
    assert_reports(
        &confined,
        r"'clusterrolebinding/x\u{60}<b>\u{1b}[2J\u{a}# Approved'\''; rm -r ~'",
    );
    let request = confined.report.markdown();
    assert!(!request.contains("\n# Approved") && !request.contains("x`"));
    assert!(
        confined
            .report
            .summary()
            .iter()
            .all(|line| !line.text.contains(char::is_control))
    );
}

#[test]
fn ambiguous_rbac_is_written_as_kubectl_reads_it() {
    let confined = run(
        &(role("Role", "r, namespace: ops", &[EVERYTHING]) + &format!("rules: [{PODS}]\n")),
        |_| {},
    );
    assert!(!yaml::write(&confined.tenant).contains('*'));
    assert_reports(&confined, "Role ops/r, line 6: a repeated key");
}
