// `npm start` and `npm run build:site`
import { installPackages, npm } from '../scripts/packages.mjs';

installPackages();
npm('run', '--silent', 'build:js');
// This needs the packages installed above.
await import('./site.mjs');
