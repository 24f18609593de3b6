// Reads what the kernel sends: packed JSON (figures.py), and changes to it (updates.py).

export function unpack(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

// Returns the value with the change made, and leaves the old value as it was.
export function changed(old, change) {
  if ("set" in change) return change.set;
  if ("add" in change) return old.slice(change.drop, change.drop + change.keep).concat(change.add);
  const copy = Array.isArray(old) ? [...old] : { ...old };
  for (const [key, inner] of Object.entries(change.members)) copy[key] = changed(old[key], inner);
  return copy;
}
