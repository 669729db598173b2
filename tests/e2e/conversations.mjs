// What applications do with the decoders of decoders.mjs. It runs on onnxruntime-web too, in pages and under Node.
import { ARRAYS, noise, tensor } from '../support/tensors.mjs';

export const [HEADS, DEPTH] = [2, 16];
export const WIDTH = HEADS * DEPTH;
const FRAMES = 130;

/** The state after some tokens. `library` makes its feeds and reads its results. */
export class Conversation {
  static begin(session, library, batch = 1) {
    const empty = ({ name, type, shape }) => {
      const dims = shape.map((dim) => ({ batch, length: 0 })[dim] ?? dim);
      return [name, library.feed({ type, dims, data: new ARRAYS[type]() })];
    };
    const past = Object.fromEntries(session.inputMetadata.filter(({ name }) => name.startsWith('old_')).map(empty));
    return Object.assign(new Conversation(), { session, library, batch, past, lengths: Array(batch).fill(0), total: 0 });
  }

  /** Gives the next state. `padding` shortens each sequence of a first prompt. */
  async say(tokens, seed = this.total, padding = []) {
    const { session, library, batch } = this;
    const total = this.total + tokens;
    const lengths = this.lengths.map((length, at) => length + tokens - (padding[at] ?? 0));
    const makers = {
      x: () => noise([batch, tokens, WIDTH], { seed }),
      heard: () => noise([batch, FRAMES, WIDTH]),
      has_past: () => tensor('bool', [1], [this.total > 0]),
      last: () => tensor('int32', [batch], (at) => lengths[at] - 1),
      total: () => tensor('int32', [], [total]),
    };
    const feeds = session.inputNames.map((name) => [name, this.past[name] ?? library.feed(makers[name]())]);
    const { y, ...present } = await session.run(Object.fromEntries(feeds));
    const past = { ...this.past };
    for (const [name, cache] of Object.entries(present)) if (cache.size) past[name.replace('new_', 'old_')] = cache;
    return Object.assign(new Conversation(), this, { y, past, lengths, total });
  }

  async goOn(steps, each = () => {}) {
    // eslint-disable-next-line @typescript-eslint/no-this-alias
    let state = this;
    while (steps-- > 0) each((state = await state.say(1)));
    return state;
  }

  /** As beam search does: the sequences of a batch of two change places. */
  async swapped() {
    const past = {};
    for (const [name, cache] of Object.entries(this.past)) {
      const { type, dims, data } = await this.library.read(cache);
      const size = dims.slice(-3).reduce((a, b) => a * b);
      const other = (at) => (Math.floor(at / size) % 2 ? at - size : at + size);
      past[name] = this.library.feed({ type, dims, data: data.map((_, at) => data[other(at)]) });
    }
    return Object.assign(new Conversation(), this, { past, lengths: this.lengths.toReversed() });
  }
}

async function read(output) {
  const data = (await output.getData?.()) ?? output.data;
  const bits = output.type === 'float16' && new Uint16Array(data.buffer, data.byteOffset, data.length);
  return { type: output.type, dims: [...output.dims], data: bits || data };
}

export const PLAIN = { feed: (feed) => feed, read };
export const ortLibrary = (ort) => ({ feed: ({ type, data, dims }) => new ort.Tensor(type, data, dims), read });

/**
 * Goes down several paths, and returns the results and caches from along them. Most are first read after the session's
 * release. `onGpu` does only what tensors on a GPU allow.
 */
export async function wander(session, library, { onGpu = false } = {}) {
  const states = [];
  const keep = (state) => (states.push(state), state);
  const prompted = keep(await Conversation.begin(session, library).say(3));
  // The cache outgrows its first buffer.
  const long = await prompted.goOn(21, keep);
  // Retries: from a cache that the engine still has, and twice from one that it has dropped.
  await states.at(-3).say(1, 100).then(keep).then((state) => state.goOn(2, keep));
  for (const seed of [101, 102]) await states[2].say(2, seed).then(keep).then((state) => state.goOn(1, keep));
  // Two runs at once from one cache.
  const forked = keep(await long.say(1));
  for (const state of await Promise.all([forked.say(1, 103), forked.say(1, 104)])) await keep(state).goOn(1, keep);

  // A change to a cache reaches the next run, and no other tensor.
  const edited = states.at(-2);
  for (const cache of Object.values(edited.past)) if (!onGpu) cache.data.fill(0, 0, DEPTH);
  await edited.goOn(2, keep);

  const beams = await (await Conversation.begin(session, library, 2).say(4)).goOn(2, keep);
  await (await beams.swapped()).goOn(2, keep);
  if (session.inputNames.includes('last')) {
    const padded = await Conversation.begin(session, library, 2).say(4, 0, [2, 0]);
    await padded.goOn(2, (state) => states.push({ y: state.y, past: {} }));
  }

  if (!onGpu) await session.release();
  const all = states.flatMap(({ y, past }, at) => Object.entries({ y, ...past }).map(([name, output]) => [`${at}: ${name}`, output]));
  return Object.fromEntries(await Promise.all(all.map(async ([name, output]) => [name, await library.read(output)])));
}
