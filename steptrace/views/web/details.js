// The panel that describes the selected op or layer.
const MOST_LINKS = 30;

function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return element("dl", {}, ...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function linkList(id, title, items) {
  const more = items.length > MOST_LINKS && note(`and ${whole(items.length - MOST_LINKS)} more`);
  const list = element("ul", {}, ...items.slice(0, MOST_LINKS).map((make) => element("li", {}, ...make())));
  return items.length > 0 && element("div", { id }, element("h3", {}, title), list, more);
}

function nameToCopy(name) {
  const text = element("code", { id: "chosen-name" }, name), button = element("button", {}, "Copy");
  button.onclick = () => {
    getSelection().selectAllChildren(text);
    if (document.execCommand("copy")) button.textContent = "Copied"; // A file's page may not use the clipboard's API.
  };
  return element("p", { className: "title" }, text, button);
}

const timedLink = (ops, op, go) => () => [link(ops.names[op], () => go.op(op)), element("span", { className: "note" }, ` ${duration(ops.micros[op])}`)];

function opDetails(ops, name, go) {
  const op = ops.find(name), ran = ops.count[op] > 0, layer = ops.layerOf(op), micros = ops.micros[op];
  const source = ops.stack?.[op] ? [element("h3", {}, "Made by"), stackElement(ops.stack[op], ops.placeOf(op))] : [];
  if (!ran) return [nameToCopy(name), note("It is not among the ops that ran in this step."), ...source];
  const input = (tensor) => () => {
    const producer = ops.producer[tensor];
    return ops.count[producer] ? timedLink(ops, producer, go)() : [ops.names[tensor], element("span", { className: "note" }, " (fed, or folded away)")];
  };
  const flops = ops.flops?.[op];
  return [
    nameToCopy(ops.names[op]),
    facts([
      ["Type", ops.typeOf(op)],
      ["Device", ops.devices[ops.device[op]]],
      ["Layer", layer && link(layer, () => go.layer(layer))],
      ["Phase", PHASES[ops.phase[op]]],
      ["Time", ops.kind[op] === CALL ? "that of the ops inside it" : duration(micros) + (ops.count[op] > 1 ? ` in ${whole(ops.count[op])} executions` : "")],
      ["Launch", ops.launch?.[op] && duration(ops.launch[op])],
      ["Input shapes", ops.shapes?.[ops.inputShapes[op]].replace(/^[? ]*$/, "")],
      ["Output shapes", ops.shapes?.[ops.outputShapes[op]]],
      ["FLOPs", flops && quantity(flops) + (micros ? `, at ${quantity((flops / micros) * 1e6)} FLOP/s` : "")],
      ["Allocated", ops.allocated?.[op] && bytes(ops.allocated[op])],
    ]),
    go.timeline && element("button", { onclick: go.timeline }, "Show in the timeline"),
    ...(source.length ? source : [note("This trace has no source lines. A run folder has them.")]),
    linkList("inputs", "Inputs", ops.inputsOf(op).map(input)),
    linkList("consumers", "Consumers", ops.consumersOf(op).map((user) => timedLink(ops, user, go))),
  ];
}

function layerDetails(ops, name, go) {
  const layer = ops.layers.find((each) => each.name === name), members = ops.inLayer(name);
  if (!layer) return [nameToCopy(name), note("No op of this layer ran in this step.")];
  const parent = name.split("/").slice(0, -1).join("/");
  return [
    nameToCopy(name),
    facts([
      ["Inside", parent && link(parent, () => go.layer(parent))],
      ["Time", `${duration(layer.micros)} (${share(layer.micros, ops.layers[0].micros)} of op time)`],
      ...Object.keys(PHASE_COLOURS).map((phase) => [phase[0].toUpperCase() + phase.slice(1, -3), layer[phase] && duration(layer[phase])]),
      ["Parameters", layer.params && whole(layer.params)],
      ["FLOPs", layer.float_ops && quantity(layer.float_ops)],
      ["Allocated", layer.bytes && bytes(layer.bytes)],
    ]),
    linkList("members", "Its costliest ops", Array.from(members, (op) => timedLink(ops, op, go))),
  ];
}
