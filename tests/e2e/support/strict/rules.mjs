// What the strict providers' checks have in common.
import { createHmac } from 'node:crypto';

/** Thrown by a check; the provider answers with it. */
export class Refusal extends Error {
  constructor(message, { status = 400, code = null, details } = {}) {
    super(message);
    Object.assign(this, { status, code, details });
  }
}

export function need(condition, message, options) {
  if (!condition) throw new Refusal(message, options);
}

export const isObject = (value) => value?.constructor === Object;
export const isText = (value) => typeof value === 'string';

/** names is a list, separated by spaces, in which a required one ends with "!". */
export function needFields(object, where, names) {
  need(isObject(object), `${where}: expected an object.`);
  const listed = names.trim().split(/\s+/);
  const known = listed.map((name) => name.replace('!', ''));
  for (const name of Object.keys(object)) {
    need(known.includes(name), `Unknown parameter: '${where}.${name}'.`);
  }
  for (const name of known.filter((each) => listed.includes(`${each}!`))) {
    need(object[name] != null, `Missing required parameter: '${where}.${name}'.`);
  }
}

export function needOneOf(value, where, choices) {
  need(value == null || choices.split(' ').includes(value), `Invalid value for '${where}': ${value}.`);
}

export function needToolName(name) {
  need(isText(name) && /^[\w-]{1,64}$/.test(name), `Invalid tool name: ${name}.`);
}

/** A schema and every schema inside it. */
export function schemasIn(schema) {
  if (!isObject(schema)) return [];
  const { properties = {}, $defs = {}, items, anyOf = [] } = schema;
  const inner = [...Object.values(properties), ...Object.values($defs), items, ...anyOf];
  return [schema, ...inner.flatMap(schemasIn)];
}

export function needClosedObjects(schema) {
  for (const { type, additionalProperties } of schemasIn(schema)) {
    need(type !== 'object' || additionalProperties === false, "'additionalProperties' must be false.");
  }
}

/** OpenAI's strict mode. */
export function needStrictSchema(schema) {
  needClosedObjects(schema);
  for (const { properties = {}, required = [] } of schemasIn(schema)) {
    const missing = Object.keys(properties).find((name) => !required.includes(name));
    need(!missing, `'required' must include every key in properties. Missing '${missing}'.`);
  }
}

/** What both of OpenAI's APIs ask of the fields that they share. */
export function needOpenaiBasics(body, reasons) {
  const { tools = [], temperature } = body;
  need(tools.length <= 128, "'tools' is too long.");
  need(temperature == null || (temperature >= 0 && temperature <= 2), "'temperature' is out of range.");
  need(!reasons || (temperature ?? 1) === 1, "Unsupported value: 'temperature'.");
  need(!reasons || body.top_p == null, "Unsupported parameter: 'top_p'.");
  need(tools.length > 0 || body.tool_choice == null, "'tool_choice' is only allowed with 'tools'.");
}

export const EFFORTS = 'none minimal low medium high xhigh max';
export const openaiModelReasons = (model) => /^(gpt-[5-9]|o\d)/.test(model);

/** An image or a document, given as an https or a data URL. */
export function mediaPart(kind, url) {
  need(/^(https:\/\/|data:\w+\/[\w.+-]+;base64,[\w+/=]+$)/.test(url), `Invalid ${kind} URL.`);
  return { kind, url };
}

/** Only the same account makes the same seal of the same text. */
export function seal(account, text) {
  return createHmac('sha512', account).update(text).digest('base64');
}

/** A text in up to three pieces. */
export function piecesOf(text) {
  const characters = [...text];
  const size = Math.ceil(characters.length / 3);
  return [0, 1, 2].map((i) => characters.slice(i * size, (i + 1) * size).join('')).filter(Boolean);
}

/** The first of each list, then the second of each, and so on. */
export function interleave(lists) {
  const longest = Math.max(0, ...lists.map((list) => list.length));
  return Array.from({ length: longest }, (_, i) => lists.flatMap((list) => list.slice(i, i + 1))).flat();
}
