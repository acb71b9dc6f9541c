//! Runs jobs on a fixed number of threads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

/// Runs `work` on the items, `jobs` at a time. `prepare` is called for one item at a time, in order, just before its
/// work. After an error nothing new starts, but the work that is running finishes, since it is already paid for.
/// Returns the results of the items that were reached, in order.
pub fn in_parallel<T: Sync, A, R: Send, E: Send>(
    items: &[T],
    jobs: usize,
    prepare: impl Fn(&T) -> Result<A, E> + Sync,
    work: impl Fn(&T, A) -> Result<R, E> + Sync,
) -> Vec<Result<R, E>> {
    let queue = Mutex::new(items.iter().enumerate());
    let failed = AtomicBool::new(false);
    let next = || {
        let mut queue = queue.lock().ok()?;
        let (at, item) = queue.next().filter(|_| !failed.load(Ordering::Relaxed))?;
        let prepared = prepare(item);
        // Another job may have failed while this one was being prepared.
        let had_failed = failed.fetch_or(prepared.is_err(), Ordering::Relaxed);
        if had_failed { None } else { Some((at, item, prepared)) }
    };
    let span = tracing::Span::current();
    let worker = || {
        let _span = span.enter();
        let mut results = Vec::new();
        while let Some((at, item, prepared)) = next() {
            let result = prepared.and_then(|prepared| work(item, prepared));
            failed.fetch_or(result.is_err(), Ordering::Relaxed);
            results.push((at, result));
        }
        results
    };
    let mut results = std::thread::scope(|scope| {
        let others: Vec<_> = (1..jobs.min(items.len())).map(|_| scope.spawn(worker)).collect();
        let mut results = worker();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}
