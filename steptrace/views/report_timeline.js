// The zoomable timeline. It paints at most one rectangle for each pixel of a lane, whatever the number of events.
const LANE = 20, AXIS = 22, ROW_TITLE = 20, MAX_LANES = 48, CRITICAL = 4;
const WAIT_COLOURS = [null, "#f0bd72", "#c3a6e8", "#d5dae1"];

class Timeline {
  constructor(canvas) {
    this.canvas = canvas;
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(-event.deltaX);
      else this.zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.05 : 0.002)), this.timeAt(event.offsetX));
    }, { passive: false });
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => (event.buttons ? this.pan(event.movementX) : showTip(event, this.describe(this.hit(event))));
    canvas.onpointerleave = (event) => showTip(event, "");
    canvas.ondblclick = (event) => this.fit(this.hit(event));
    canvas.onkeydown = (event) => {
      const factor = { "+": 0.7, "=": 0.7, "-": 1.4 }[event.key];
      if (factor) this.zoom(factor, (this.from + this.to) / 2);
      this.pan({ ArrowLeft: 80, ArrowRight: -80 }[event.key] ?? 0);
    };
    addEventListener("resize", () => this.data && this.redraw());
  }

  load(data) {
    this.data = data;
    this.colours = new Map();
    this.height = AXIS;
    for (const row of data.rows) {
      row.lanes ??= Timeline.lanes(row);
      row.top = this.height + ROW_TITLE;
      this.height = row.top + row.lanes.length * LANE + 4;
    }
    this.reset();
  }

  static lanes(row) {
    const lanes = [], ends = [];
    row.start.forEach((start, event) => {
      let lane = ends.findIndex((end) => end <= start);
      if (lane < 0) lane = Math.min(ends.length, MAX_LANES - 1);
      ends[lane] = Math.max(ends[lane] ?? 0, start + row.duration[event]);
      (lanes[lane] ??= { events: [], reach: [] }).events.push(event);
      lanes[lane].reach.push(ends[lane]);
    });
    return lanes;
  }

  reset() { this.show(0, this.data.span); }
  timeAt(x) { return this.from + (x / this.canvas.clientWidth) * (this.to - this.from); }
  zoom(factor, at) { this.show(at - (at - this.from) * factor, at + (this.to - at) * factor); }
  pan(pixels) { this.show(this.timeAt(-pixels), this.timeAt(this.canvas.clientWidth - pixels)); }

  fit(found) {
    if (!found) return;
    const start = found.row.start[found.event], length = Math.max(found.row.duration[found.event], 1);
    this.show(start - length, start + 2 * length);
  }

  show(from, to) {
    const span = Math.max(this.data.span, 1), width = Math.min(Math.max(to - from, 1), span);
    this.from = Math.min(Math.max(from, 0), span - width);
    this.to = this.from + width;
    this.redraw();
  }

  search(text) {
    const query = text.toLowerCase();
    this.matching = query ? this.data.strings.map((name) => name.toLowerCase().includes(query)) : null;
    this.found = [];
    for (const row of query ? this.data.rows : []) {
      row.start.forEach((_, event) => this.matches(row, event) && this.found.push({ row, event }));
    }
    this.next = 0;
    this.redraw();
    return this.found;
  }

  matches(row, event) { return !this.matching || this.matching[row.name[event]] || this.matching[row.type[event]]; }
  goToNextMatch() { this.fit(this.found[this.next++ % this.found.length]); }

  static firstReaching(lane, time) {
    let low = 0, high = lane.reach.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (lane.reach[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  hit({ offsetX, offsetY }) {
    const row = this.data.rows.find((each) => offsetY >= each.top && offsetY < each.top + each.lanes.length * LANE);
    const lane = row?.lanes[Math.floor((offsetY - row.top) / LANE)];
    const event = lane?.events[Timeline.firstReaching(lane, this.timeAt(offsetX - 1))];
    return event !== undefined && row.start[event] <= this.timeAt(offsetX + 1) ? { row, event } : null;
  }

  describe(found) {
    if (!found) return "";
    const { row, event } = found, names = this.data.strings;
    const path = row.flags[event] & CRITICAL ? ", on the critical path" : "";
    return `${names[row.name[event]]}\n${names[row.type[event]]}: ${duration(row.duration[event])} at ${duration(row.start[event])}${path}`;
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { canvas } = this, width = canvas.clientWidth, pen = canvas.getContext("2d");
    canvas.style.height = this.height + "px";
    canvas.width = width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    const scale = width / (this.to - this.from), marks = ticks(this.from, this.to, width / 110);
    for (const time of marks) {
      const x = (time - this.from) * scale;
      pen.fillStyle = "#e9edf2";
      pen.fillRect(x, 0, 1, this.height);
      pen.fillStyle = "#5f6b7a";
      const zoomedIn = this.to - this.from < this.from / 10 && time !== marks[0];
      pen.fillText(zoomedIn ? "+" + duration(time - marks[0]) : duration(time), x + 4, 13);
    }
    for (const row of this.data.rows) {
      pen.fillStyle = "#1c2430";
      pen.font = "bold 12px system-ui, sans-serif";
      pen.fillText(row.label, 3, row.top - 5);
      pen.font = "11px system-ui, sans-serif";
      row.lanes.forEach((lane, index) => this.drawLane(pen, row, lane, row.top + index * LANE, scale));
    }
  }

  drawLane(pen, row, lane, top, scale) {
    const names = this.data.strings, width = this.canvas.clientWidth;
    let paintedTo = -1, paintedRank = 0;
    for (let at = Timeline.firstReaching(lane, this.from); at < lane.events.length; at++) {
      const event = lane.events[at], start = row.start[event], flags = row.flags[event];
      if (start > this.to) break;
      const left = Math.max((start - this.from) * scale, 0);
      const right = Math.min(Math.max((start + row.duration[event] - this.from) * scale, left + 1), width + 1);
      const lit = this.matches(row, event) && (!this.criticalOnly || flags & CRITICAL);
      const rank = lit ? 1 + (flags >= CRITICAL) : 0;
      if (right < paintedTo + 1 && rank <= paintedRank) continue;
      [paintedTo, paintedRank] = [right, rank];
      const type = row.type[event];
      if (!this.colours.has(type)) this.colours.set(type, pastel(names[type]));
      pen.fillStyle = lit ? WAIT_COLOURS[flags & 3] ?? this.colours.get(type) : "#edf0f4";
      const length = right - left - (right - left > 3);
      pen.fillRect(left, top, length, LANE - 2);
      if (lit && flags & CRITICAL) {
        pen.fillStyle = "#d6334c";
        pen.fillRect(left, top + LANE - 5, length, 3);
      }
      if (length > 30) {
        pen.fillStyle = lit ? "#1c2430" : "#9aa5b1";
        const name = names[row.name[event]], room = Math.floor((length - 6) / 6.4);
        pen.fillText(name.length > room ? "\u2026" + name.slice(1 - room) : name, left + 3, top + 12, length - 5);
      }
    }
  }
}
