// Where the visitor is, and what they have typed. Both outlast a reload, and Back undoes a move.

export const place = {user: '', ...history.state};

// move goes somewhere as a new step in the browser's history, and settle in place of the current one.
export function move(to) {
  history.pushState(Object.assign(place, to), '');
}

export function settle(at) {
  history.replaceState(Object.assign(place, at), '');
}

// remembered holds drafts and reading positions, for one run of the demo.
export const remembered = {
  get: key => JSON.parse(sessionStorage.getItem(key)),
  set: (key, value) => sessionStorage.setItem(key, JSON.stringify(value)),
  keepTo(run) {
    if (this.get('run') !== run) sessionStorage.clear();
    this.set('run', run);
  },
};

let quietTimer;

// quiet ignores the bot's buttons for a moment. A second tap would otherwise land on whatever has just moved under the finger.
export function quiet() {
  document.body.classList.add('quiet');
  clearTimeout(quietTimer);
  quietTimer = setTimeout(() => document.body.classList.remove('quiet'), 600);
}

document.addEventListener('click', event => {
  if (!event.target.closest('.actions button, dialog footer button')) return;
  if (document.body.classList.contains('quiet')) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    quiet();
  }
}, {capture: true});
