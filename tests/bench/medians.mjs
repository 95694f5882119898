// @ts-check
// Figures from several rounds.

/** @param {number[]} values */
export function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/**
 * The median for each subject. They take turns, so that a slow minute hurts them all alike.
 * @template T
 * @param {number} rounds @param {readonly T[]} subjects @param {(subject: T) => Promise<number>} measure
 */
export async function medians(rounds, subjects, measure) {
  const samples = subjects.map(() => /** @type {number[]} */ ([]));
  for (let round = 0; round < rounds; round++)
    for (const [i, subject] of subjects.entries()) samples[i].push(await measure(subject));
  return samples.map(median);
}
