// Shows how the engines did.
import type { Protocol } from 'demo-models';
import { create, milliseconds } from '../dom.js';
import { judge } from './agreement.js';
import type { Contestant, Measurement } from './contest.js';
import { describeInputs } from './inputs.js';
import { type Bar, barChart } from './tables.js';

const SLOWEST_SHOWN = 8;
const ON_DIFFERENCES =
  'No two engines agree on a model that draws random numbers or amplifies rounding. “onnx-kiln verify” tells that from a fault.';

export type Outcome = { who: Contestant } & ({ measurement: Measurement } | { failure: string });
type Success = Extract<Outcome, { measurement: Measurement }>;

const isSuccess = (outcome: Outcome): outcome is Success => 'measurement' in outcome;

export function timesChart(outcomes: Outcome[], report: Protocol.Report): Node[] {
  const successes = outcomes.filter(isSuccess);
  const reference = successes.find(({ who }) => who.isPeer) ?? successes[0];
  let hasDifference = false;
  const agreement = ({ measurement }: Success): HTMLElement => {
    const { agrees, detail } = judge(measurement.outputs, reference!.measurement.outputs, report);
    hasDifference ||= !agrees;
    const { title } = reference!.who;
    const verdict = agrees ? `Agrees with ${title}, ${detail}.` : `Differs from ${title}: ${detail}.`;
    return create('span', { className: agrees ? 'agrees' : 'failed' }, verdict);
  };
  const bars = outcomes.map((outcome): Bar => {
    const label = outcome.who.title;
    if (!isSuccess(outcome)) {
      return { label, figure: 'failed', remark: create('span', { className: 'failed' }, outcome.failure) };
    }
    const { runMs, loadMs } = outcome.measurement;
    const remark = create('span', {}, `Loaded in ${milliseconds(loadMs)}. `);
    if (outcome !== reference) remark.append(agreement(outcome));
    return { label, value: runMs, figure: milliseconds(runMs), remark, isMuted: outcome.who.isPeer };
  });
  const inputs = reference ? [create('p', { className: 'note' }, describeInputs(reference.measurement.inputs))] : [];
  const advice = hasDifference ? [create('p', { className: 'note' }, ON_DIFFERENCES)] : [];
  return [create('h3', {}, 'Median time of a run'), ...inputs, barChart(bars), ...advice];
}

/** Of our fastest engine. */
export function operatorsChart(outcomes: Outcome[]): Node[] {
  const profiled = outcomes.filter(isSuccess).filter(({ measurement }) => measurement.operatorMs.size);
  const [fastest] = profiled.sort((a, b) => a.measurement.runMs - b.measurement.runMs);
  if (!fastest) return [];
  const totals = [...fastest.measurement.operatorMs].map(([label, value]) => ({ label, value }));
  const slowest = totals.sort((a, b) => b.value - a.value).slice(0, SLOWEST_SHOWN);
  return [
    create('h3', {}, `Slowest operators on ${fastest.who.title}`),
    barChart(slowest.map((total) => ({ ...total, figure: milliseconds(total.value) }))),
  ];
}
