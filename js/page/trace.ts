import type { ProfileEntry, Timings } from '../protocol.js';

/** A `run-session` result with `profile`, and optionally where it lies in time and what to call it. */
export interface ProfiledRun {
  timings: Timings;
  profile?: readonly ProfileEntry[];
  tag?: string;
  /** By default, where the run before it ended. */
  startMs?: number;
}

export interface TraceEvent {
  name: string;
  /** The operator, or 'run'. */
  cat: string;
  ph: 'X';
  /** In microseconds, like `dur`. */
  ts: number;
  dur: number;
  pid: number;
  tid: number;
}

/** As JSON, this opens in Perfetto and in the Performance panel of Chrome's DevTools. */
export interface ChromeTrace {
  traceEvents: TraceEvent[];
  displayTimeUnit: 'ms';
}

const span = (name: string, cat: string, startMs: number, durationMs: number): TraceEvent => ({
  name,
  cat,
  ph: 'X',
  ts: Math.round(startMs * 1000),
  dur: Math.round(durationMs * 1000),
  pid: 1,
  tid: 1,
});

export function toChromeTrace(runs: readonly ProfiledRun[]): ChromeTrace {
  let end = 0;
  const traceEvents = runs.flatMap(({ timings, profile = [], tag = 'run', startMs }) => {
    // Spans on one track may nest, but not overlap.
    const start = Math.max(end, startMs ?? 0);
    end = start + timings.totalMs;
    const nodes = profile.map((entry) => span(entry.node, entry.op, start + entry.startMs, entry.durationMs));
    return [span(tag, 'run', start, timings.totalMs), ...nodes];
  });
  return { traceEvents, displayTimeUnit: 'ms' };
}
