// The last section of docs/operators.md.
const HEADING = "## ONNX's node tests";

/** Returns `page` with that section written anew. `restated` names the tests that count as failed whatever they gave. */
export function withResults(page, { version, cases, restated, refused, failed }) {
  const all = Object.keys(cases);
  const passes = (name, engine) => !refused[name] && !failed[engine][name] && !restated.includes(name);
  const passing = (names, engine) => names.filter((name) => passes(name, engine)).length;
  const share = (engine) => `${passing(all, engine)} (${((100 * passing(all, engine)) / all.length).toFixed(1)}%)`;
  const testsOf = (op) => all.filter((name) => cases[name] === op);
  const isWhole = (op) => testsOf(op).every((name) => passes(name, 'cpu') && passes(name, 'webgpu'));
  const reasonOf = (name) => refused[name] ?? (restated.includes(name) && 'see above');
  const row = (op) => {
    const names = testsOf(op);
    const reasons = [...new Set(names.map(reasonOf).filter(Boolean))].sort().join('; ');
    return `| ${op} | ${names.length} | ${passing(names, 'cpu')} | ${passing(names, 'webgpu')} | ${reasons} |`;
  };
  const operators = [...new Set(Object.values(cases))].sort();
  const whole = operators.filter(isWhole).join(', ').replace(/(.{100,}?) /g, '$1\n');
  return `${page.slice(0, page.indexOf(HEADING))}${HEADING}

<!-- tests/conformance/conformance.full.mjs writes this section, when it is run with UPDATE=1. -->

Of the ${all.length} backend node tests of onnx ${version} whose tensors the worker's messages can carry, **${share('cpu')} pass on
the CPU and ${share('webgpu')} on WebGPU**. \`check\` refuses ${Object.keys(refused).length}. The count leaves out \`_expanded\`, training and random tests.
They run in Chromium under \`npm run test:full\`, with each test's own tolerance, but at least 0.4% + 0.001 for float16,
and at least 0.000001 on WebGPU.

${restated.map((name) => `\`${name}\``).join(' and ')} do not count as passed. Their recorded results are further from the
exact ones than their tolerance allows, so they are held to the exact ones.

| operator | tests | CPU | WebGPU | why not all |
| --- | --- | --- | --- | --- |
${operators.filter((op) => !isWhole(op)).map(row).join('\n')}

These pass all of theirs:

${whole}.
`;
}
