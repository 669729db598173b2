/**
 * The base of classes with private fields, which a proxy cannot reach. Vue wraps the objects of its state in proxies,
 * unless they have a tag of their own.
 */
export class Unproxied {
  get [Symbol.toStringTag](): string {
    return 'OnnxKilnObject';
  }
}
