// The README and the docs as pages of the site, so that its links to the manual hold on any host.
import { cpSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { Marked } from 'marked';
import { gfmHeadingId } from 'marked-gfm-heading-id';
import { ROOT } from '../bin/system.js';
import { MANUAL, layout } from './layout.mjs';

/** @param {string} source */
const pageOf = (source) => source.replace(/\.md$/, '.html');

/**
 * Puts a file that the manual links to into the site, unless it becomes a page anyway.
 * @param {string} href relative to `source`
 * @param {string} source relative to the repository
 * @param {string} folder the manual's, in the site
 * @returns {string} what to link to
 */
function follow(href, source, folder) {
  const [target = '', anchor] = href.split('#');
  if (!target || URL.canParse(href)) return href;
  if (target.endsWith('.md')) return pageOf(target) + (anchor ? `#${anchor}` : '');
  // Hosts would offer a source file as a download, or take .ts for a video.
  const suffix = target.endsWith('.png') ? '' : '.txt';
  const linked = path.join(path.dirname(source), target);
  cpSync(path.join(ROOT, linked), path.join(folder, linked + suffix));
  return target + suffix;
}

/** @param {string} site */
export function buildManual(site) {
  const folder = path.join(site, path.dirname(MANUAL.file));
  const docs = readdirSync(path.join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
  mkdirSync(path.join(folder, 'docs'), { recursive: true });
  for (const source of ['README.md', 'CHANGELOG.md', ...docs.map((name) => `docs/${name}`)]) {
    /** @param {import('marked').Token} token */
    const walkTokens = (token) => {
      if (token.type === 'link' || token.type === 'image') token.href = follow(token.href, source, folder);
    };
    const markdown = readFileSync(path.join(ROOT, source), 'utf8');
    const html = new Marked(gfmHeadingId(), { walkTokens }).parse(markdown, { async: false });
    const file = path.posix.join(path.dirname(MANUAL.file), pageOf(source));
    const title = /<h1[^>]*>(.*)<\/h1>/.exec(html)?.[1]?.replace(/<[^>]+>/g, '') ?? MANUAL.title;
    const content = `<main class="wide manual">${html}</main>`;
    writeFileSync(path.join(site, file), layout({ file, current: MANUAL, title, content }));
  }
}
