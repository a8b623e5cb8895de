// The zoomable timeline. Its work is bounded by the pixels on show, whatever the number of events.
const LANE = 20, AXIS = 22, ROW_TITLE = 20, MAX_LANES = 48, CRITICAL = 4, MAIN = 8;
const WAIT_COLOURS = [null, "#f0bd72", "#c3a6e8", "#d5dae1"];

function ticks(low, high, wanted) {
  const rough = (high - low) / wanted || 1, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), found = [];
  for (let index = Math.ceil(low / step); index * step <= high; index++) found.push(index * step);
  return found;
}

// Events of one row that do not overlap. `reach` is the latest end so far, which a search can bisect.
class Lane {
  constructor(row, events) {
    let end = 0;
    this.events = events;
    this.reach = new Float64Array(events.length);
    for (let at = 0; at < events.length; at++) this.reach[at] = end = Math.max(end, row.start[events[at]] + row.duration[events[at]]);
  }

  static of(row) {
    const members = [], ends = [];
    for (let event = 0; event < row.start.length; event++) {
      let lane = 0;
      while (lane < MAX_LANES - 1 && ends[lane] > row.start[event]) lane++;
      ends[lane] = Math.max(ends[lane] ?? 0, row.start[event] + row.duration[event]);
      (members[lane] ??= []).push(event);
    }
    return members.map((events) => new Lane(row, Int32Array.from(events)));
  }

  firstReaching(time, low = 0) {
    let high = this.reach.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.reach[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

class Timeline {
  constructor(frame, { onChoose, onZoom }) {
    const canvas = frame.querySelector("canvas");
    Object.assign(this, { frame, canvas, onZoom });
    // A plain wheel scrolls the page. A pinch arrives as a wheel with Ctrl.
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.05 : 0.004)), this.timeAt(event.offsetX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(-event.deltaX);
      else return;
      event.preventDefault();
    }, { passive: false });
    canvas.onpointerdown = (event) => { this.dragged = 0; this.pointerX = event.clientX; canvas.setPointerCapture(event.pointerId); };
    canvas.onpointermove = (event) => {
      if (!event.buttons) return showTip(event, this.describe(this.hit(event)));
      this.dragged += Math.abs(event.clientX - this.pointerX);
      this.pan(event.clientX - this.pointerX);
      this.pointerX = event.clientX;
    };
    canvas.onpointerleave = (event) => showTip(event, "");
    canvas.onclick = (event) => {
      const found = this.hit(event);
      if (event.detail === 1) this.clicked = found; // The first click may open the panel, and so move the events.
      if (found && event.detail === 1 && this.dragged < 4) onChoose(found.row.op[found.event]);
    };
    canvas.ondblclick = () => this.fit(this.clicked);
    canvas.onkeydown = (event) => {
      const factor = { "+": 0.7, "=": 0.7, "-": 1.4 }[event.key], pixels = { ArrowLeft: 80, ArrowRight: -80 }[event.key];
      if (factor) this.zoom(factor, (this.from + this.to) / 2);
      if (pixels) this.pan(pixels);
    };
    frame.onscroll = () => this.redraw();
    new ResizeObserver(() => this.redraw()).observe(frame);
  }

  load(data, ops) {
    Object.assign(this, { data, ops, colours: ops.types.map(pastel), height: AXIS });
    for (const row of data.rows) {
      row.lanes ??= Lane.of(unpack(row));
      row.top = this.height + ROW_TITLE;
      this.height = row.top + row.lanes.length * LANE + 4;
    }
    this.frame.firstElementChild.style.height = this.height + "px";
  }

  // `matching` has a 1 for each op to keep in colour, or is null for all. The ops in `chosen` are outlined.
  highlight(matching, criticalOnly, chosen) {
    Object.assign(this, { matching, isDimmed: Boolean(matching) || criticalOnly, chosen });
    for (const row of this.data.rows) {
      const only = (lane, test) => new Lane(row, lane.events.filter(test));
      const isLit = (event) => (!matching || matching[row.op[event]]) && (!criticalOnly || row.flags[event] & CRITICAL);
      row.lit = this.isDimmed ? row.lanes.map((lane) => only(lane, isLit)) : row.lanes;
      row.outlined = chosen ? row.lanes.map((lane) => only(lane, (event) => chosen[row.op[event]])) : [];
    }
    this.redraw();
  }

  // One event for each execution of those ops, in order of time.
  executions(wanted) {
    const found = [];
    for (const row of this.data.rows) {
      for (let event = 0; event < row.op.length; event++) if (wanted[row.op[event]] && row.flags[event] & MAIN) found.push({ row, event });
    }
    return found.sort((a, b) => a.row.start[a.event] - b.row.start[b.event]);
  }

  timeAt(x) { return this.from + (x / this.canvas.clientWidth) * (this.to - this.from); }
  zoom(factor, at) { this.move(at - (at - this.from) * factor, at + (this.to - at) * factor); }
  pan(pixels) { this.move(this.timeAt(-pixels), this.timeAt(this.canvas.clientWidth - pixels)); }

  move(from, to) {
    this.show(from, to);
    this.onZoom(this.to - this.from < this.data.span ? [this.from, this.to] : null);
  }

  show(from = 0, to = this.data.span) {
    const span = Math.max(this.data.span, 1), width = Math.min(Math.max(to - from, 1), span);
    this.from = Math.min(Math.max(from, 0), span - width);
    this.to = this.from + width;
    this.redraw();
  }

  fit(found) {
    if (!found) return;
    const { row, event } = found, length = Math.max(row.duration[event], 1);
    this.move(row.start[event] - length, row.start[event] + 2 * length);
    this.scrollTo(found);
  }

  scrollTo({ row, event }) {
    this.frame.scrollTop = row.top + row.lanes.findIndex((lane) => lane.events.includes(event)) * LANE - this.frame.clientHeight / 2;
  }

  hit({ offsetX, offsetY }) {
    const y = offsetY < AXIS ? 0 : offsetY + this.frame.scrollTop;
    const row = this.data.rows.find((each) => y >= each.top && y < each.top + each.lanes.length * LANE);
    const lane = row?.lanes[Math.floor((y - row.top) / LANE)], event = lane?.events[lane.firstReaching(this.timeAt(offsetX - 1))];
    return event !== undefined && row.start[event] <= this.timeAt(offsetX + 1) ? { row, event } : null;
  }

  describe(found) {
    if (!found) return "";
    const { row, event } = found, op = row.op[event], path = row.flags[event] & CRITICAL ? ", on the critical path" : "";
    return `${this.ops.names[op]}\n${this.ops.typeOf(op)} ${duration(row.duration[event])} at ${duration(row.start[event])}${path}`;
  }

  redraw() {
    this.request ??= requestAnimationFrame(() => {
      this.request = null;
      if (this.data && this.canvas.clientWidth) this.draw();
    });
  }

  draw() {
    const { canvas, frame } = this, width = canvas.clientWidth, height = frame.clientHeight, pen = canvas.getContext("2d");
    canvas.style.height = height + "px";
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const scale = width / (this.to - this.from), marks = ticks(this.from, this.to, width / 110);
    pen.fillStyle = "#e9edf2";
    for (const time of marks) pen.fillRect((time - this.from) * scale, 0, 1, height);
    for (const row of this.data.rows) {
      const top = row.top - frame.scrollTop;
      pen.fillStyle = "#1c2430";
      pen.font = "bold 12px system-ui, sans-serif";
      pen.fillText(row.label, 3, top - 5);
      pen.font = "11px system-ui, sans-serif";
      row.lanes.forEach((lane, index) => {
        const y = top + index * LANE;
        if (y < 0 || y > height) return;
        if (this.isDimmed) this.eachVisible(row, lane, scale, (event, left, length) => this.drawEvent(pen, row, event, left, y, length, false));
        this.eachVisible(row, row.lit[index], scale, (event, left, length) => this.drawEvent(pen, row, event, left, y, length, true));
        pen.strokeStyle = "#1c2430";
        pen.lineWidth = 2;
        if (this.chosen) this.eachVisible(row, row.outlined[index], scale, (_, left, length) => pen.strokeRect(left, y, length, LANE - 2));
      });
    }
    pen.fillStyle = "#fff";
    pen.fillRect(0, 0, width, AXIS - 3);
    pen.fillStyle = "#5f6b7a";
    for (const time of marks) {
      const isOffset = this.to - this.from < this.from / 10 && time !== marks[0], x = (time - this.from) * scale + 4;
      const label = isOffset ? "+" + duration(time - marks[0]) : duration(time);
      if (x + pen.measureText(label).width < width) pen.fillText(label, x, 13);
    }
  }

  // After each event it skips all that end within the next pixel.
  eachVisible(row, lane, scale, paint) {
    const width = (this.to - this.from) * scale;
    for (let at = lane.firstReaching(this.from); at < lane.events.length && row.start[lane.events[at]] <= this.to;) {
      const event = lane.events[at], left = Math.max((row.start[event] - this.from) * scale, 0);
      const right = Math.min(Math.max((row.start[event] + row.duration[event] - this.from) * scale, left + 1), width + 1);
      paint(event, left, right - left - (right - left > 3));
      at = lane.firstReaching(this.from + (right + 0.5) / scale, at + 1);
    }
  }

  drawEvent(pen, row, event, left, top, length, isLit) {
    const flags = row.flags[event], op = row.op[event];
    pen.fillStyle = isLit ? WAIT_COLOURS[flags & 3] ?? this.colours[this.ops.type[op]] : "#edf0f4";
    pen.fillRect(left, top, length, LANE - 2);
    if (isLit && flags & CRITICAL) {
      pen.fillStyle = "#d6334c";
      pen.fillRect(left, top + LANE - 5, length, 3);
    }
    if (length > 30) {
      pen.fillStyle = isLit ? "#1c2430" : "#9aa5b1";
      pen.fillText(endOf(this.ops.names[op], Math.floor((length - 6) / 6.4)), left + 3, top + 12, length - 5);
    }
  }
}
