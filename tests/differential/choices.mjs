// Every decision that makes a graph. A decision is a small number under a key, and 0 is always its simplest outcome,
// so lowering decisions gives a smaller graph that is still valid.
import { seeded } from '../support/tensors.mjs';

/** FNV-1a, with a last mix so that keys which differ in one digit are unrelated. */
function hash(text) {
  let state = 0x811c9dc5;
  for (const character of text) state = Math.imul(state ^ character.charCodeAt(0), 0x01000193);
  state = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
  state = Math.imul(state ^ (state >>> 13), 0xc2b2ae35);
  return (state ^ (state >>> 16)) >>> 0;
}

export class Choices {
  #count = 0;

  /** `forced` overrules the seed, by key. `made` collects the decisions. */
  constructor(seed, { forced = new Map(), made = new Map(), scope = '' } = {}) {
    Object.assign(this, { seed, forced, made, scope });
  }

  /** Decisions with keys of their own, so that changing them leaves all others as they are. */
  within(name) {
    return new Choices(this.seed, { ...this, scope: `${this.scope}/${name}` });
  }

  below(limit) {
    const key = `${this.scope}#${this.#count++}`;
    const drawn = hash(`${this.seed}${key}`) % limit;
    const value = Math.min(this.forced.get(key) ?? drawn, limit - 1);
    this.made.set(key, value);
    return value;
  }

  between(low, high) {
    return low + this.below(high - low + 1);
  }

  /** List the simplest first, and repeat what should be frequent. */
  pick(list) {
    return list[this.below(list.length)];
  }

  chance(probability) {
    return this.below(100) >= 100 * (1 - probability);
  }

  shuffled(list) {
    const left = [...list];
    return list.map(() => left.splice(this.below(left.length), 1)[0]);
  }

  /** Numbers in [0, 1) for a tensor's elements, which are too many to be decisions. */
  stream() {
    return seeded(hash(`${this.seed}${this.scope}#${this.#count++}`));
  }
}
