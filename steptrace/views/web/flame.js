// The flame graph. A node has a `label`, `micros` and `children`, and may be an `op`, a `layer` or a line with `code`.
const FLAME_ROW = 22, MOST_FLAME_OPS = 50000;

function computingOps(ops) {
  return ops.order.slice(0, MOST_FLAME_OPS).filter((op) => ops.kind[op] === COMPUTE && ops.micros[op]);
}
const opNode = (ops, op) => ({ label: ops.names[op], micros: ops.micros[op], op, children: [] });

function flameOfLayers(ops) {
  const nodes = new Map(ops.layers.map((layer) => [layer, { label: layer.name || "all ops", micros: layer.micros, layer: layer.name, children: [] }]));
  for (const [layer, node] of nodes) node.children = layer.children.map((child) => nodes.get(child));
  for (const op of computingOps(ops)) nodes.get(ops.layers[ops.layer[op]])?.children.push(opNode(ops, op));
  return nodes.get(ops.layers[0]);
}

function flameOfLines(ops) {
  const root = { label: "all ops", micros: 0, children: [], byFrame: new Map() };
  for (const op of computingOps(ops)) {
    let node = root;
    root.micros += ops.micros[op];
    for (const frame of stacks[ops.stack[op]]) {
      if (!node.byFrame.has(frame)) {
        node.children.push({ label: frames[frame][0], code: frames[frame][2], micros: 0, children: [], byFrame: new Map() });
        node.byFrame.set(frame, node.children.at(-1));
      }
      node = node.byFrame.get(frame);
      node.micros += ops.micros[op];
    }
    node.children.push(opNode(ops, op));
  }
  return root;
}

// `path` leads from the root to the node that fills the width.
function drawFlame(host, path, choose, isChosen) {
  const blocks = [], root = path[0], focus = path.at(-1), pixels = host.clientWidth;
  let deepest = 0;
  const place = (trail, left, width) => {
    const node = trail.at(-1), depth = trail.length - 1;
    deepest = Math.max(deepest, depth);
    const style = `left:${left}%;width:${width}%;top:${depth * FLAME_ROW}px;background:${node.op === undefined ? pastel(node.label) : "#f3d9a9"}`;
    const room = Math.floor(((width / 100) * pixels - 8) / 7.3);
    const block = element("button", { className: isChosen(node) ? "block chosen" : "block", style, tabIndex: room > 3 ? 0 : -1 }, room > 3 ? endOf(node.label, room) : "");
    block.setAttribute("aria-label", `${node.label}: ${duration(node.micros)}`);
    block.onclick = () => choose(node, node.op === undefined ? trail : path);
    blocks.push(withTip(block, `${node.label}\n${duration(node.micros)} (${((100 * node.micros) / root.micros).toFixed(1)}%)\n${node.code ?? ""}`));
    if (depth < path.length - 1) return place([...trail, path[depth + 1]], 0, 100);
    for (const child of node.children.toSorted((a, b) => b.micros - a.micros)) {
      const part = (100 * child.micros) / (focus.micros || 1);
      if (part < 0.15) break;
      place([...trail, child], left, part);
      left += part;
    }
  };
  place([root], 0, 100);
  host.style.height = (deepest + 1) * FLAME_ROW + "px";
  host.replaceChildren(...blocks);
}
