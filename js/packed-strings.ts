// The elements of a string tensor as bytes: each is its length, in four little-endian bytes, and then its UTF-8.

const LENGTH_BYTES = 4;
const BEYOND_ASCII = /[\x80-\uffff]/;

export function packStrings(strings: readonly string[]): Uint8Array<ArrayBuffer> {
  const encoder = new TextEncoder();
  const texts = strings.map((string) => encoder.encode(string));
  const packed = new Uint8Array(texts.reduce((sum, text) => sum + LENGTH_BYTES + text.length, 0));
  const view = new DataView(packed.buffer);
  let offset = 0;
  for (const text of texts) {
    view.setUint32(offset, text.length, true);
    packed.set(text, offset + LENGTH_BYTES);
    offset += LENGTH_BYTES + text.length;
  }
  return packed;
}

/** Returns nothing if the bytes end inside a string. */
export function unpackStrings(packed: Uint8Array): string[] | undefined {
  const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  // This has a character for each byte. To cut a string out of it is far quicker than to decode one.
  const ascii = new TextDecoder('latin1').decode(packed);
  const view = new DataView(packed.buffer, packed.byteOffset, packed.length);
  const strings: string[] = [];
  let offset = 0;
  while (offset + LENGTH_BYTES <= packed.length) {
    const start = offset + LENGTH_BYTES;
    offset = start + view.getUint32(offset, true);
    const text = ascii.slice(start, offset);
    strings.push(BEYOND_ASCII.test(text) ? decoder.decode(packed.subarray(start, offset)) : text);
  }
  return offset === packed.length ? strings : undefined;
}
