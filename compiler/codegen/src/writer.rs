//! C text with nested scopes, in which an expression is computed only once.

use std::collections::HashMap;

#[derive(Default)]
pub(crate) struct Writer {
    text: String,
    /// For each open brace, the temporaries declared inside it, by their expression.
    scopes: Vec<HashMap<String, String>>,
    names: usize,
}

impl Writer {
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend(std::iter::repeat_n(' ', self.scopes.len()));
        self.text.push_str(line.as_ref());
        self.text.push('\n');
    }

    /// Writes `head` and an opening brace.
    pub fn open(&mut self, head: impl AsRef<str>) {
        self.line(format!("{} {{", head.as_ref()).trim_start());
        self.scopes.push(HashMap::new());
    }

    pub fn close(&mut self) {
        self.scopes.pop();
        self.line("}");
    }

    pub fn fresh(&mut self, prefix: char) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// The name of a temporary that holds `expression`, declared here unless one is already in scope.
    pub fn temporary(&mut self, c_type: &str, expression: String) -> String {
        if let Some(name) = self.scopes.iter().rev().find_map(|scope| scope.get(&expression)) {
            return name.clone();
        }
        let name = self.fresh('t');
        self.line(format!("{c_type} {name} = {expression};"));
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(expression, name.clone());
        }
        name
    }

    pub fn finish(self) -> String {
        self.text
    }
}
