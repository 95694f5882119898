// Answers recorded from real providers. They live beside the repository, and may be absent.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './lifetime.mjs';
import { reply } from './steps.mjs';

const FOLDER = join(ROOT, '../shared/recordings');
const INDEX = join(FOLDER, 'INDEX.tsv');

/** Options for test() that skip it when there are no recordings. */
export const NEEDS_RECORDINGS = { skip: !existsSync(INDEX) && 'there are no recordings' };

/**
 * Each row of the index (file, api, provider, status, content_type, expected...), with its dialect,
 * its body, whether it is streamed, and the step that replays it.
 */
export function recordings() {
  if (NEEDS_RECORDINGS.skip) return [];
  const lines = readFileSync(INDEX, 'utf8').split('\n').filter(Boolean);
  const [columns, ...rows] = lines.map((line) => line.split('\t'));
  return rows.map((cells) => {
    const row = Object.fromEntries(columns.map((column, i) => [column, cells[i]]));
    const body = readFileSync(join(FOLDER, row.file));
    const status = Number(row.status);
    return {
      ...row,
      status,
      body,
      dialect: row.api === 'openai' ? 'chat' : row.api,
      streamed: row.file.endsWith('.sse') || row.file.includes('-array-'),
      step: reply(status, body, { 'content-type': row.content_type }),
    };
  });
}
