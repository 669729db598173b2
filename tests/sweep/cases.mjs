// Every case of the sweep. A file in cases/ exports `CASES`, whose lists may be nested.
import { readdirSync } from 'node:fs';

const files = readdirSync(new URL('cases', import.meta.url)).sort();
const modules = await Promise.all(files.map((file) => import(`./cases/${file}`)));

export const CASES = modules.flatMap((module) => module.CASES.flat(Infinity));
