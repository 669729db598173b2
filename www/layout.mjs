// What surrounds the content of every page.

export const DEMOS = [
  { file: 'index.html', title: 'Search by meaning', script: 'search', hasPanel: true },
  { file: 'image.html', title: 'Find text', script: 'image', hasPanel: true },
  { file: 'model.html', title: 'Your own model', script: 'own-model/page', hasPanel: false },
];

export const MANUAL = { file: 'manual/README.html', title: 'Manual' };

/**
 * `current` is the entry of the menu that the page belongs to. All links are relative, so the site works under any path.
 * @param {{file: string, current: {file: string}, title: string, script?: string, content: string}} page
 * @returns {string}
 */
export function layout({ file, current, title, script, content }) {
  const root = '../'.repeat(file.split('/').length - 1);
  const links = [...DEMOS, MANUAL].map((entry) => {
    const mark = entry === current ? ' aria-current="page"' : '';
    return `<a href="${root}${entry.file}"${mark}>${entry.title}</a>`;
  });
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title} · onnx-kiln</title>
<link rel="icon" href="${root}icon.svg">
<link rel="stylesheet" href="${root}style.css">
${script ? `<script type="module" src="${root}${script}.js"></script>` : ''}
</head>
<body${script ? ' aria-busy="true"' : ''}>
<header>
<p><strong>onnx-kiln</strong> runs ONNX models in a web page, on WebGPU or the CPU, from a small npm package.</p>
<nav>${links.join(' ')}</nav>
</header>
${content}
</body>
</html>
`;
}
