//! The metrics that `onnx-kiln bench` records.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Minimize,
    Maximize,
}

impl Direction {
    /// How much better `value` is than `baseline`, as a share of it; negative when it is worse.
    pub fn gain(self, value: f64, baseline: f64) -> f64 {
        match self {
            Self::Minimize => (baseline - value) / baseline,
            Self::Maximize => (value - baseline) / baseline,
        }
    }
}

pub const MEDIAN_MS: &str = "median_ms";
/// The peer's time over ours.
pub const SPEEDUP: &str = "speedup";
pub const PROMPT_SPEEDUP: &str = "prompt_speedup";
pub const PROMPT_RATE: &str = "prompt_tokens_per_second";
pub const TOKEN_RATE: &str = "tokens_per_second";

/// Each metric's name, its direction, and whether it is gated by default.
pub const BENCH: [(&str, Direction, bool); 15] = [
    (MEDIAN_MS, Direction::Minimize, true),
    ("p95_ms", Direction::Minimize, false),
    ("runs_per_second", Direction::Maximize, false),
    ("round_trip_ms", Direction::Minimize, false),
    ("first_result_ms", Direction::Minimize, false),
    ("code_bytes", Direction::Minimize, true),
    ("peak_memory_bytes", Direction::Minimize, true),
    ("gpu_bytes", Direction::Minimize, false),
    ("dispatches", Direction::Minimize, true),
    ("pipelines", Direction::Minimize, false),
    ("late_pipelines", Direction::Minimize, false),
    (SPEEDUP, Direction::Maximize, true),
    (PROMPT_RATE, Direction::Maximize, false),
    (TOKEN_RATE, Direction::Maximize, false),
    (PROMPT_SPEEDUP, Direction::Maximize, true),
];
