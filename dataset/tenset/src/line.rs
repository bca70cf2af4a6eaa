//! One line of a log as a schedule and a measurement.

use std::fmt::Formatter;
use std::sync::Arc;
use std::time::Duration;

use foresee_dataset::{FailureKind, Measurement};
use foresee_program::{Schedule, Task, lower};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::catalog::{Catalog, Workload};
use crate::error::{Fault, Reason};
use crate::extents;
use crate::foreign;
use crate::limit::Work;
use crate::steps::{Logged, LoggedSchedule, next, packing, skip_rest};

/// TVM writes 1e10 where there is no time.
const MAX_SECONDS: f64 = 1e9;
/// The layout options that rearrange weights: 1 in a stage before the program, and 2 ahead of time.
const PACKING_OPTIONS: [u64; 2] = [1, 2];

#[derive(Deserialize)]
pub(crate) struct Line<'a> {
    #[serde(borrow)]
    i: (&'a RawValue, (IgnoredAny, Vec<Logged>)),
    r: Outcome,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self, Fault> {
        let text = std::str::from_utf8(line).map_err(|_| (Reason::Malformed, "it is not UTF-8 text".into()))?;
        serde_json::from_str(text).map_err(|error| match error.is_eof() {
            true => (Reason::CutOff, format!("it ends after {} bytes, inside its record", line.len())),
            false => foreign::recognize(text)
                .unwrap_or_else(|| (Reason::Malformed, format!("{:.200}", error.to_string().replace("line 1 ", "")))),
        })
    }

    /// The text of the list that starts with the workload key and the target.
    pub fn heading(&self) -> &'a str {
        self.i.0.get()
    }

    pub fn into_parts(self) -> Result<(LoggedSchedule, Measurement), Fault> {
        let (_, (_, steps)) = self.i;
        let logged = LoggedSchedule::new(steps).map_err(|step| (Reason::UnknownStep, step.to_string()))?;
        Ok((logged, self.r.measurement()?))
    }
}

/// A line without the space around it, unless it is a comment or blank.
pub(crate) fn content(line: &[u8]) -> Option<&[u8]> {
    // Files that were joined may have a byte order mark on any line.
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    line.first().is_some_and(|&first| first != b'#').then_some(line)
}

/// The workload that the fields of a heading name.
pub(crate) fn workload_of(fields: &Value) -> Result<Workload, Fault> {
    let (key, target) = (fields[0].as_str().zip(fields[1].as_str()))
        .ok_or((Reason::Malformed, "it does not start with a workload key and a target".into()))?;
    let workload = Workload::new(key, target.split_whitespace().next().unwrap_or(""));
    if !["llvm", "cuda"].contains(&workload.kind.as_str()) {
        return Err((Reason::Unsupported, format!("the target \"{target:.60}\" is neither llvm nor cuda")));
    }
    Ok(workload)
}

struct Outcome {
    seconds: Vec<f64>,
    error: i64,
}

impl<'de> Deserialize<'de> for Outcome {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = Outcome;

            fn expecting(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
                f.write_str("times and an error code")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Outcome, A::Error> {
                let outcome = Outcome { seconds: next(&mut fields)?, error: next(&mut fields)? };
                skip_rest(fields).map(|()| outcome)
            }
        }
        deserializer.deserialize_seq(Fields)
    }
}

impl Outcome {
    fn measurement(self) -> Result<Measurement, Fault> {
        let (kind, what) = match self.error {
            0 if self.seconds.iter().all(|seconds| (0.0..MAX_SECONDS).contains(seconds)) => {
                let timings = self.seconds.into_iter().filter(|&seconds| seconds > 0.0).map(Duration::from_secs_f64);
                return Ok(Measurement { timings: timings.collect(), ..Measurement::default() });
            }
            0 => return Err((Reason::Malformed, "it has no error, and an impossible time".into())),
            1 => (FailureKind::Invalid, "invalid schedule"),
            2 | 3 => (FailureKind::Compile, "compile error"),
            4 => (FailureKind::Crash, "run error"),
            5 => (FailureKind::Wrong, "wrong answer"),
            6 => (FailureKind::Compile, "build time-out"),
            7 => (FailureKind::Timeout, "run time-out"),
            _ => (FailureKind::Crash, "unknown error"),
        };
        Ok(Measurement::failed(kind, format!("TVM's error {}: {what}", self.error)))
    }
}

/// What a record says of its task and its target, which the records around it usually share.
pub(crate) struct Heading<'a> {
    pub task: &'a Task,
    pub inferred: bool,
    pub work: Work,
    pub target: String,
    pub on_gpu: bool,
    /// The cores of the machine that generated the program.
    pub cores: Option<usize>,
    packs_weights: bool,
}

impl<'a> Heading<'a> {
    fn parse(text: &str, catalog: &'a Catalog) -> Result<Self, Fault> {
        let fields: Value = serde_json::from_str(text).unwrap_or_default();
        let workload = workload_of(&fields)?;
        let task = catalog.task(&workload)?;
        let on_gpu = workload.kind == "cuda";
        Ok(Self {
            task,
            inferred: catalog.is_inferred(&workload),
            work: Work::of(task),
            target: fields[1].as_str().unwrap_or_default().into(),
            on_gpu,
            cores: fields[2][0].as_u64().and_then(|cores| cores.try_into().ok()).filter(|&cores| cores > 0),
            packs_weights: !on_gpu && PACKING_OPTIONS.iter().any(|&option| fields[4] == option),
        })
    }
}

pub(crate) struct Entry<'a> {
    pub heading: Arc<Heading<'a>>,
    pub schedule: Schedule,
    pub measurement: Measurement,
}

/// Reads lines, and remembers the last heading.
pub(crate) struct LineReader<'a> {
    catalog: &'a Catalog,
    last: Option<(String, Result<Arc<Heading<'a>>, Fault>)>,
}

impl<'a> LineReader<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, last: None }
    }

    /// Gives nothing for a comment or a blank line.
    pub fn read(&mut self, line: &[u8]) -> Option<Result<Entry<'a>, Fault>> {
        content(line).map(|line| self.entry(line))
    }

    fn entry(&mut self, line: &[u8]) -> Result<Entry<'a>, Fault> {
        let line = Line::parse(line)?;
        let text = line.heading();
        let last = self.last.take().filter(|last| last.0 == text);
        let last = last.unwrap_or_else(|| (text.into(), Heading::parse(text, self.catalog).map(Arc::new)));
        let heading = self.last.insert(last).1.clone()?;
        let (logged, measurement) = line.into_parts()?;
        if heading.inferred {
            extents::check(heading.task, &logged).map_err(|cause| (Reason::InvalidSchedule, cause.to_string()))?;
        }

        let mut schedule = logged.schedule;
        let logged = schedule.steps.len();
        if heading.packs_weights {
            schedule.steps.extend(packing(heading.task, &schedule.steps));
        }
        let mut lowered = lower(heading.task, &schedule);
        if lowered.is_err() && schedule.steps.len() > logged {
            schedule.steps.truncate(logged);
            lowered = lower(heading.task, &schedule);
        }
        lowered.map_err(|error| (Reason::InvalidSchedule, format!("{:.300}", error.to_string())))?;
        Ok(Entry { heading, schedule, measurement })
    }
}
