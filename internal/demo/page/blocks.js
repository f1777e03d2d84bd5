// Draws Block Kit JSON. Text only ever becomes text nodes.

export function el(tag, props = {}, ...children) {
  const node = Object.assign(document.createElement(tag), props);
  node.append(...children.flat(Infinity).filter(child => child || child === 0));
  return node;
}

const decode = text => text.replaceAll('&lt;', '<').replaceAll('&gt;', '>').replaceAll('&amp;', '&');

// host gives nameOf(id), follow(url) and press(button, block).
export function mrkdwn(text, host) {
  return text.split(/(<[^<>]*>|`[^`\n]+`|\*[^*\n]+\*)/).map((part, i) => {
    if (i % 2 === 0) return decode(part);
    const inner = part.slice(1, -1);
    if (part[0] === '`') return el('code', {}, decode(inner));
    if (part[0] === '*') return el('b', {}, mrkdwn(inner, host));
    const [target, label] = inner.split('|');
    const date = target.match(/^!date\^(\d+)/);
    if (date) return when(new Date(date[1] * 1000));
    const named = target.match(/^(@|#|!subteam\^)(\w+)$/);
    if (named) return el('span', {className: 'mention'}, (named[1] === '#' ? '#' : '@') + host.nameOf(named[2]));
    return link(decode(target), decode(label ?? target), host);
  });
}

export const clock = date => date.toLocaleTimeString([], {hour: 'numeric', minute: '2-digit'});

function when(date) {
  const today = date.toDateString() === new Date().toDateString();
  return `${today ? 'today' : date.toLocaleDateString([], {month: 'short', day: 'numeric'})} at ${clock(date)}`;
}

function link(url, label, host) {
  if (!/^https?:/.test(url)) return label;
  return el('a', {href: url, target: '_blank', rel: 'noreferrer', onclick: event => host.follow(url) && event.preventDefault()}, label);
}

const textObject = (object, host) => object.type === 'mrkdwn' ? mrkdwn(object.text, host) : object.text;

function rich(node, host) {
  const inner = () => node.elements.map(child => rich(child, host));
  switch (node.type) {
    case 'rich_text_section': return el('p', {}, inner());
    case 'rich_text_preformatted': return el('pre', {}, inner());
    case 'rich_text_quote': return el('blockquote', {}, inner());
    case 'rich_text_list':
      return el(node.style === 'ordered' ? 'ol' : 'ul', {start: node.offset + 1, className: `indent${node.indent}`}, inner().map(item => el('li', {}, item)));
    case 'link': return link(node.url, node.text ?? node.url, host);
  }
  const tags = {code: 'code', bold: 'b', italic: 'i', strike: 's'};
  return Object.keys(node.style ?? {}).reduce((content, style) => el(tags[style] ?? 'span', {}, content), node.text);
}

function control(element) {
  if (element.type === 'checkboxes') return checkboxes(element);
  if (element.type === 'static_select') {
    const option = o => el('option', {value: o.text.text, selected: o.value === element.initial_option?.value}, o.text.text);
    return el('select', {},
      !element.initial_option && el('option', {value: '', hidden: true}, element.placeholder?.text ?? ''),
      element.options?.map(option),
      element.option_groups?.map(group => el('optgroup', {label: group.label.text}, group.options.map(option))));
  }
  const value = element.initial_value ?? '';
  if (element.type === 'number_input') return el('input', {value, inputMode: element.is_decimal_allowed ? 'decimal' : 'numeric'});
  const maxLength = element.max_length ?? 3000;
  if (element.multiline) return el('textarea', {value, maxLength, spellcheck: false, rows: Math.min(Math.max(value.split('\n').length, 2), 12)});
  return el('input', {value, maxLength});
}

const button = (element, within, host) =>
  el('button', {type: 'button', className: element.style ?? '', onclick: () => host.press(element, within)}, element.text.text);

// checkboxes has a value like any input's: the text of each ticked box, on a line of its own.
function checkboxes(element) {
  const boxes = element.options.map(o => el('input', {
    type: 'checkbox', value: o.text.text, checked: (element.initial_options ?? []).some(initial => initial.value === o.value),
  }));
  const group = el('fieldset', {}, boxes.map(box => el('label', {}, box, box.value)));
  return Object.defineProperty(group, 'value', {
    get: () => boxes.filter(box => box.checked).map(box => box.value).join('\n'),
    set: text => boxes.forEach(box => { box.checked = text.split('\n').includes(box.value); }),
  });
}

export function block(b, host) {
  switch (b.type) {
    case 'header': return el('h3', {}, b.text.text);
    case 'section':
      if (!b.accessory) return el('p', {}, textObject(b.text, host));
      return el('div', {className: 'beside'}, el('p', {}, textObject(b.text, host)), el('div', {className: 'actions'}, button(b.accessory, b, host)));
    case 'context': return el('p', {className: 'context'}, b.elements.map(e => textObject(e, host)));
    case 'rich_text': return el('div', {className: 'rich'}, b.elements.map(e => rich(e, host)));
    case 'actions':
      return el('div', {className: 'actions'}, b.elements.map(element => button(element, b, host)));
    case 'input': {
      const input = Object.assign(control(b.element), {name: b.label.text, required: !b.optional});
      input.dataset.block = b.block_id;
      return el(b.element.type === 'checkboxes' ? 'div' : 'label', {className: 'field'},
        el('b', {}, b.label.text, b.optional && el('small', {}, ' (optional)')), input,
        el('span', {className: 'error', role: 'alert'}), b.hint && el('small', {}, b.hint.text));
    }
  }
  return el('hr');
}
