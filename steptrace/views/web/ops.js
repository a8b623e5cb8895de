// One view's ops. Every figure about an op on the page comes from these columns, so they all agree.
const COMPUTE = 0, CALL = 3;
const PHASES = ["forward", "update", "backward", "waits for input", "transfer"];
const { stacks, frames } = pageData.sources;

class Ops {
  constructor(view) {
    Object.assign(this, unpack(view.ops));
    this.layers = [];
    const list = (layer) => { this.layers.push(layer); layer.children.forEach(list); };
    if (view.layers) list(view.layers);
  }

  // A tensor's name gives the op that made it. It is -1 for a name that this step lacks.
  find(name) { return this.producer[this.names.indexOf(name)] ?? -1; }
  typeOf(op) { return this.types[this.type[op]]; }
  placeOf(op) { return this.places?.[this.place[op]] ?? ""; }
  layerOf(op) { return this.layers[this.layer?.[op]]?.name; }
  inputsOf(op) { return [...this.inputs.subarray(this.firstInput[op], this.firstInput[op] + this.inputCount[op])]; }

  consumersOf(op) {
    const found = [];
    for (let user = 0; user < this.count.length; user++) {
      const end = this.firstInput[user] + this.inputCount[user];
      let at = this.firstInput[user];
      while (at < end && this.producer[this.inputs[at]] !== op) at++;
      if (at < end) found.push(user);
    }
    return found;
  }

  inLayer(name) {
    const inside = this.layers.map((layer) => layer.name === name || layer.name.startsWith(name + "/"));
    return this.order.filter((op) => inside[this.layer?.[op]]);
  }

  // For each op, 1 if it matches; or null for no text. A whole type or line finds just its own ops, as in their tables.
  matching(text) {
    const query = text.trim().toLowerCase();
    if (!query) return null;
    const equal = (texts) => texts?.map((each) => each.toLowerCase() === query), found = new Uint8Array(this.count.length);
    const isType = equal(this.types), isPlace = equal(this.places), inType = this.types.map((type) => type.toLowerCase().includes(query));
    const lowered = (this.lowered ??= this.names.map((name) => name.toLowerCase()));
    const test = isType.includes(true) ? (op) => isType[this.type[op]] : (op) => isPlace?.[this.place[op]] || inType[this.type[op]] || lowered[op].includes(query);
    for (const op of this.order) found[op] = test(op);
    return found;
  }
}

function opTable(ops, listed, choose, chosen) {
  const rate = (op) => ops.flops[op] / (ops.micros[op] / 1e6);
  const columns = [
    { title: "Op", className: "name", key: (op) => ops.names[op], cell: (op) => link(ops.names[op], () => choose(op)) },
    { title: "Type", className: "type", key: (op) => ops.typeOf(op) },
    figureColumn("Count", (op) => ops.count[op], whole),
    { title: "Time", number: true, key: (op) => ops.micros[op], cell: (op) => duration(ops.micros[op]) },
    ...(ops.flops?.some(Boolean) ? [
      figureColumn("FLOPs", (op) => ops.flops[op], quantity),
      { ...figureColumn("FLOP/s", (op) => (ops.micros[op] ? rate(op) : 0), quantity), className: "optional" },
    ] : []),
    ...(ops.places ? [{ title: "Made at", className: "short", key: (op) => ops.placeOf(op) }] : []),
  ];
  const decorate = (line, op) => { line.dataset.op = op; line.classList.toggle("chosen", op === chosen()); };
  return sortableTable(columns, listed, { decorate });
}

// The user's call stack, innermost last, with each line's text. The line at `place` stands out.
function stackElement(number, place, most = Infinity) {
  const all = stacks[number].map((frame) => frames[frame]), marked = all.findLastIndex((frame) => frame[0] === place);
  const shown = all.length > most && marked >= 0 ? all.slice(Math.max(marked + 1 - most, 0), marked + 1) : all;
  const line = ([where, owner, text]) =>
    element("li", { className: where === place ? "here" : "" }, element("span", {}, owner ? `${where} in ${owner}` : where), element("code", {}, text));
  return shown.length ? element("ol", { className: "code" }, ...shown.map(line)) : place ? element("p", {}, element("code", {}, place)) : null;
}
