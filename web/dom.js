// Building elements. Strings become text nodes, never markup.

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) made.setAttribute(name, value === true ? "" : value);
  }
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

export function button(label, onclick, attributes = {}) {
  return element("button", { type: "button", "data-focus": label, onclick, ...attributes }, label);
}

export function iconButton(icon, label, onclick, attributes = {}) {
  const named = { class: "encore-icon", title: label, "aria-label": label, ...attributes };
  return button(element("i", { class: `pi pi-${icon}`, "aria-hidden": "true" }), onclick, named);
}

/** Replace a container's children, and keep the keyboard's place in it. */
export function refill(container, ...children) {
  const place = container.contains(document.activeElement) && document.activeElement.dataset.focus;
  container.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (place) container.querySelector(`[data-focus="${CSS.escape(place)}"]`)?.focus();
}

/** A label and its value on one line. */
export function fact(label, value, tooltip) {
  return element("div", { class: "encore-fact", title: tooltip }, element("span", {}, label), element("span", {}, value));
}
