/** Facts about one built package. crates/cli/src/package.rs defines it at the top of each script. */
declare const KILN_PACKAGE: {
  buildId: string;
  /** Spelled out as `new URL(literal, import.meta.url)`, the form in which bundlers recognise assets. */
  engines(): import('./protocol.js').EngineLocations;
};

/** `import()` that bundlers leave alone. js/bundle.mjs defines it, since minifying drops the comments that say so. */
declare function importUnbundled<Module>(specifier: string): Promise<Module>;

// TypeScript's DOM library lacks these parts of WebGPU.
declare const GPUBufferUsage: Record<'MAP_READ' | 'COPY_SRC' | 'COPY_DST' | 'UNIFORM' | 'STORAGE', number>;
declare const GPUTextureUsage: Record<'COPY_DST' | 'TEXTURE_BINDING' | 'RENDER_ATTACHMENT', number>;
declare const GPUMapMode: Record<'READ', number>;
