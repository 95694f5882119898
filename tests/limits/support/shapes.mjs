// Input of an exact size, and words for what came of it.

export const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
export const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);

/** Pieces of text, size bytes in all, in which filler takes the place of @. Never held whole. */
export function* padded(text, size) {
  const [before, after] = text.split('@');
  const block = Buffer.alloc(256 * 1024, 'x');
  yield before;
  for (let left = size - before.length - after.length; left > 0; left -= block.length) yield block.subarray(0, left);
  yield after;
}

/** The status, then the two ends of the body. */
export function words({ status, text, complete }) {
  return `${complete ? status : 'cut'} ${text.length > 2000 ? `${text.slice(0, 1000)}...${text.slice(-1000)}` : text}`;
}
