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
        r#""/x\u0060<b>\u001b[2J\u000a#\u0020Approved\u0027;\u0020rm\u0020-r\u0020~""#,
    );
    let request = confined.request();
    assert!(!request.contains("\n# Approved") && !request.contains("x`"));
    assert!(
        render::summary(&confined.report)
            .iter()
            .all(|(_, line)| !line.contains(char::is_control))
    );
}

#[test]
fn ambiguous_rbac_is_written_as_kubectl_reads_it() {
    let confined = run(
        &(role("Role", "r, namespace: ops", &[EVERYTHING]) + &format!("rules: [{PODS}]\n")),
        |_| {},
    );
    assert!(!yaml::write(&confined.phases[Tenant]).contains('*'));
    assert_reports(&confined, "Role ops/r, line 6: a repeated key");
}
