//! The `foresee` crate exports only what its documentation shows.

#[test]
fn every_export_is_on_the_front_page() {
    let words = |text: &'static str| text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty());
    let source = include_str!("../foresee/lib.rs");
    let exports = words(&source[source.find("pub use").unwrap()..]);
    let names: Vec<_> =
        exports.filter(|it| !["pub", "use", "as"].contains(it) && !it.starts_with("foresee_")).collect();
    let page = include_str!("../docs/rust.md");
    let hidden: Vec<_> = names.iter().filter(|name| !page.contains(&format!("`{name}`"))).collect();
    assert!(names.len() > 20 && hidden.is_empty(), "docs/rust.md does not show {hidden:?}");
}
