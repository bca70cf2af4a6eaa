//! Threads for work that mostly waits for a process, a device or a server. In a pool the size of the CPU, some of it
//! would wait for the rest.

use std::thread::ScopedJoinHandle;

/// Does `work` on all `items` at once, each on a thread of its own, and gives the results in order.
pub fn map_on_threads<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let running: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        running.into_iter().map(join).collect()
    })
}

/// The result of `thread`. If it panicked, this thread does too, with the same message.
pub(crate) fn join<R>(thread: ScopedJoinHandle<'_, R>) -> R {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
