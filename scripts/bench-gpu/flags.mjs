/** The flags of a run of the benchmark. docs/benchmarking.md explains them. */
export const RUN_FLAGS = /** @type {const} */ ({
  size: { type: 'string' },
  model: { type: 'string', multiple: true },
  seconds: { type: 'string', default: '3' },
  minutes: { type: 'string', default: '7.5' },
  out: { type: 'string', default: 'bench-gpu.json' },
});

/** The exit code of a run that found no adapter. */
export const NO_ADAPTER = 3;
