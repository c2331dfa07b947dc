// The address holds the view. Controls only change it, and everything is drawn from it, so the two cannot disagree.

const address = {
  read: () => new URLSearchParams(location.hash.slice(1)),
  get: (key, fallback = "") => address.read().get(key) ?? fallback,
  all: (key) => address.read().getAll(key),

  // Dragging and typing replace the history's last entry; any other change adds one.
  set(changes, isSlight = false) {
    const keys = address.read();
    for (const [key, value] of Object.entries(changes)) {
      keys.delete(key);
      for (const each of [value].flat()) if (each !== "") keys.append(key, each);
    }
    history[isSlight ? "replaceState" : "pushState"](null, "", `#${keys}`);
    dispatchEvent(new Event("popstate"));
  },
};

const control = (key) => document.querySelector(`[data-key="${key}"]`);

// Fills a menu, and gives the address's value if the menu has it, or else its first.
function chosen(key, values, labels = values) {
  const select = control(key), value = values.includes(address.get(key)) ? address.get(key) : values[0];
  if (JSON.stringify([...select.options].map((option) => option.value)) !== JSON.stringify(values)) {
    select.replaceChildren(...values.map((each, index) => new Option(labels[index], each)));
  }
  return (select.value = value);
}

const unpacked = new Map();

function unpack(text) {
  if (!unpacked.has(text)) {
    const binary = atob(text), bytes = new Uint8Array(binary.length);
    for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
    unpacked.set(text, new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json());
  }
  return unpacked.get(text);
}
