import path from 'node:path';
import { test } from 'node:test';
import { ROOT, exec } from '../support/build.mjs';
import { TOKEN, models, serve } from './common.mjs';
import { python } from './python.mjs';

test("Python's tritonclient gets ONNX Runtime's results", async () => {
  const { url } = await serve(['dense', 'dtypes'], ['--client-timeout', '2'], { token: TOKEN });
  await exec(python, ['-B', path.join(ROOT, 'tests/server/triton_client.py'), new URL(url).host, TOKEN, models]);
});
