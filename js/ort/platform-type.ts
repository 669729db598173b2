/** The instances of a global class, which an application's compiler may not know. */
export type PlatformType<Name extends string, Otherwise = unknown> =
  typeof globalThis extends Record<Name, { prototype: infer Instance }> ? Instance : Otherwise;
