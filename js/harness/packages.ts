// The optional peers of onnx-kiln. They are several times its size, and only `verify` and `bench` use them.

function isInstalled(name: string): boolean {
  try {
    import.meta.resolve(name);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_MODULE_NOT_FOUND') throw error;
    return false;
  }
}

/** Throws unless a browser can be driven and, if that is asked for, onnxruntime-web can run in it. */
export function requirePackages({ withPeer }: { withPeer: boolean }): void {
  const needed = withPeer ? ['playwright-core', 'onnxruntime-web'] : ['playwright-core'];
  const missing = needed.filter((name) => !isInstalled(name));
  if (!missing.length) return;
  throw new Error(
    `This command needs ${missing.join(' and ')}. In the project that has onnx-kiln installed, run:\n` +
      `  npm install --save-dev ${missing.join(' ')}`,
  );
}
