// inline.js: the worker's host for the calling thread, which `worker: false` loads.
import type { Port } from '../platform.js';
import { Host } from './host.js';

export const createHost = (port: Port): Host => new Host(port, { url: import.meta.url, mayBlock: false });
