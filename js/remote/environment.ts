/** The environment under Node and Bun, and in Electron's pages where they have one. */
export const environment = (): Record<string, string | undefined> | undefined =>
  (globalThis as { process?: { env?: Record<string, string | undefined> } }).process?.env;
