// Names what was built from Rust by its sources, so that nothing stale is taken from the cache or from a package.
import { createHash } from 'node:crypto';
import { readFileSync, readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { parse } from 'smol-toml';
import { ROOT } from './system.js';

const PREFIX = 'onnx-kiln-';
/** npm leaves such litter out of a tarball, whose hashes must equal those of the checkout that packed it. */
const NOT_PACKED = /^\.|\.orig$/;

/** @returns {string[]} the folders under crates/ */
export function allCrates() {
  const entries = readdirSync(path.join(ROOT, 'crates'), { withFileTypes: true });
  return entries.filter((entry) => entry.isDirectory()).map((entry) => entry.name);
}

/**
 * @param {string} crate a folder under crates/
 * @returns {string} cargo's name for it
 */
export const packageOf = (crate) => PREFIX + crate;

/**
 * @param {string} crate
 * @returns {Set<string>} it, and those of our crates that it links
 */
function linkedCrates(crate) {
  const crates = new Set([crate]);
  for (const member of crates) {
    const { dependencies = {} } = parse(readFileSync(path.join(ROOT, 'crates', member, 'Cargo.toml'), 'utf8'));
    const ours = Object.keys(dependencies).filter((name) => name.startsWith(PREFIX));
    for (const name of ours) crates.add(name.slice(PREFIX.length));
  }
  return crates;
}

/**
 * @param {string} place a file or a folder, relative to the root
 * @returns {string[]} with `/` between the parts on every system
 */
function filesAt(place) {
  const full = path.join(ROOT, place);
  if (statSync(full).isFile()) return [place];
  const names = readdirSync(full).filter((name) => !NOT_PACKED.test(name));
  return names.flatMap((name) => filesAt(`${place}/${name}`));
}

/**
 * @param {Iterable<string>} crates
 * @param {string[]} [others] further files and folders
 * @returns {string}
 */
function hashOf(crates, others = []) {
  const ofCrates = [...crates].flatMap((crate) => [`crates/${crate}/Cargo.toml`, `crates/${crate}/src`]);
  const files = ['Cargo.toml', 'Cargo.lock', ...ofCrates, ...others].flatMap(filesAt);
  const hash = createHash('sha256');
  for (const file of files.sort()) hash.update(`${file}\0`).update(readFileSync(path.join(ROOT, file)));
  return hash.digest('hex').slice(0, 16);
}

/**
 * @param {string} crate
 * @returns {string} a hash of all that its program is compiled from
 */
export const programHash = (crate) => hashOf(linkedCrates(crate));

/** @returns {string} a hash of all that the general engines may be compiled from */
export const enginesHash = () => hashOf(allCrates(), ['src', 'wasm-pack.toml']);
