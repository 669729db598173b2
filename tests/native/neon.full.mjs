// Lints the kernels' NEON form and runs their tests under QEMU. An Arm machine runs them as part of `npm test`.
import assert from 'node:assert/strict';
import path from 'node:path';
import { before, describe, test } from 'node:test';
import { ownArtifacts } from '../../bin/cli-binary.js';
import { TARGET, output } from '../../bin/system.js';
import { useWasmToolchain } from '../../bin/toolchain.js';
import { useSystemPackages } from '../../scripts/set-up.mjs';
import { ROOT, exec } from '../support/build.mjs';

const [LINKER, EMULATOR] = ['aarch64-linux-gnu-gcc', 'qemu-aarch64'];
const skip = (process.platform !== 'linux' || process.arch !== 'x64') && 'it cross-compiles from Linux on x86-64';

describe('the NEON kernels', { skip }, () => {
  before(async () => {
    // That toolchain has the source of the standard library, which saves installing one for Arm.
    await useWasmToolchain();
    const isReady = () => [LINKER, EMULATOR].every((program) => output(program, ['--version']));
    await useSystemPackages('QEMU and a linker for Arm', ['qemu-user', 'gcc-aarch64-linux-gnu', 'libc6-dev-arm64-cross'], isReady);
  });

  // The first has no dot product, and QEMU refuses that instruction there. The second has, as Apple's processors do.
  for (const cpu of ['cortex-a72', 'neoverse-n1']) {
    test(`match their references on a ${cpu}`, async () => {
      const env = {
        ...process.env,
        RUSTC_BOOTSTRAP: '1',
        RUSTC_WORKSPACE_WRAPPER: 'clippy-driver',
        CLIPPY_ARGS: '-Dwarnings',
        CARGO_ENCODED_RUSTFLAGS: `-Ctarget-cpu=${cpu}`,
        CARGO_TARGET_DIR: path.join(TARGET, 'build-std'),
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER: LINKER,
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER: `${EMULATOR} -cpu ${cpu} -L /usr/aarch64-linux-gnu`,
      };
      const target = ['--target', 'aarch64-unknown-linux-gnu', '-Zbuild-std'];
      const args = ['test', '--package', 'onnx-kiln-kernels', '--features', 'threads', '--tests', ...target, ...ownArtifacts('dev')];
      assert.match(await exec('cargo', args, { cwd: ROOT, env }), /test products::quantized_linear \.\.\. ok/);
    });
  }
});
