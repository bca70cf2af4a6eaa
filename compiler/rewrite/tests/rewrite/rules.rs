//! The text of rules.

use foresee_rewrite::rules::{Rule, SHIPPED};

fn printed(text: &str) -> Vec<String> {
    Rule::read_all(text).unwrap().iter().map(Rule::to_string).collect()
}

#[test]
fn each_shipped_rule_prints_as_its_line() {
    let lines: Vec<&str> = SHIPPED.lines().filter(|line| !line.starts_with('#')).collect();
    assert!(lines.len() > 1000);
    assert_eq!(printed(SHIPPED), lines);
}

#[test]
fn parameters_stand_for_both_axes_and_both_windows() {
    assert_eq!(
        printed("(transpose (concat.A a b)) = (concat.B a b)"),
        ["(transpose (concat.0 a b)) = (concat.1 a b)", "(transpose (concat.1 a b)) = (concat.0 a b)"]
    );
    assert_eq!(printed("(maximum.W x) = x # a comment"), ["(maximum.any x) = x", "(maximum.same x) = x"]);
}

#[test]
fn a_bad_line_is_named_by_its_number_and_its_fault() {
    let deep = format!("{}a = a", "(relu ".repeat(200));
    let cases = [
        ("(relu a)", "it has no ="),
        ("(relu a) =", "a term is missing"),
        ("(gelu a) = a", "\"gelu\" is no operator"),
        ("(relu a b) = a", "relu takes 1 operands"),
        ("(relu a = a", "relu takes 1 operands"),
        ("(relu q) = q", "\"q\" stands where a variable or a term must"),
        ("(relu a) b = a", "\"b\" follows a whole term"),
        ("(relu a), (relu b) = a", "its sides have unequal outputs"),
        (&deep, "it is longer than 1000 bytes"),
    ];
    let refusal = |line: &str| {
        let text = format!("# a comment\n\n(relu (relu a)) = (relu a)\r\n{line}\na = a\n");
        Rule::read_all(&text).err().map(|error| error.to_string())
    };
    assert_eq!(cases.map(|(line, _)| refusal(line)), cases.map(|(_, fault)| Some(format!("line 4: {fault}"))));
}
