// The bits of the header X-Mode. Their values never change.

/** Asks for the outputs. */
export const DATA = 1;

/** Asks for timings. */
export const PERF = 2;

export const hasData = (mode: number): boolean => (mode & DATA) !== 0;

export const hasPerf = (mode: number): boolean => (mode & PERF) !== 0;
