// Gathers a model's files from the visitor's disk, or from a URL.
import { showDownload } from '../activity.js';
import { Complaint } from '../messages.js';

/** ONNX's own limit for the .onnx file. */
const MAX_GRAPH_BYTES = 2 ** 31 - 1;
/** An engine has 4 GiB, and needs some of that to run. */
const MAX_TOTAL_BYTES = 3 * 2 ** 30;

export interface DataFile {
  path: string;
  data: Blob;
}

export interface ModelFiles {
  name: string;
  /** What `onnx-kiln build` would be given. */
  argument: string;
  graph: Blob;
  /** Finds the external data that the model has at these paths. */
  findData(paths: string[], signal: AbortSignal): Promise<DataFile[]>;
}

const baseName = (path: string): string => path.split(/[\\/]/).at(-1)!;

function checkSize(name: string, bytes: number, limit: number): void {
  if (bytes <= limit) return;
  throw new Complaint(`${name} is too large for a browser tab, which takes ${Math.round(limit / 2 ** 30)} GiB at most.`);
}

export const isModel = (file: File): boolean => /\.onnx$/i.test(file.name);

export function fromDisk(files: File[], onIncomplete: () => void): ModelFiles {
  const [graph, another] = files.length === 1 ? files : files.filter(isModel);
  if (!graph) throw new Complaint('None of these files is an .onnx file.');
  if (another) throw new Complaint('Choose one .onnx file at a time.');
  checkSize(graph.name, graph.size, MAX_GRAPH_BYTES);

  const fileAt = (path: string): File | undefined => files.findLast((file) => file.name === baseName(path));
  const findData = async (paths: string[]): Promise<DataFile[]> => {
    const missing = paths.filter((path) => !fileAt(path));
    if (missing.length) {
      onIncomplete();
      const more = missing.length > 3 ? ` and ${missing.length - 3} more files` : '';
      throw new Complaint(`${graph.name} keeps its weights in ${missing.slice(0, 3).join(', ')}${more}. Add that too.`);
    }
    const found = paths.map((path) => ({ path, data: fileAt(path)! }));
    const totalBytes = found.reduce((sum, { data }) => sum + data.size, graph.size);
    checkSize('This model', totalBytes, MAX_TOTAL_BYTES);
    return found;
  };
  return { name: graph.name, argument: graph.name, graph, findData };
}

async function download(url: URL, limit: number, signal: AbortSignal): Promise<Blob> {
  const name = baseName(url.pathname) || url.host;
  const unreachable = `${name} could not be downloaded. Its host may be out of reach, or may not let other sites read it.`;
  try {
    const response = await fetch(url, { signal });
    if (!response.ok) throw new Complaint(`${name} could not be downloaded: its host answered ${response.status}.`, true);
    const totalBytes = Number(response.headers.get('content-length'));
    checkSize(name, totalBytes, limit);
    let loadedBytes = 0;
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, stream) {
        loadedBytes += chunk.length;
        showDownload(name, loadedBytes, totalBytes);
        if (loadedBytes > limit) stream.terminate();
        else stream.enqueue(chunk);
      },
    });
    const blob = await new Response(response.body?.pipeThrough(counter, { signal })).blob();
    checkSize(name, loadedBytes, limit);
    return blob;
  } catch (error) {
    throw error instanceof Complaint ? error : new Complaint(unreachable, true);
  }
}

/** A model may name only files in its own folder, or below that. */
function beside(model: URL, path: string): URL {
  const parts = path.split(/[\\/]/);
  if (parts.includes('..')) throw new Complaint(`The model keeps its weights outside its own folder, in ${path}.`);
  return new URL(`./${parts.map(encodeURIComponent).join('/')}`, model);
}

export async function fromUrl(address: string, signal: AbortSignal): Promise<ModelFiles> {
  const url = new URL(address);
  if (!/^https?:$/.test(url.protocol)) throw new Complaint('Give a URL that starts with https://, or choose a file.');
  // People copy the address of the hub's page about a file.
  if (url.host === 'huggingface.co') url.pathname = url.pathname.replace('/blob/', '/resolve/');
  const graph = await download(url, MAX_GRAPH_BYTES, signal);

  const findData = async (paths: string[], signal: AbortSignal): Promise<DataFile[]> => {
    const found: DataFile[] = [];
    let room = MAX_TOTAL_BYTES - graph.size;
    for (const path of paths) {
      const data = await download(beside(url, path), room, signal);
      room -= data.size;
      found.push({ path, data });
    }
    return found;
  };
  return { name: baseName(url.pathname) || url.host, argument: url.href, graph, findData };
}
