//! Progress on stderr: one line that is rewritten on a terminal, and an occasional line in a log.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

pub struct Step {
    title: String,
    started: Instant,
    shown: Instant,
    terminal: bool,
}

impl Step {
    pub fn start(title: String) -> Self {
        let step = Self {
            title,
            started: Instant::now(),
            shown: Instant::now(),
            terminal: stderr().is_terminal(),
        };
        eprint!("{}{}", step.title, if step.terminal { "" } else { "\n" });
        step
    }

    pub fn update(&mut self, detail: &str) {
        if self.shown.elapsed() >= Duration::from_millis(if self.terminal { 200 } else { 20_000 }) {
            self.shown = Instant::now();
            let line = format!(
                "{}: {detail} ({} s)",
                self.title,
                self.started.elapsed().as_secs()
            );
            if self.terminal {
                eprint!("\r\x1b[K{line}")
            } else {
                eprintln!("{line}")
            }
        }
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        if self.terminal {
            eprintln!(
                "\r\x1b[K{} ({:.1} s)",
                self.title,
                self.started.elapsed().as_secs_f64()
            );
        }
    }
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.2} MB", bytes as f64 / 1e6)
}
