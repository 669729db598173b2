// Turns runs of the tester into tests.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { Tester, summary } from './campaign.mjs';

/** How many failures a test shrinks and prints. */
const EXPLAINED = 3;
/** A tester whose graphs are mostly invalid would pass without comparing anything. */
const MOST_REJECTED = 0.25;

/** One test for each of `runs`, which are `{ engines, count, first }`. */
export async function testGraphs(runs) {
  const tester = await Tester.open();
  after(() => tester.close());
  for (const run of runs) {
    test(`${run.count} graphs from seed ${run.first}, on ${run.engines.join(' and ')}`, async (t) => {
      const verdicts = [];
      for await (const verdict of tester.verdicts(run)) verdicts.push(verdict);
      t.diagnostic(summary(verdicts));

      const ofKind = (wanted) => verdicts.filter(({ kind }) => kind === wanted);
      const explanations = [];
      for (const failure of ofKind('failed').slice(0, EXPLAINED)) explanations.push(await tester.explain(failure));
      assert(!explanations.length, explanations.join('\n\n'));
      assert(ofKind('rejected').length <= MOST_REJECTED * verdicts.length, 'too many graphs were rejected');
    });
  }
}
