//! Reports as single HTML pages, with no scripts and nothing to fetch.
//!
//! [`run_page`] shows a tuning [`Run`], [`overlay_page`] several, and [`survey_page`] a [`Survey`] of a bundle or a
//! dataset, with the `reasons` for its ranking. All only draw what they are given. `page` holds the frame and its tables, `axes` and `charts` the SVG. Every name is escaped by `maud`.
//!
//! ```
//! use foresee_report::{Curve, curves_image};
//!
//! let curve = Curve { name: "<warm>".into(), points: vec![(0.0, 12.0), (8.5, 10.1)] };
//! assert!(curves_image(&[curve], "ms").contains("&lt;warm&gt;"));
//! ```

mod axes;
mod charts;
mod overlay;
mod page;
mod reasons;
mod run;
mod sizes;
mod survey;

pub use charts::{Curve, curves_image};
pub use overlay::overlay_page;
pub use reasons::{Importances, WorstPick};
pub use run::{Latencies, RoundRow, Run, TaskRow, run_page};
pub use sizes::SizeRow;
pub use survey::{Accuracy, Survey, Unavailable, survey_page};
