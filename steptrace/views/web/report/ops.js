// One view's ops. Every figure about an op on the page comes from these columns, so they all agree.
/** @import { Layer, View } from "steptrace/payload" */
/** @import { Selected } from "steptrace/report/page.js" */
/** @import { Sources } from "steptrace/report/sources.js" */

/** @type {(layer: Layer) => Layer[]} */
const walk = (layer) => [layer, ...layer.children.flatMap(walk)];

export class Ops {
  /** @type {string[] | undefined} */
  #lowered;
  /** @type {{query: string, found: Uint8Array | null}} */
  #searched = { query: "", found: null };

  /**
   * @param {View} view
   * @param {Sources} sources
   */
  constructor(view, sources) {
    this.data = view.ops;
    this.sources = sources;
    this.layers = view.layers ? walk(view.layers) : [];
    this.others = new Map(this.data.others.map((each) => [each.number, each]));
    this.fusions = new Map(this.data.fusions.map((each) => [each.op, each.types]));
  }

  /**
   * A tensor's name gives the op that made it. It is -1 for a name that this step lacks.
   * @param {string} name
   */
  find(name) {
    return this.data.producer[this.data.names.indexOf(name)] ?? -1;
  }

  /** @param {string} name */
  knows(name) {
    const op = this.find(name);
    return this.data.count[op] > 0 || this.others.has(op);
  }

  /** @param {number} op */
  typeOf(op) {
    return this.others.get(op)?.what ?? this.data.types[this.data.type[op]];
  }

  /** @param {number} op */
  kindOf(op) {
    return this.data.kinds[this.data.kind[op]];
  }

  /** @param {number} op */
  placeOf(op) {
    return this.data.lines?.places[this.data.lines.place[op]] ?? "";
  }

  /** @param {number} op */
  stackOf(op) {
    return this.sources.stacks[this.data.lines?.stack[op] ?? 0];
  }

  /** @type {(op: number) => Layer | undefined} */
  layerOf(op) {
    return this.layers[this.data.layer?.[op] ?? -1];
  }

  /**
   * @param {number} op
   * @param {"input_shapes" | "output_shapes"} side
   */
  shapesOf(op, side) {
    return this.data.work?.shapes[this.data.work[side][op]] ?? [];
  }

  /** @param {number} op */
  inputsOf(op) {
    const { inputs, first_input, input_count } = this.data;
    return [...inputs.subarray(first_input[op], first_input[op] + input_count[op])];
  }

  /** @param {number} op */
  consumersOf(op) {
    const { inputs, first_input, input_count, producer } = this.data;
    const found = [];
    for (let user = 0; user < first_input.length; user++) {
      const end = first_input[user] + input_count[user];
      let at = first_input[user];
      while (at < end && producer[inputs[at]] !== op) at++;
      if (at < end) found.push(user);
    }
    return found;
  }

  /**
   * The costliest first.
   * @param {Selected} selected
   * @returns {number[]}
   */
  members({ subject, name }) {
    const { order, kernels, layer } = this.data;
    if (subject === "op") return [this.find(name)].filter((op) => op >= 0);
    if (subject === "kernel") return kernels.find((each) => each.name === name)?.ops ?? [];
    if (subject === "line") return [...order.filter((op) => this.placeOf(op) === name)];
    const inside = this.layers.map((each) => each.name === name || each.name.startsWith(`${name}/`));
    return [...order.filter((op) => inside[layer?.[op] ?? -1])];
  }

  /** @param {number[]} ops */
  mask(ops) {
    const found = new Uint8Array(this.data.names.length);
    for (const op of ops) found[op] = 1;
    return found;
  }

  /**
   * For each name, 1 if it matches; or null for no text.
   * @param {string} text
   */
  matching(text) {
    const query = text.trim().toLowerCase();
    if (query !== this.#searched.query) this.#searched = { query, found: query ? this.#search(query) : null };
    return this.#searched.found;
  }

  /**
   * The line that a search asks for, in lower case, if it is for one line's ops.
   * @param {string} text
   */
  lineIn(text) {
    const query = text.trim().toLowerCase();
    const isAPlace = this.data.lines?.places.some((place) => place.toLowerCase() === query);
    return isAPlace ? query : /^line:\s*(.+)/.exec(query)?.[1];
  }

  /** @param {string} query */
  #search(query) {
    const { names, order, types, type, devices, device, kernels, lines } = this.data;
    const [line, found] = [this.lineIn(query), this.mask([])];
    const exact = line ?? /^type:\s*(.+)/.exec(query)?.[1];
    if (exact) {
      const [texts, numbers] = line ? [lines?.places ?? [], lines?.place ?? []] : [types, type];
      const isIt = texts.map((each) => each.toLowerCase() === exact);
      for (const op of order) found[op] = Number(isIt[numbers[op]] ?? 0);
      return found;
    }
    const has = (/** @type {string} */ each) => each.toLowerCase().includes(query);
    const [inType, inDevice] = [types.map(has), devices.map(has)];
    const inStack = this.sources.stacks.map((stack) =>
      stack.some((frame) => [frame.place, frame.function, frame.text].some(has)),
    );
    const stack = lines?.stack;
    this.#lowered ??= names.map((name) => name.toLowerCase());
    for (const op of order) {
      found[op] = Number(
        inType[type[op]] || inDevice[device[op]] || inStack[stack?.[op] ?? 0] || this.#lowered[op].includes(query),
      );
    }
    for (const [op, parts] of this.fusions) found[op] ||= Number(parts.some(has));
    for (const [number, other] of this.others) found[number] = Number(has(names[number]) || has(other.what));
    for (const kernel of kernels.filter((each) => has(each.name) || has(each.short_name))) {
      for (const op of kernel.ops) found[op] = 1;
    }
    return found;
  }
}
