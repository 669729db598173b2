// Compiles the TypeScript that goes into every built package, into dist/.
import { mkdirSync } from 'node:fs';

mkdirSync(new URL('../dist', import.meta.url), { recursive: true });
