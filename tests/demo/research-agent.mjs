// @ts-check
// An agent for conf/examples/research-agent.yaml. It has no retry, no timeout and no check of its own.
import { OpenAI } from 'openai';

const TEXT = { type: 'string' };

/**
 * @param {string} name
 * @param {string} description
 * @param {Record<string, object>} properties
 * @param {(input: Record<string, string>) => Promise<string>} run
 */
function tool(name, description, properties, run) {
  const parameters = { type: 'object', properties, required: Object.keys(properties) };
  return { type: /** @type {const} */ ('function'), function: { name, description, parameters, parse: JSON.parse, function: run } };
}

/**
 * Resolves to the model's last words.
 * @param {string} subject
 * @param {{breakwater: string, session: string}} options Breakwater's URL, and an id for this task
 */
export function research(subject, { breakwater, session }) {
  const headers = { 'Breakwater-Session': session };
  const openai = new OpenAI({ baseURL: `${breakwater}/v1`, apiKey: 'unused', defaultHeaders: headers });

  /** An error goes to the model like any other result. @param {string} path @param {object} [body] */
  async function send(path, body) {
    const post = body && { method: 'POST', body: JSON.stringify(body), headers: { ...headers, 'Content-Type': 'application/json' } };
    return (await fetch(breakwater + path, { headers, ...post })).text();
  }

  const tools = [
    tool('search', 'Searches the web.', { query: TEXT }, (input) => send(`/search/query?${new URLSearchParams(input)}`)),
    tool('headlines', 'Gives the latest news.', { topic: TEXT }, (input) => send(`/news/headlines?${new URLSearchParams(input)}`)),
    tool('save_report', 'Saves the report.', { slug: TEXT, text: TEXT, sources: { type: 'array', items: TEXT } }, (report) =>
      send('/archive/reports', report),
    ),
  ];
  const content = `Research ${subject}, and save a short report.`;
  return openai.chat.completions.runTools({ model: 'gpt-5', messages: [{ role: 'user', content }], tools }).finalContent();
}
