// Builds elements, and brings the page in line with them without disturbing the reader.
// A string only ever becomes a text node or an attribute's value.

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | number | boolean | undefined>} Attributes
 */

// These could hide text or turn it around.
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** @param {string} text */
export const printable = (text) => text.replace(UNPRINTABLE, '\ufffd');

/** @param {Child[]} children */
const nodesOf = (children) =>
  children.flatMap((child) => (typeof child === 'string' ? document.createTextNode(printable(child)) : child || []));

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes))
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  element.append(...nodesOf(children));
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @param {Node} node @param {number} place */
const keyOf = (node, place) => `${node.nodeName} ${(node instanceof Element && node.getAttribute('data-key')) || place}`;

/** @param {Node} live @param {Node} fresh of the same name */
function update(live, fresh) {
  if (live.isEqualNode(fresh)) return;
  if (!(live instanceof Element && fresh instanceof Element)) {
    live.textContent = fresh.textContent;
    return;
  }
  for (const name of live.getAttributeNames()) if (!fresh.hasAttribute(name)) live.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (live.getAttribute(name) !== value) live.setAttribute(name, value);
  show(live, ...fresh.childNodes);
}

/**
 * Makes parent's content equal to children. Nodes are matched by data-key, or else by place, and are
 * changed only where they differ. So focus, selected text and scroll positions stay.
 * @param {Element} parent @param {Child[]} children
 */
export function show(parent, ...children) {
  const spare = new Map([...parent.childNodes].map((node, place) => [keyOf(node, place), node]));
  const wanted = nodesOf(children).map((fresh, place) => {
    const live = spare.get(keyOf(fresh, place));
    spare.delete(keyOf(fresh, place));
    if (live) update(live, fresh);
    return live ?? fresh;
  });
  for (const node of spare.values()) node.remove();
  wanted.forEach((node, place) => {
    // A node that is moved loses the focus, so the others make way for that one.
    if (node.contains(document.activeElement)) while (parent.childNodes[place] !== node) parent.childNodes[place].remove();
    else if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
  });
}

/** Whether the reader is about to press something in it, which then must not move. @param {Element} element */
export const isInUse = (element) =>
  element.querySelector(':focus-visible') !== null || (matchMedia('(hover: hover)').matches && element.matches(':hover'));

/**
 * Calls handle with the data-value of any button that is pressed and has this data-action.
 * @param {string} action @param {(value: string) => unknown} handle
 */
export function onAction(action, handle) {
  document.addEventListener('click', ({ target }) => {
    const pressed = target instanceof Element && target.closest(`[data-action="${action}"]`);
    if (pressed) handle(pressed.getAttribute('data-value') ?? '');
  });
}

/** @param {string} action @param {string} value @param {Attributes} attributes @param {Child[]} children */
export const button = (action, value, attributes, ...children) =>
  html('button', { 'data-action': action, 'data-value': value, ...attributes }, ...children);

/** The attributes of a button that changes something. @param {boolean} readOnly */
export const steering = (readOnly) => ({ disabled: readOnly, title: readOnly && 'This token can only read.' });

/** Each tone has a shape of its own, so that colour is never the only sign. */
const MARKS = {
  good: 'M3 8.5l3.5 3.5L13 4.5',
  warn: 'M8 2l6.5 12h-13zM8 7v2.5M8 11.8v.1',
  bad: 'M3.5 3.5l9 9M12.5 3.5l-9 9',
  off: 'M5.5 3.5v9M10.5 3.5v9',
  idle: 'M4 8h8',
  saved: 'M2.5 3v3a3 3 0 0 0 3 3h8M10 5.5L13.5 9 10 12.5',
};

/** @typedef {keyof typeof MARKS} Tone */

/** @param {Tone} tone */
export const mark = (tone) =>
  svg('svg', { class: `mark ${tone}`, viewBox: '0 0 16 16', 'aria-hidden': 'true' }, svg('path', { d: MARKS[tone] }));

/** @param {Tone} tone @param {string} label */
export const badge = (tone, label) => html('span', { class: `badge ${tone}` }, mark(tone), label);

/** Names and their values; those with none are left out. @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  html('dl', {}, ...pairs.map(([name, value]) => value && html('div', { 'data-key': name }, html('dt', {}, name), html('dd', {}, value))).filter(Boolean));

/**
 * Asks before a change. The dialog stays open to say why act failed, if it did.
 * @param {{title: string, text: string, verb: string}} words @param {() => Promise<unknown>} act
 */
export function confirmThen({ title, text, verb }, act) {
  const dialog = /** @type {HTMLDialogElement} */ (byId('confirm'));
  const yes = byId('confirm-yes');
  show(byId('confirm-title'), title);
  show(byId('confirm-text'), text);
  show(byId('confirm-problem'));
  show(yes, verb);
  byId('confirm-no').onclick = () => dialog.close();
  yes.onclick = () =>
    act().then(
      () => dialog.close(),
      (error) => show(byId('confirm-problem'), error.message),
    );
  dialog.showModal();
}
