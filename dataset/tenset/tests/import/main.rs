//! Importing files that the tests write, and the sample that TenSet's own TVM wrote.

mod fuzz;
mod inferred;
mod logs;
mod sample;
mod written;
