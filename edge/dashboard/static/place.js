// The address holds the whole view, so that a reload, Back or a link sent to someone shows the same.

export const query = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== null && value !== undefined));

export const here = () => Object.fromEntries(new URLSearchParams(location.search));

export const view = () => here().view ?? (here().source ? "source" : "overview");

export const link = (fields) => `?${query(fields)}`;

/** This view, with some fields changed. */
export const varied = (fields) => link({ ...here(), ...fields });

export function go(address) {
  const before = view();
  history.pushState(null, "", address);
  if (view() !== before) scrollTo(0, 0);
  refresh();
}

/** Asks for the figures again. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** Keeps a menu and a field of the address in step. */
export function bind(select, field, cleared = {}) {
  select.onchange = () => go(varied({ ...cleared, [field]: select.value || null }));
}

onpopstate = refresh;
document.addEventListener("click", (event) => {
  const address = event.target.closest("a")?.getAttribute("href");
  if (address?.startsWith("?") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(address);
  }
});
