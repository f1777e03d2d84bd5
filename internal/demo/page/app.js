import {block, clock, el, mrkdwn} from './blocks.js';
import {move, place, quiet, remembered, settle} from './place.js';

const $ = id => document.getElementById(id);
const wide = matchMedia('(min-width: 1000px)');
let state, polling, toastTimer;
let askedAfter; // the last message before a new question, whose thread opens when it appears
let wanted; // the message to bring into view
const drawn = new WeakMap(); // element to the data that it was last drawn from

const nameOf = id => [...state.users, ...state.channels].find(item => item.id === id)?.name ?? id;
const titleOf = id => (id[0] === 'D' ? '@' : '#') + nameOf(id);

// act reports whether the stand-in took an action, and says why if it did not.
async function act(action) {
  try {
    const response = await fetch('act', {method: 'POST', body: JSON.stringify({user: place.user, ...action})});
    if (!response.ok) toast(await response.text());
    return response.ok;
  } catch (error) {
    toast(`That did not go through (${error.message}).`);
    return false;
  }
}

function toast(text) {
  const box = $('toast');
  box.textContent = text;
  box.hidePopover(); // showing it again puts it above an open form
  box.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.hidePopover(), 6000);
}

// follow opens a link to a message of this workspace, and reports whether it was one.
function follow(url) {
  const target = state.messages.find(m => url.endsWith(`/archives/${m.channel}/p${m.ts.replace('.', '')}`));
  if (!target) return false;
  wanted = target.ts;
  show(target.channel, target.thread_ts ?? (target.blocks ? undefined : target.ts));
  return true;
}

function show(channel, thread) {
  move({channel, thread});
  draw();
}

function hostFor(actionFor) {
  const press = (button, within) => {
    const go = () => act({...actionFor(within), label: button.text.text});
    if (!button.confirm) return go();
    const {title, text, confirm, deny} = button.confirm, dialog = $('confirm');
    dialog.replaceChildren(el('form', {method: 'dialog'}, el('h2', {}, title.text), el('div', {className: 'body'}, el('p', {}, text.text)),
      el('footer', {}, el('button', {}, deny.text), el('button', {className: 'primary', onclick: go}, confirm.text))));
    dialog.showModal();
  };
  return {nameOf, follow, press};
}

// redraw leaves an element alone unless its data changed, and then keeps the focus in it.
function redraw(element, data, children) {
  const key = JSON.stringify(data);
  if (drawn.get(element) === key) return false;
  drawn.set(element, key);
  const focused = element.contains(document.activeElement) && document.activeElement.textContent;
  element.replaceChildren(...el('div', {}, children()).childNodes);
  if (focused !== false) {
    const same = [...element.querySelectorAll('button')].find(button => button.textContent === focused);
    (same ?? element).focus({preventScroll: true});
  }
  return true;
}

function drawMessage(article, m, inThread) {
  const host = hostFor(within => ({do: 'click', message: {...m, blocks: [within]}})), name = nameOf(m.user), bot = name === 'mastbot';
  const replies = inThread ? 0 : state.messages.filter(other => other.thread_ts === m.ts).length;
  return redraw(article, [m, replies], () => [
    el('div', {className: bot ? 'avatar bot' : 'avatar', ariaHidden: true}, name[0].toUpperCase()),
    el('div', {className: 'content'},
      el('header', {}, el('b', {}, name), bot && el('span', {className: 'tag'}, 'APP'), el('time', {}, clock(new Date(m.ts * 1000))),
        m.only_for && el('small', {}, 'Only visible to you')),
      m.blocks ? m.blocks.map(b => block(b, host)) : el('p', {}, mrkdwn(m.text, host)),
      replies > 0 && el('button', {className: 'replies', onclick: () => show(m.channel, m.ts)}, `${replies} ${replies > 1 ? 'replies' : 'reply'}`))]);
}

function bringIntoView(article) {
  article?.scrollIntoView({block: 'start'});
  quiet();
}

// drawMessages scrolls only where the visitor asked to go. The bot's next card is announced, and never takes the place of the one being read.
function drawMessages(box, name, messages, inThread) {
  const opened = box.dataset.name !== name || box.dataset.user !== state.user;
  if (opened) box.replaceChildren();
  box.dataset.name = name;
  box.dataset.user = state.user;
  const articles = new Map([...box.children].map(article => [article.dataset.ts, article]));
  let newest;
  for (const m of messages) {
    const article = articles.get(m.ts) ?? box.appendChild(el('article', {className: m.only_for ? 'private' : '', tabIndex: -1}));
    if (!articles.delete(m.ts)) newest = m;
    article.dataset.ts = m.ts;
    if (drawMessage(article, m, inThread) && !opened) quiet();
  }
  articles.forEach(article => article.remove());
  const target = [...box.children].find(article => article.dataset.ts === wanted);
  if (target) {
    wanted = undefined;
    bringIntoView(target);
    target.focus({preventScroll: true});
  } else if (opened) {
    returnToReading(box);
  } else if (newest && (inThread || newest.only_for || newest.user === place.user)) {
    bringIntoView(box.lastElementChild);
  }
  if (!opened && newest?.only_for && box.closest('[inert]')) toast(box.lastElementChild.querySelector('.content > p')?.textContent ?? newest.text);
  noteReading(box);
}

const topOf = (article, box) => article.getBoundingClientRect().top - box.getBoundingClientRect().top;

// noteReading remembers which message is at the top of a list, so that the visitor comes back to the same one.
function noteReading(box) {
  const article = [...box.children].find(article => !article.matches('.private') && topOf(article, box) + article.offsetHeight > 0);
  if (article && box.checkVisibility()) remembered.set(`reading ${box.dataset.name}`, {ts: article.dataset.ts, top: topOf(article, box)});
}

function returnToReading(box) {
  const reading = remembered.get(`reading ${box.dataset.name}`);
  const article = [...box.children].find(article => article.dataset.ts === reading?.ts);
  bringIntoView(article ?? box.lastElementChild);
  if (article) box.scrollTop += topOf(article, box) - reading.top;
}

// A draft belongs to one person, in one channel or thread.
const draftKey = form => `draft ${place.user} ${form.id === 'reply' ? place.thread : place.channel}`;

function drawDrafts() {
  for (const form of [$('say'), $('reply')]) {
    if (form.dataset.draft === draftKey(form)) continue;
    form.dataset.draft = draftKey(form);
    form[0].value = remembered.get(form.dataset.draft) ?? '';
  }
}

function announceBelow() {
  const box = $('messages'), last = box.lastElementChild;
  $('below').hidden = !last || last.getBoundingClientRect().top < box.getBoundingClientRect().bottom - 80;
}

const valuesIn = form => Object.fromEntries([...form.querySelectorAll('[data-block]')].map(input => [input.name, input.value]));

function drawModal() {
  const dialog = $('modal'), modal = state.modal;
  if (!modal) {
    if (dialog.open) quiet();
    dialog.close();
    redraw(dialog, null, () => []); // it may have held a secret
    return;
  }
  const {view, id, errors = {}} = modal, host = hostFor(() => ({do: 'click in modal'}));
  const onsubmit = event => {
    event.preventDefault();
    act({do: 'submit', values: valuesIn(event.target)});
  };
  const oninput = event => remembered.set(id, valuesIn(event.currentTarget));
  const fresh = redraw(dialog, [id, view], () => el('form', {onsubmit, oninput},
    el('h2', {tabIndex: -1, autofocus: true}, view.title.text),
    el('div', {className: 'body'}, view.blocks.map(b => block(b, host))),
    el('footer', {}, el('button', {type: 'button', onclick: () => act({do: 'close'})}, view.close.text),
      view.submit && el('button', {className: 'primary'}, view.submit.text))));
  for (const input of dialog.querySelectorAll('[data-block]')) {
    const error = errors[input.dataset.block] ?? '', isNew = error && input.nextSibling.textContent !== error;
    if (fresh) input.value = remembered.get(id)?.[input.name] ?? input.value;
    input.nextSibling.textContent = error;
    input.ariaInvalid = error !== '';
    if (isNew) input.focus();
  }
  if (fresh) quiet();
  if (dialog.open) return;
  dialog.showModal();
  if (!history.state.overlaid) move({overlaid: true}); // so that Back has a step to undo
}

$('scenes').addEventListener('click', async ({target}) => {
  if (target.value && await act({do: 'try', label: target.value})) show(state.home);
});

function drawCluster() {
  $('cluster').hidden = $('scenes').hidden = !state.cluster;
  redraw($('cluster'), state.cluster, () => [el('h2', {}, 'Pretend cluster'), state.cluster?.map(d =>
    el('div', {className: `deployment ${d.p99_ms > 500 ? 'slow' : ''}`},
      el('b', {}, d.name), el('span', {className: 'latency'}, `${d.p99_ms} ms`),
      el('span', {className: 'pods', ariaHidden: true}, Array.from({length: d.replicas}, () => el('i'))),
      el('small', {}, `${d.replicas} × v${d.image.split(':').at(-1)}`, d.backups > 0 && ' · saved', d.flushes > 0 && ' · flushed')))]);
}

function draw() {
  if (!state.channels.some(c => c.id === place.channel)) settle({channel: state.home});
  const {user, channel, thread} = place;
  const model = state.model ? `your model (${state.model})` : 'no hosted agent';
  $('disclaimer').textContent = state.cluster ? 'Slack stand-in · scripted model · pretend cluster' : `Slack stand-in · ${model} · your real tools`;
  $('messages').dataset.empty = state.model || state.cluster ? 'Ask the agent for something below.' : 'Connect your agent with a line from the terminal, and its cards will appear here.';
  redraw($('people'), user, () => [el('span', {}, 'Act as'), state.people.map(p =>
    el('button', {ariaPressed: p.id === user, onclick: () => { settle({user: p.id}); poll(); }}, p.name, el('small', {}, p.role)))]);
  const waiting = id => state.messages.filter(m => m.channel === id && m.text.startsWith('Approval needed')).length;
  redraw($('channels'), [channel, state.channels.map(c => [c.id, waiting(c.id)])], () => state.channels.map(c =>
    el('button', {ariaCurrent: c.id === channel, onclick: () => show(c.id, wide.matches ? place.thread : undefined)},
      titleOf(c.id), waiting(c.id) > 0 && el('span', {className: 'badge'}, waiting(c.id)))));
  $('channel-title').textContent = titleOf(channel);
  $('say')[0].placeholder = channel[0] === 'D' ? 'Message the agent' : 'Ask @mastbot, or /mastbot';
  const root = state.messages.find(m => m.ts === thread);
  $('thread').hidden = !root;
  document.querySelector('main').inert = Boolean(root) && !wide.matches; // the thread covers it
  drawDrafts();
  drawCluster();
  drawMessages($('messages'), channel, state.messages.filter(m => m.channel === channel && !m.thread_ts), false);
  if (root) {
    $('thread-title').textContent = `Thread in ${titleOf(root.channel)}`;
    drawMessages($('replies'), thread, [root, ...state.messages.filter(m => m.thread_ts === thread)], true);
  }
  announceBelow();
  drawModal();
}

async function poll() {
  polling?.abort();
  const {signal} = polling = new AbortController();
  for (let after = -1; !signal.aborted; after = state?.version ?? -1) {
    try {
      state = await (await fetch(`state?user=${place.user}&after=${after}`, {signal})).json();
      remembered.keepTo(state.run);
      if (!place.user && wide.matches) place.thread = state.messages[0]?.ts;
      if (place.user !== state.user) settle({user: state.user});
      const question = askedAfter && state.messages.find(m => m.user === place.user && !m.thread_ts && +m.ts > +askedAfter);
      if (question) {
        askedAfter = undefined;
        move({thread: question.ts});
      }
      draw();
    } catch (error) {
      if (signal.aborted) return;
      toast(`The demo is not answering (${error.message}).`);
      await new Promise(resolve => setTimeout(resolve, 3000));
    }
  }
}

for (const form of [$('say'), $('reply')]) {
  const input = form[0];
  input.oninput = () => remembered.set(form.dataset.draft, input.value);
  form.onsubmit = async event => {
    event.preventDefault();
    const root = form.id === 'reply' && state.messages.find(m => m.ts === place.thread), text = input.value.trim();
    const where = root ? root.channel : place.channel, command = text.startsWith('/mastbot');
    const heard = command || where[0] === 'D' || text.includes('@mastbot'); // as in Slack, the bot hears nothing else
    if (!text || input.readOnly) return;
    if (!root && !command) askedAfter = state.messages.at(-1)?.ts ?? '0';
    const draft = form.dataset.draft;
    input.readOnly = true;
    if (await act({do: 'say', channel: where, thread: root ? root.ts : '', text: heard ? text : `@mastbot ${text}`})) {
      remembered.set(draft, '');
      if (form.dataset.draft === draft) input.value = '';
    }
    input.readOnly = false;
  };
}
$('close-thread').onclick = () => show(place.channel);
$('messages').onscroll = () => {
  noteReading($('messages'));
  announceBelow();
};
$('replies').onscroll = () => noteReading($('replies'));
wide.onchange = () => state && draw();
$('below').onclick = () => {
  wanted = $('messages').lastElementChild.dataset.ts;
  draw();
};
$('modal').oncancel = event => {
  event.preventDefault();
  act({do: 'close'});
};
window.onpopstate = ({state: earlier}) => {
  if (state.modal) act({do: 'close'});
  settle({channel: earlier?.channel, thread: earlier?.thread, overlaid: earlier?.overlaid});
  draw();
};
poll();
