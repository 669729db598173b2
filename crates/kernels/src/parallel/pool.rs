//! A pool of threads that the host starts. It runs one job at a time, and the job's owner works on it too.

use std::any::Any;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::{OutOfMemory, Result};

/// A few tenths of a millisecond: enough to bridge the gap between two kernels of a run, since waking takes as long.
const SPINS: usize = if cfg!(target_family = "wasm") {
    400_000
} else {
    10_000
};

struct Job<'a> {
    tasks: usize,
    task: &'a (dyn Fn(usize) -> Result<()> + Sync),
    out_of_memory: AtomicBool,
}

static THREADS: AtomicUsize = AtomicUsize::new(1);
static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());
static UNCLAIMED: AtomicUsize = AtomicUsize::new(0);
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
static FAILURE: Mutex<Option<String>> = Mutex::new(None);
static POSTED: Signal = Signal::new();
static FINISHED: Signal = Signal::new();

/// Lets threads sleep until a condition on the atomics above holds.
struct Signal {
    sleepers: AtomicUsize,
    lock: Mutex<()>,
    changed: Condvar,
}

impl Signal {
    const fn new() -> Self {
        Self {
            sleepers: AtomicUsize::new(0),
            lock: Mutex::new(()),
            changed: Condvar::new(),
        }
    }

    fn wait_until(&self, holds: impl Fn() -> bool) {
        for _ in 0..SPINS {
            if holds() {
                return;
            }
            std::hint::spin_loop();
        }
        let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        self.sleepers.fetch_add(1, SeqCst);
        drop(self.changed.wait_while(guard, |()| !holds()));
        self.sleepers.fetch_sub(1, SeqCst);
    }

    fn notify(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            // A sleeper holds the lock from its last look at the condition until it sleeps.
            drop(self.lock.lock());
            self.changed.notify_all();
        }
    }
}

/// Says how many threads there are to cut work up for: those in `serve`, and the caller.
pub fn set_threads(count: usize) {
    THREADS.store(count.max(1), Relaxed);
}

pub(super) fn threads() -> usize {
    THREADS.load(Relaxed)
}

/// Makes this thread one of the pool, for good. It sleeps while there is no work.
pub fn serve() -> ! {
    loop {
        POSTED.wait_until(|| UNCLAIMED.load(SeqCst) > 0);
        work();
    }
}

/// For a pool thread that has left `serve` by a trap, which is how a panic ends on wasm: the owner of its job then
/// panics with `message` rather than wait for the task. Natively a panic unwinds into the pool, which does the same.
pub fn abandon(message: String) {
    if IN_TASK.replace(false) {
        failure().get_or_insert(message);
        finish_task();
    }
}

thread_local! {
    static IN_TASK: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

fn failure() -> MutexGuard<'static, Option<String>> {
    FAILURE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn message_of(panic: &dyn Any) -> &str {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref().copied());
    text.unwrap_or("a kernel's task panicked")
}

fn finish_task() {
    if UNFINISHED.fetch_sub(1, SeqCst) == 1 {
        FINISHED.notify();
    }
}

fn work() {
    while let Ok(left) = UNCLAIMED.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
        // SAFETY: the job was posted before its tasks could be claimed, and its owner waits until this one is finished.
        let job = unsafe { &*JOB.load(SeqCst) };
        IN_TASK.set(true);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            (job.task)(job.tasks - left)
        }));
        IN_TASK.set(false);
        match outcome {
            Ok(Ok(())) => {}
            Ok(Err(OutOfMemory)) => job.out_of_memory.store(true, SeqCst),
            Err(panic) => *failure() = Some(message_of(&*panic).into()),
        }
        finish_task();
    }
}

/// Runs the tasks on all threads. `None` if the pool has a job already, as when this is called from one of its tasks.
pub(super) fn share(
    tasks: usize,
    task: &(dyn Fn(usize) -> Result<()> + Sync),
) -> Option<Result<()>> {
    let job = Job {
        tasks,
        task,
        out_of_memory: AtomicBool::new(false),
    };
    JOB.compare_exchange(
        std::ptr::null_mut(),
        (&raw const job).cast_mut().cast(),
        SeqCst,
        SeqCst,
    )
    .ok()?;
    UNFINISHED.store(tasks, SeqCst);
    UNCLAIMED.store(tasks, SeqCst);
    POSTED.notify();
    work();
    FINISHED.wait_until(|| UNFINISHED.load(SeqCst) == 0);
    let failed = failure().take();
    // A trap has cost the pool a thread. The job then stays posted, so that later ones run on their owners' alone.
    if failed.is_none() || cfg!(panic = "unwind") {
        JOB.store(std::ptr::null_mut(), SeqCst);
    }
    if let Some(message) = failed {
        panic!("{message}");
    }
    Some(if job.out_of_memory.load(SeqCst) {
        Err(OutOfMemory)
    } else {
        Ok(())
    })
}

#[cfg(all(test, not(target_family = "wasm")))]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    /// One test, since there is one pool.
    #[test]
    fn shares_tasks_and_survives_failures() {
        thread::spawn(|| serve());
        let runs = [const { AtomicUsize::new(0) }; 50];
        for _ in 0..200 {
            let count = |task: usize| {
                runs[task].fetch_add(1, SeqCst);
                assert!(
                    share(2, &|_| Ok(())).is_none(),
                    "a nested job stays on its thread"
                );
                Ok(())
            };
            assert_eq!(share(runs.len(), &count), Some(Ok(())));
        }
        assert!(runs.iter().all(|runs| runs.load(SeqCst) == 200));
        assert_eq!(
            share(9, &|task| if task == 4 { Err(OutOfMemory) } else { Ok(()) }),
            Some(Err(OutOfMemory))
        );

        while POSTED.sleepers.load(SeqCst) == 0 {
            thread::yield_now();
        }
        // The barrier opens only if the sleeping thread wakes and takes one of the two tasks.
        let (owner, both) = (thread::current().id(), Barrier::new(2));
        let fail_elsewhere = |_| {
            both.wait();
            assert!(thread::current().id() == owner, "on purpose");
            Ok(())
        };
        // The second round needs the same thread again, after its panic.
        for _ in 0..2 {
            let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                share(2, &fail_elsewhere)
            }));
            assert_eq!(message_of(&*panic.unwrap_err()), "on purpose");
        }
        assert_eq!(share(2, &|_| Ok(())), Some(Ok(())));
    }
}
