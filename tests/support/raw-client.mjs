// The protocol with nothing added, for pages: `import('/support/raw-client.mjs')`.
export class RawClient {
  statuses = [];
  /** Every reply, in the order of arrival. */
  replies = [];
  #pending = new Map();
  #count = 0;

  constructor(url = '/pkg/worker.js') {
    this.worker = new Worker(url, { type: 'module' });
    this.worker.onmessage = ({ data }) => {
      (data.type === 'status' ? this.statuses : this.replies).push(data);
      if (data.type === 'reply') this.#pending.get(data.requestId)?.resolve(data);
    };
    this.worker.onerror = (event) => {
      for (const { reject } of this.#pending.values()) reject(new Error(`the worker failed: ${event.message}`));
    };
  }

  /** Resolves with the whole reply. The promise carries its `requestId`. */
  send(type, payload, transfer = []) {
    const requestId = `r${++this.#count}`;
    const reply = new Promise((resolve, reject) => this.#pending.set(requestId, { resolve, reject }));
    this.worker.postMessage({ type, requestId, payload }, transfer);
    return Object.assign(reply, { requestId });
  }

  async call(type, payload, transfer) {
    const { ok, result, error } = await this.send(type, payload, transfer);
    if (!ok) throw new Error(`${type} failed with ${error.code}: ${error.message}`);
    return result;
  }

  async refusal(type, payload) {
    const { ok, error } = await this.send(type, payload);
    if (ok) throw new Error(`${type} was accepted`);
    return error;
  }
}
