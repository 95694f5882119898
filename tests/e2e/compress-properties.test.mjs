// Seeded conversations, compressed by the real program and judged by the strict providers.
import { assert, test } from './support/index.mjs';
import { CLIENTS, post } from './support/strict/clients.mjs';
import {
  History, SYSTEM, contextWindow, isMarker, prose, seeded, startCompressing, textSeen, tokensOf,
} from './support/strict/histories.mjs';
import { KINDS } from './support/strict/provider.mjs';

// Every style once. SEEDS=200 searches further.
const SEEDS = Number(process.env.SEEDS ?? 6);

/** Adds a model's turn, and the user's next if it called no tool. */
function grow(history, between, { talkative, resultLength }) {
  const n = history.turns.length;
  const reasoning = between(0, 2) ? prose(`thought ${n}`, between(5, 200), between) : undefined;
  if (between(1, 10) <= talkative) {
    history.answer({ reasoning, text: prose(`answer ${n}`, between(10, 1500), between) });
    history.ask(prose(`question ${n}`, between(10, 600), between), between(0, 9) === 0);
    return;
  }
  const results = Array.from({ length: between(0, 3) ? 1 : 3 }, (_, i) => ({
    text: prose(`result ${n}.${i}`, between(0, resultLength), between),
    picture: i === 0 && between(0, 9) === 0,
  }));
  history.answer({ reasoning, results, text: between(0, 3) ? undefined : 'Looking.', interleaved: between(0, 1) });
}

const listOf = (body) => body.messages ?? body.input;
const settingsOf = (body) => ({ ...body, messages: null, input: null });
const cutOf = (seen) => seen.parts.slice(0, seen.parts.findIndex(isMarker) + 4);

function assertKept(history, request, provider) {
  const sent = provider.last.json;
  const seen = provider.seen.at(-1);
  const opening = listOf(history.request({})).length - history.turns.flat().length;
  const latest = JSON.parse(JSON.stringify(history.turns.slice(-2).flat()));
  assert.deepEqual(settingsOf(sent), settingsOf(request));
  assert.deepEqual(listOf(sent).slice(0, opening), listOf(request).slice(0, opening));
  assert.deepEqual(listOf(sent).slice(-latest.length), latest);
  assert.ok(seen.parts.some(({ kind, text }) => kind === 'system' && text === SYSTEM));
  assert.ok(seen.parts.some(({ kind, text }) => kind === 'user' && text === history.questions.at(-1)));
  assert.doesNotMatch(textSeen(seen), /\uFFFD|\p{Surrogate}/u);
}

/** What stays is an unbroken run up to the end, in which no result is lost and none is made up. */
function assertFaithful(before, after) {
  const all = before.parts.filter((part) => part.kind === 'result');
  const kept = after.parts.filter((part) => part.kind === 'result');
  kept.forEach(({ id, text }, i) => {
    const original = all[all.length - kept.length + i];
    const [head, tail = ''] = text.replace('[An attachment was left out here.]', '').split(/\n\[\d+ bytes left out\]\n/);
    assert.equal(id, original.id);
    assert.ok(original.text.startsWith(head) && original.text.endsWith(tail));
    assert.ok(tail || head === original.text);
  });
  if (kept.length < all.length) assert.equal(after.parts.filter(isMarker).length, 1);
}

for (const client of CLIENTS) {
  test(`${client}: what is compressed is valid, fits, and keeps what it must`, async (t) => {
    const { proxy, a } = await startCompressing(t, { a: client }, 0);
    for (let seed = 1; seed <= SEEDS; seed++) {
      const between = seeded(`${client} ${seed}`);
      const [limit, density] = [between(16_000, 24_000), between(22, 50) / 10];
      const style = { talkative: [0, 2, 10][seed % 3], resultLength: [300, 3500][seed % 2] };
      const history = new History(client, a, prose('task', between(10, 2000), between));
      const length = limit * density * (between(12, 22) / 10);
      let before;
      do {
        for (let i = 0; i < 25; i++) grow(history, between, style);
        before = KINDS[client].api.read({ json: history.request(), headers: { 'anthropic-version': '2023-06-01' } }, a);
      } while (tokensOf(before, density) * density < length);
      a.admit = contextWindow(limit, { density });
      a.refusals.length = 0;

      const request = history.request();
      const result = await post(proxy, client, request);
      assert.equal(result.status, 200, `seed ${seed}: ${result.text}`);
      assert.equal(result.headers['breakwater-degraded'], 'compressed');
      for (const refusal of a.refusals) assert.match(refusal, /too long|limit|context length/, `seed ${seed}`);
      const after = a.seen.at(-1);
      assert.ok(tokensOf(after, density) < limit && tokensOf(after, density) > limit / 4, `seed ${seed}`);
      assertKept(history, request, a);
      assertFaithful(before, after);
    }
  });

  test(`${client}: a growing session's cuts and summaries stay put`, async (t) => {
    const { proxy, a, notes } = await startCompressing(t, { a: client, notes: 'chat' }, 18_000);
    const between = seeded(client);
    const style = { talkative: 2, resultLength: 1000 };
    const history = new History(client, a);
    for (let i = 0; i < 90; i++) grow(history, between, style);
    const TURNS = 30;
    const cuts = [];
    let extended = 0;
    for (let turn = 0; turn < TURNS; turn++) {
      grow(history, between, style);
      const request = history.request();
      // Clients move this mark to the last message of each request.
      if (client === 'anthropic' && Array.isArray(request.messages.at(-1).content)) {
        request.messages.push(structuredClone(request.messages.pop()));
        request.messages.at(-1).content.at(-1).cache_control = { type: 'ephemeral' };
      }
      assert.equal((await post(proxy, client, request)).headers['breakwater-degraded'], 'compressed');
      const [earlier, now] = [a.seen.at(-2)?.parts ?? [], a.seen.at(-1)];
      extended += JSON.stringify(now.parts.slice(0, earlier.length)) === JSON.stringify(earlier);
      cuts.push(JSON.stringify(cutOf(now)));
    }
    const moves = cuts.filter((cut, i) => cut !== cuts[i - 1]).length;
    assert.equal(new Set(cuts).size, moves, 'a cut went back');
    assert.ok(moves >= 2 && moves <= TURNS / 5, `${moves} cuts`);
    assert.ok(extended >= TURNS * 0.7, `${extended} prompts began with the one before`);
    assert.equal(notes.count, moves);
    assert.match(textSeen(notes.seen.at(-1)), new RegExp(`<summary ${moves - 1}>`));
    assert.match(a.seen.at(-1).parts.find(isMarker).text, new RegExp(`<summary ${moves}>`));
  });
}
