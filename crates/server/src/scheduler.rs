//! Decides whose turn it is.

use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedRwLockWriteGuard, RwLock, oneshot};

use crate::error::{Error, Result};
use crate::tenant::Tenant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// A run, or a load after a crash. One at a time, since each uses the whole device.
    Run,
    /// An upload's first load. One at a time, beside runs, so that a large graph holds up no served model.
    Upload,
    /// A PERF run, beside nothing.
    Measure,
}

struct Job {
    id: u64,
    tenant: Tenant,
    work: Work,
    /// Gone once the job has started.
    start: Option<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Line {
    jobs: Vec<Job>,
    next_id: u64,
}

impl Line {
    fn start_what_can(&mut self) {
        let is_running = |work| {
            self.jobs
                .iter()
                .any(|job| job.work == work && job.start.is_none())
        };
        if is_running(Work::Measure) {
            return;
        }
        let (mut running, mut uploading) = (is_running(Work::Run), is_running(Work::Upload));
        let mut measure_waits = false;
        for job in self.jobs.iter_mut().filter(|job| job.start.is_some()) {
            match job.work {
                Work::Run if !running => running = true,
                Work::Upload if !uploading && !measure_waits => uploading = true,
                // An upload may take minutes, so runs may pass a measurement that waits for one.
                Work::Measure if uploading => {
                    measure_waits = true;
                    continue;
                }
                Work::Measure if running => return,
                Work::Measure => {}
                _ => continue,
            }
            let _ = job.start.take().map(|start| start.send(()));
            if job.work == Work::Measure {
                return;
            }
        }
    }
}

#[derive(Default)]
pub struct Scheduler {
    line: Mutex<Line>,
    /// Chores share this, and a measurement takes it whole.
    quiet: Arc<RwLock<()>>,
}

impl Scheduler {
    /// Waits for the tenant's turn. Dropping the future gives it up.
    pub async fn turn(self: &Arc<Self>, tenant: Tenant, work: Work) -> Turn {
        let (mut turn, started) = self.join(tenant, work);
        started
            .await
            .expect("a job stays in line while its turn exists");
        if work == Work::Measure {
            turn.quiet = Some(self.quiet.clone().write_owned().await);
        }
        turn
    }

    fn join(self: &Arc<Self>, tenant: Tenant, work: Work) -> (Turn, oneshot::Receiver<()>) {
        let (start, started) = oneshot::channel();
        let mut line = self.line.lock().unwrap();
        let id = line.next_id;
        line.next_id += 1;
        line.jobs.push(Job {
            id,
            tenant,
            work,
            start: Some(start),
        });
        line.start_what_can();
        (
            Turn {
                scheduler: self.clone(),
                id,
                quiet: None,
            },
            started,
        )
    }

    /// Does the server's own heavy work, such as parsing, on another thread and never during a measurement.
    pub async fn chore<T: Send + 'static>(
        &self,
        chore: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.quiet.clone().read_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let _shared = shared;
            chore()
        });
        done.await.map_err(Error::internal)?
    }
}

pub struct Turn {
    scheduler: Arc<Scheduler>,
    id: u64,
    quiet: Option<OwnedRwLockWriteGuard<()>>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut line = self.scheduler.line.lock().unwrap();
        let at = line
            .jobs
            .iter()
            .position(|job| job.id == self.id)
            .expect("only its turn removes a job");
        let ended = line.jobs.remove(at);
        if ended.start.is_none() {
            // The tenant that had its turn goes to the back, with all of its jobs.
            line.jobs.sort_by_key(|job| job.tenant == ended.tenant);
        }
        line.start_what_can();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::Work::{Measure, Run, Upload};
    use super::*;

    /// Jobs by name. A name's first letter is its tenant.
    #[derive(Default)]
    struct Bench {
        scheduler: Arc<Scheduler>,
        jobs: Vec<(String, Work, Turn, oneshot::Receiver<()>)>,
    }

    impl Bench {
        fn add(&mut self, names: &str, work: Work) {
            for name in names.split(' ') {
                let (turn, started) = self.scheduler.join(Some(name.as_bytes()[0].into()), work);
                self.jobs.push((name.into(), work, turn, started));
            }
        }

        fn running(&self) -> Vec<String> {
            self.jobs
                .iter()
                .filter(|job| !job.3.is_empty())
                .map(|job| job.0.clone())
                .collect()
        }

        fn end(&mut self, name: &str) -> Vec<String> {
            self.jobs.retain(|job| job.0 != name);
            self.running()
        }
    }

    #[test]
    fn tenants_take_turns_whatever_their_number_of_requests() {
        let mut bench = Bench::default();
        bench.add("a1 a2 a3 a4 b1 b2 c1", Run);
        let order =
            std::iter::from_fn(|| bench.running().pop().inspect(|name| drop(bench.end(name))));
        assert_eq!(order.collect::<Vec<_>>().join(" "), "a1 b1 c1 a2 b2 a3 a4");
    }

    #[test]
    fn new_tenants_do_not_starve_one_that_waits() {
        let mut bench = Bench::default();
        bench.add("a1 a2 b1", Run);
        assert_eq!(bench.end("a1"), ["b1"]);
        bench.add("c1", Run);
        assert_eq!(bench.end("b1"), ["a2"]);
    }

    #[test]
    fn runs_pass_a_measurement_only_while_it_waits_for_an_upload() {
        let mut bench = Bench::default();
        bench.add("a", Upload);
        bench.add("m", Measure);
        bench.add("b", Upload);
        bench.add("x y", Run);
        assert_eq!(bench.running(), ["a", "x"]);
        assert_eq!(bench.end("a"), ["x"]);
        assert_eq!(bench.end("x"), ["m"]);
        assert_eq!(bench.end("m"), ["b", "y"]);
    }

    #[test]
    fn whatever_comes_and_goes_a_measurement_is_alone_and_the_line_moves() {
        let (mut bench, mut random) = (Bench::default(), fastrand::Rng::with_seed(1));
        for step in 0..5000 {
            if bench.jobs.len() < random.usize(1..12) {
                bench.add(
                    &format!("{}{step}", random.char('a'..'e')),
                    [Run, Upload, Measure][random.usize(..3)],
                );
            } else {
                bench.jobs.remove(random.usize(..bench.jobs.len()));
            }
            let running: Vec<Work> = bench
                .jobs
                .iter()
                .filter(|job| !job.3.is_empty())
                .map(|job| job.1)
                .collect();
            assert!(
                matches!(running[..], [] | [_] | [Run, Upload] | [Upload, Run]),
                "{running:?}"
            );
            assert_eq!(running.is_empty(), bench.jobs.is_empty());
        }
    }

    #[tokio::test]
    async fn a_chore_waits_for_a_measurement() {
        let scheduler = Arc::new(Scheduler::default());
        let turn = scheduler.turn(None, Measure).await;
        let mut chore = pin!(scheduler.chore(|| Ok(7)));
        assert!(
            chore
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
        assert!(scheduler.quiet.try_read().is_err());
        drop(turn);
        assert_eq!(chore.await.unwrap(), 7);
    }
}
