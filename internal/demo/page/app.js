import {block, clock, el, mrkdwn} from './blocks.js';

const $ = id => document.getElementById(id);
const wide = matchMedia('(min-width: 1000px)');
let state, user = '', channel, thread, polling;
let askedAfter; // the last message before a new question, whose thread opens when it appears
const drawn = new Map(); // element ID to the data that it was last drawn from

const nameOf = id => [...state.users, ...state.channels].find(item => item.id === id)?.name ?? id;
const titleOf = id => (id[0] === 'D' ? '@' : '#') + nameOf(id);

async function act(action) {
  const response = await fetch('act', {method: 'POST', body: JSON.stringify({user, ...action})});
  if (!response.ok) toast(await response.text());
}

function toast(text) {
  Object.assign($('toast'), {textContent: text, hidden: false});
  setTimeout(() => { $('toast').hidden = true; }, 5000);
}

// follow opens a link to a message of this workspace, and reports whether it was one.
function follow(url) {
  const target = state.messages.find(m => url.endsWith(`/archives/${m.channel}/p${m.ts.replace('.', '')}`));
  if (target) show(target.channel, target.thread_ts ?? (target.blocks ? undefined : target.ts));
  return target;
}

function show(nextChannel, nextThread) {
  [channel, thread] = [nextChannel, nextThread];
  draw();
}

function hostFor(action) {
  const press = button => {
    const go = () => act({...action, label: button.text.text});
    if (!button.confirm) return go();
    const {title, text, confirm, deny} = button.confirm, dialog = $('confirm');
    dialog.replaceChildren(el('form', {method: 'dialog'}, el('h2', {}, title.text), el('div', {className: 'body'}, el('p', {}, text.text)),
      el('footer', {}, el('button', {}, deny.text), el('button', {className: 'primary', onclick: go}, confirm.text))));
    dialog.showModal();
  };
  return {nameOf, follow, press};
}

function message(m, inThread) {
  const host = hostFor({do: 'click', message: m}), name = nameOf(m.user), bot = name === 'mastbot';
  const replies = state.messages.filter(other => other.thread_ts === m.ts).length;
  return el('article', {className: m.only_for ? 'private' : ''},
    el('div', {className: bot ? 'avatar bot' : 'avatar', ariaHidden: true}, name[0].toUpperCase()),
    el('div', {className: 'content'},
      el('header', {}, el('b', {}, name), bot && el('span', {className: 'tag'}, 'APP'), el('time', {}, clock(new Date(m.ts * 1000))),
        m.only_for && el('small', {}, 'Only visible to you')),
      m.blocks ? m.blocks.map(b => block(b, host)) : el('p', {}, mrkdwn(m.text, host)),
      !inThread && replies > 0 && el('button', {className: 'replies', onclick: () => show(m.channel, m.ts)}, `${replies} ${replies > 1 ? 'replies' : 'reply'}`)));
}

// redraw leaves an element alone unless its data changed, so that focus and typing survive.
function redraw(id, data, children) {
  const key = JSON.stringify(data), changed = drawn.get(id) !== key;
  drawn.set(id, key);
  if (changed) $(id).replaceChildren(el('div', {className: 'contents'}, children()));
  return changed;
}

function drawMessages(id, messages, inThread) {
  const box = $(id), last = messages.at(-1)?.ts, top = box.scrollTop;
  redraw(id, [messages, inThread || state.messages.length], () => messages.length ? messages.map(m => message(m, inThread))
    : el('p', {className: 'empty'}, 'Nothing here yet. Ask the agent for something below.'));
  box.scrollTop = top;
  if (box.dataset.last !== last) box.querySelector('article:last-child')?.scrollIntoView({block: 'start'});
  box.dataset.last = last;
}

const typed = new Map(); // view ID to what its inputs held, for coming back to it

function drawModal() {
  const dialog = $('modal'), modal = state.modal;
  if (!modal) return dialog.close();
  const {view, id, errors = {}} = modal, host = hostFor({do: 'click in modal'});
  const onsubmit = event => {
    event.preventDefault();
    const values = Object.fromEntries([...event.target.querySelectorAll('[data-block]')].map(input => [input.name, input.value]));
    typed.set(id, values);
    act({do: 'submit', values});
  };
  const fresh = redraw('modal', [id, view], () => el('form', {onsubmit},
    el('h2', {tabIndex: -1, autofocus: true}, view.title.text),
    el('div', {className: 'body'}, view.blocks.map(b => block(b, host))),
    el('footer', {}, el('button', {type: 'button', onclick: () => act({do: 'close'})}, view.close.text),
      view.submit && el('button', {className: 'primary'}, view.submit.text))));
  for (const input of dialog.querySelectorAll('[data-block]')) {
    if (fresh) input.value = typed.get(id)?.[input.name] ?? input.value;
    input.nextSibling.textContent = errors[input.dataset.block] ?? '';
    input.ariaInvalid = input.dataset.block in errors;
  }
  if (!dialog.open) dialog.showModal();
}

function drawCluster() {
  $('cluster').hidden = !state.cluster;
  redraw('cluster', state.cluster, () => [el('h2', {}, 'Pretend cluster'), state.cluster?.map(d =>
    el('div', {className: `deployment ${d.p99_ms > 500 ? 'slow' : ''}`},
      el('b', {}, d.name), el('span', {className: 'latency'}, `p99 ${d.p99_ms} ms`),
      el('span', {className: 'pods', ariaHidden: true}, Array.from({length: d.replicas}, () => el('i'))),
      el('small', {}, `${d.replicas} × ${d.image}`, d.restarts > 0 && ` · restarts: ${d.restarts}`)))]);
}

function draw() {
  if (!state.channels.some(c => c.id === channel)) channel = state.home;
  $('disclaimer').textContent = state.model ? `Slack stand-in · your model (${state.model}) · your real tools` : 'Slack stand-in · scripted model · pretend cluster';
  redraw('people', user, () => [el('span', {}, 'Act as'), state.people.map(p =>
    el('button', {ariaPressed: p.id === user, onclick: () => { user = p.id; poll(); }}, p.name, el('small', {}, p.role)))]);
  const waiting = id => state.messages.filter(m => m.channel === id && m.text.startsWith('Approval needed')).length;
  redraw('channels', [channel, state.channels.map(c => [c.id, waiting(c.id)])], () => state.channels.map(c =>
    el('button', {ariaCurrent: c.id === channel, onclick: () => show(c.id, wide.matches ? thread : undefined)},
      titleOf(c.id), waiting(c.id) > 0 && el('span', {className: 'badge'}, waiting(c.id)))));
  $('channel-title').textContent = titleOf(channel);
  $('say')[0].placeholder = channel[0] === 'D' ? 'Message the agent' : 'Ask @mastbot, or /mastbot';
  const root = state.messages.find(m => m.ts === thread);
  $('thread').hidden = !root;
  drawMessages('messages', state.messages.filter(m => m.channel === channel && !m.thread_ts), false);
  if (root) {
    $('thread-title').textContent = `Thread in ${titleOf(root.channel)}`;
    drawMessages('replies', [root, ...state.messages.filter(m => m.thread_ts === thread)], true);
  }
  drawCluster();
  drawModal();
}

async function poll() {
  polling?.abort();
  const {signal} = polling = new AbortController();
  for (let after = -1; !signal.aborted; after = state?.version ?? -1) {
    try {
      const first = !state;
      state = await (await fetch(`state?user=${user}&after=${after}`, {signal})).json();
      user = state.user;
      if (first && wide.matches) thread = state.messages[0]?.ts;
      const question = askedAfter && state.messages.find(m => m.user === user && !m.thread_ts && +m.ts > +askedAfter);
      if (question) [thread, askedAfter] = [question.ts, undefined];
      draw();
    } catch (error) {
      if (signal.aborted) return;
      toast(`The demo is not answering (${error.message}).`);
      await new Promise(resolve => setTimeout(resolve, 3000));
    }
  }
}

for (const form of [$('say'), $('reply')]) {
  form.onsubmit = event => {
    event.preventDefault();
    const root = form.id === 'reply' && state.messages.find(m => m.ts === thread), text = form[0].value.trim();
    const where = root ? root.channel : channel, command = text.startsWith('/mastbot');
    const heard = command || where[0] === 'D' || text.includes('@mastbot'); // as in Slack, the bot hears nothing else
    if (!root && !command) askedAfter = state.messages.at(-1)?.ts ?? '0';
    if (text) act({do: 'say', channel: where, thread: root ? root.ts : '', text: heard ? text : `@mastbot ${text}`});
    form.reset();
  };
}
$('close-thread').onclick = () => show(channel);
$('modal').oncancel = event => {
  event.preventDefault();
  act({do: 'close'});
};
poll();
