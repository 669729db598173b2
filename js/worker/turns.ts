/** Lets one caller through at a time, in the order of their asking. */
export class Turns {
  #lastEnded = Promise.resolve();

  /** Resolves with the function that ends the turn. */
  async take(): Promise<() => void> {
    const earlier = this.#lastEnded;
    let end!: () => void;
    this.#lastEnded = new Promise((resolve) => (end = resolve));
    await earlier;
    return end;
  }
}
