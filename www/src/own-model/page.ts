// A visitor's own model: what the compiler makes of it, and how it runs beside onnxruntime-web.
import { perform, rest, showProgress } from '../activity.js';
import { counted, element } from '../dom.js';
import { Complaint, complaintAbout } from '../messages.js';
import { type Attempts, contestants, measure } from './contest.js';
import { buildCommand, describe, problemList, summarise } from './description.js';
import { type ModelFiles, fromDisk, fromUrl, isModel } from './files.js';
import { checkSize, makeUp } from './inputs.js';
import { type Accepted, type Model, check, inspect } from './inspect.js';
import { type Outcome, operatorsChart, timesChart } from './outcomes.js';
import { SizeFields } from './sizes.js';

const picker = element<HTMLInputElement>('files');

/** Files that came without the external data that they need. The next ones may complete them. */
let waiting: File[] = [];

function showOutcomes(times: Node[], operators: Node[]): void {
  element('outcomes').replaceChildren(...times);
  element('operators').replaceChildren(...operators);
}

async function runEverywhere(model: Model, sizes: SizeFields, signal: AbortSignal): Promise<string> {
  showOutcomes([], []);
  const { report, examples } = (await check(model, sizes.read(), signal)) as Accepted;
  if (!examples.length) throw new Complaint("These sizes do not fit the model's other dimensions.");
  checkSize(examples[0]!);
  let attempts: Attempts = examples.map((example) => () => makeUp(example));
  const outcomes: Outcome[] = [];
  for (const who of await contestants()) {
    try {
      const measurement = await measure(who, model, attempts, signal);
      outcomes.push({ who, measurement });
      attempts = [async () => measurement.inputs];
    } catch (error) {
      outcomes.push({ who, failure: complaintAbout(error).message });
    }
    signal.throwIfAborted();
    showOutcomes(timesChart(outcomes, report), operatorsChart(outcomes));
  }
  const failures = outcomes.filter((outcome) => 'failure' in outcome).length;
  if (failures === outcomes.length) return 'No engine ran these inputs. Other sizes may fit the model.';
  return `${model.name} ran on ${outcomes.length - failures} of ${counted(outcomes.length, 'engine')}.`;
}

function showAccepted(model: Model, accepted: Accepted): void {
  const sizes = new SizeFields(accepted);
  element('description').replaceChildren(...describe(accepted));
  element('sizes').replaceChildren(...sizes.labels);
  element('command').textContent = buildCommand(model.argument);
  showOutcomes([], []);
  element('trial').onsubmit = (event) => {
    event.preventDefault();
    void perform((signal) => runEverywhere(model, sizes, signal), { canStop: true });
  };
  element('accepted').hidden = false;
}

function open(gather: (signal: AbortSignal) => Promise<ModelFiles>): void {
  const task = async (signal: AbortSignal): Promise<string> => {
    showProgress('Opening the model…');
    element('accepted').hidden = element('refusal').hidden = true;
    const { model, verdict } = await inspect(await gather(signal), signal);
    signal.throwIfAborted();
    if (verdict.verdict === 'runs') {
      showAccepted(model, verdict);
      return `${model.name} has ${summarise(verdict)}. onnx-kiln supports all of it.`;
    }
    element('problems').replaceChildren(verdict.problems.length ? problemList(verdict.problems) : verdict.message);
    element('refusal').hidden = false;
    return `onnx-kiln cannot run ${model.name}.`;
  };
  void perform(task, { canStop: true });
}

function openFiles(chosen: File[]): void {
  if (!chosen.length) return;
  const files = chosen.some(isModel) ? chosen : [...waiting, ...chosen];
  waiting = [];
  open(async () => fromDisk(files, () => (waiting = files)));
}

// Otherwise, choosing the same file again would be no change.
picker.addEventListener('click', () => (picker.value = ''));
picker.addEventListener('change', () => openFiles([...picker.files!]));
element('address').addEventListener('submit', (event) => {
  event.preventDefault();
  picker.value = '';
  waiting = [];
  open((signal) => fromUrl(element<HTMLInputElement>('url').value, signal));
});
addEventListener('dragover', (event) => event.preventDefault());
addEventListener('drop', (event) => {
  const { files } = event.dataTransfer!;
  if (!files.length) return;
  event.preventDefault();
  picker.files = files;
  openFiles([...files]);
});
rest('Choose a model to begin.');
