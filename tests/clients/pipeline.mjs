// Runs in the page: one call of a pipeline, as an application makes it.
const { Tensor, env, pipeline, random } = await import('/modules/@huggingface/transformers/dist/transformers.web.js');

/** `sound` is the URL of float32 samples, which become the first argument. */
export async function answer({ task, folder = '/exported/', model, sound, args, isPeer }) {
  Object.assign(env, { allowRemoteModels: false, allowLocalModels: true, localModelPath: folder, useBrowserCache: false });
  if (isPeer) env.backends.onnx.wasm.wasmPaths = '/modules/onnxruntime-web/dist/';
  const run = await pipeline(task, model, { dtype: 'fp32' });
  if (sound) args.unshift(new Float32Array(await (await fetch(sound)).arrayBuffer()));
  random.seed(1);
  const result = await run(...args);
  await run.dispose();
  return result instanceof Tensor ? result.tolist() : result;
}
