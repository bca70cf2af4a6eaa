//! Running a long job while the thread that called it stays in charge of Python.

use crate::raised;
use foresee_jobs::Event;
use pyo3::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

/// How soon Ctrl-C is noticed.
const POLL: Duration = Duration::from_millis(50);
/// As much as a main thread has.
const STACK: usize = 8 << 20;

type Call = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

/// A job's way back to the thread that started it. The job has ended when the last clone is dropped.
#[derive(Clone)]
pub struct Caller {
    calls: Sender<Call>,
    /// Set once Python has raised, be it in a call or for a signal.
    pub stop: Arc<AtomicBool>,
}

impl Caller {
    /// What `call` gives on the calling thread, unless it or an earlier call raised.
    pub fn ask<T: Send + 'static>(&self, call: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static) -> Option<T> {
        let (answer, answered) = channel();
        self.calls.send(Box::new(move |py| call(py).map(|value| drop(answer.send(value))))).ok()?;
        answered.recv().ok()
    }

    /// Issues a Python warning.
    pub fn warn(&self, message: String) {
        self.ask(move |py| py.import("warnings")?.call_method1("warn", (message, py.None(), 2)).map(drop));
    }

    /// Says how far the job has come.
    pub fn progress(&self, line: String) {
        self.ask(move |py| py.import("foresee._progress")?.call_method1("say", (line,)).map(drop));
    }

    pub fn show(&self, event: Event) {
        match event {
            Event::Notice(notice) => self.warn(notice),
            Event::Stage(stage) => self.progress(stage),
            Event::Building => self.progress("building and checking the library".into()),
            Event::Round(round) => {
                let latency = round.estimate.map(|sum| format!(", latency about {sum:.2?}")).unwrap_or_default();
                self.progress(format!("{} trials{latency}", round.trials));
            }
            _ => {}
        }
    }

    /// Abandons a job that takes no stop flag, if Python has raised.
    pub fn leave_if_stopped(&self) {
        if self.stop.load(Ordering::Relaxed) {
            resume_unwind(Box::new(()));
        }
    }
}

/// Runs `job` on other threads. The first exception stops it, and is raised when it has ended.
pub fn supervise<T: Send>(
    py: Python<'_>,
    job: impl FnOnce(&Caller) -> Result<T, foresee_jobs::Error> + Send,
) -> PyResult<T> {
    // The job's threads may all be waiting for Python, so what Python calls meanwhile needs other threads.
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK).build().map_err(raised)?;
    let stop = Arc::new(AtomicBool::new(false));
    let (calls, waiting) = channel::<Call>();
    py.detach(move || {
        let mut outcome = None;
        let mut exception = None;
        pool.in_place_scope(|scope| {
            scope.spawn(|_| {
                let caller = Caller { calls, stop: Arc::clone(&stop) };
                outcome = Some(catch_unwind(AssertUnwindSafe(|| job(&caller))));
            });
            loop {
                let call: Call = match waiting.recv_timeout(POLL) {
                    Ok(call) => call,
                    Err(RecvTimeoutError::Timeout) => Box::new(|_| Ok(())),
                    Err(RecvTimeoutError::Disconnected) => break,
                };
                if exception.is_none() {
                    exception = Python::attach(|py| py.check_signals().and_then(|()| call(py))).err();
                    stop.store(exception.is_some(), Ordering::Relaxed);
                }
            }
        });
        Python::attach(|py| py.import("foresee._progress")?.call_method0("end").map(drop))?;
        match (exception, outcome) {
            (Some(exception), _) => Err(exception),
            (None, Some(Ok(result))) => result.map_err(raised),
            (None, Some(Err(panic))) => resume_unwind(panic),
            (None, None) => Err(raised("the job never ran")),
        }
    })
}
