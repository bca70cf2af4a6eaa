//! Reports as single HTML pages, with no scripts and nothing to fetch.
//!
//! [`run_page`] shows a tuning [`Run`], and [`survey_page`] a [`Survey`] of a bundle or a dataset. Both only draw what
//! they are given. `page` holds the frame and its tables, `axes` and `charts` the SVG. Every name is escaped by `maud`.
//!
//! ```
//! use foresee_report::{Curve, curves_image};
//!
//! let curve = Curve { name: "<warm>".into(), points: vec![(0.0, 12.0), (8.5, 10.1)] };
//! assert!(curves_image(&[curve], "ms").contains("&lt;warm&gt;"));
//! ```

mod axes;
mod charts;
mod page;
mod run;
mod survey;

pub use charts::{Curve, curves_image};
pub use run::{Run, TaskRow, run_page};
pub use survey::{Accuracy, Survey, Unavailable, survey_page};
