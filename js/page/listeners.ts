/** Calls a user's listener. One that throws is reported, and disturbs neither the others nor the work. */
export function notify<Event>(listener: ((event: Event) => void) | undefined, event: Event): void {
  try {
    listener?.(event);
  } catch (error) {
    console.error(error);
  }
}

/** Adds a listener, and returns the function that removes it. */
export function subscribe<Listener>(listeners: Set<Listener>, listener: Listener): () => void {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}
