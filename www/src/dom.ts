// Small things that every page does with its document.

export const element = <E extends HTMLElement>(id: string): E => document.getElementById(id) as E;

/** Strings among the children become text, whatever they hold. */
export function create<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

/**
 * Keeps a field's value for the tab. A browser's own restoring comes after the page has read the field, and tells
 * nobody, so the fields turn that off.
 */
export function remember(field: HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement): void {
  const key = `${location.pathname}#${field.id}`;
  try {
    field.value = sessionStorage.getItem(key) ?? field.value;
  } catch {
    // The visitor has forbidden storage.
    return;
  }
  addEventListener('pagehide', () => sessionStorage.setItem(key, field.value));
}

export const milliseconds = (ms: number): string => `${ms.toFixed(ms < 1 ? 2 : ms < 100 ? 1 : 0)} ms`;

export const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
