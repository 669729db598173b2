// Burn records its kernels in an encoder of its own, which must stay in order with ours.
import { test } from 'node:test';
import { assertClose, noise } from '../support/tensors.mjs';
import { harness } from './harness.mjs';
import { mixed } from './models.mjs';

const h = await harness({ mixed });

for (const modest of [false, true]) {
  test(`Burn's kernels run between ours, ${modest ? 'without' : 'with'} optional features`, async (t) => {
    const worker = await h.worker(t, { modest });
    await worker.load('mixed');
    // Later runs find earlier results in their buffers.
    for (const [seed, steps] of [3, 3, 12, 3].entries()) {
      const inputs = { x: noise([steps, 2, 12], { seed }) };
      assertClose(await worker.run('mixed', inputs), await h.expected('mixed', inputs));
    }
  });
}
