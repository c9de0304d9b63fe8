/**
 * Plays motions of the robot side by side, on one clock and with one camera.
 *
 *   const replay = new Replay(element);
 *   await replay.load([{ title, qpos, ghost, colour, failure }, ...]);
 *
 * `qpos` and `ghost` come from `pack` in script.py, or from `Replay.unpack`. `failure` is
 * { frame, link }. Only `qpos` is needed, and a motion that ends early holds its last pose.
 */
class Replay {
  static FAILED = "#dc2626";
  static GHOST = "#f0a020";
  static #REST = 0.6; // s on the last frame, so that the jump back is not taken for jitter

  frame = 0;
  frames = 0;
  playing = false;
  /** Called with the frame after each drawing. */
  onframe = () => {};

  #panels = [];
  #loads = 0;
  #request = 0;
  #camera = new ReplayCamera();
  #layer = document.createElement("canvas");
  #stage;
  #button;
  #slider;
  #clock;
  #speed;
  #views;

  constructor(element) {
    const make = Replay.#make;
    this.#stage = make(element, "div", "display:flex;gap:8px");
    const row = "display:flex;flex-wrap:wrap;gap:6px 10px;align-items:center;margin-top:8px";
    const bar = make(element, "div", row);
    this.#button = make(bar, "button", "width:5em", { type: "button", textContent: "Play" });
    this.#slider = make(bar, "input", "flex:1 0 12em", { type: "range", ariaLabel: "Frame" });
    this.#clock = make(bar, "span", "font-variant-numeric:tabular-nums;white-space:nowrap");
    this.#speed = make(bar, "select", "", { ariaLabel: "Speed" });
    for (const speed of [0.1, 0.25, 0.5, 1, 2]) {
      this.#speed.add(new Option(`${speed}\u00d7`, speed, false, speed === 1));
    }
    this.#views = make(bar, "select", "", { ariaLabel: "Camera", title: "Camera" });
    for (const [name, { label }] of Object.entries(ReplayCamera.VIEWS)) {
      this.#views.add(new Option(label, name));
    }
    this.#views.onchange = () => (this.view = this.#views.value);
    this.#button.onclick = () => (this.playing ? this.pause() : this.play());
    this.#slider.oninput = () => {
      this.pause();
      this.seek(this.#slider.valueAsNumber);
    };
    new ResizeObserver(() => this.seek(this.frame)).observe(this.#stage);
  }

  /** "follow", "still" or "feet". */
  get view() {
    return this.#camera.view;
  }

  set view(name) {
    this.#camera.view = this.#views.value = name;
    this.seek(this.frame);
  }

  /** Puts the keyboard on Play. */
  focus() {
    this.#button.focus({ preventScroll: true });
  }

  /** A packed array as a list of rows. */
  static async unpack(packed) {
    if (!packed?.shape) return packed;
    const [frames, columns] = packed.shape;
    const bytes = Uint8Array.from(atob(packed.data), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const changes = new Int32Array(await new Response(stream).arrayBuffer());
    const totals = Array(columns).fill(0);
    return Array.from({ length: frames }, (_, frame) =>
      totals.map((_, c) => (totals[c] += changes[c * frames + frame]) * packed.step),
    );
  }

  /** Show these panels at `frame`, in place of those before. */
  async load(panels, frame = 0) {
    const load = ++this.#loads;
    const unpacked = await Promise.all(
      panels.map(async (panel) => ({
        ...panel,
        qpos: await Replay.unpack(panel.qpos),
        ghost: (await Replay.unpack(panel.ghost)) ?? [],
      })),
    );
    if (load !== this.#loads) return;
    this.#stage.replaceChildren();
    this.#panels = unpacked.map((panel) => ({
      ...panel,
      ...this.#addPicture(panel.title),
      footprints: new ReplayFootprints(panel.qpos),
    }));
    const leading = unpacked.map(({ qpos, ghost }) => (qpos.length ? qpos : ghost));
    this.#camera.aimAt(leading.filter((motion) => motion.length));
    const motions = unpacked.flatMap(({ qpos, ghost }) => [qpos, ghost]);
    this.frames = Math.max(1, ...motions.map((motion) => motion.length));
    this.#slider.max = this.frames - 1;
    this.seek(frame);
  }

  seek(frame) {
    this.frame = Math.max(0, Math.min(this.frames - 1, Math.round(frame)));
    this.#slider.value = this.frame;
    // A frame is the state at the end of its 20 ms.
    const [now, end] = [this.frame + 1, this.frames].map((n) => (n / REPLAY_ROBOT.fps).toFixed(2));
    this.#clock.textContent = `${now} / ${end} s`;
    this.#panels.forEach((panel) => this.#draw(panel));
    this.onframe(this.frame);
  }

  /** Plays in a loop. */
  play() {
    this.pause();
    this.playing = true;
    this.#button.textContent = "Pause";
    let [before, owed, rested] = [null, 0, 0];
    const tick = (now) => {
      const seconds = (now - (before ?? now)) / 1000;
      before = now;
      this.#request = requestAnimationFrame(tick);
      if (this.frame === this.frames - 1) {
        rested += seconds;
        if (rested >= Replay.#REST) this.seek(0);
        return;
      }
      rested = 0;
      owed += seconds * REPLAY_ROBOT.fps * this.#speed.value;
      if (owed >= 1) this.seek(this.frame + Math.floor(owed));
      owed %= 1;
    };
    this.#request = requestAnimationFrame(tick);
  }

  pause() {
    cancelAnimationFrame(this.#request);
    this.playing = false;
    this.#button.textContent = "Play";
  }

  static #make(parent, tag, style, properties = {}) {
    const element = Object.assign(document.createElement(tag), properties);
    element.style.cssText = style;
    return parent.appendChild(element);
  }

  #addPicture(title = "") {
    const make = Replay.#make;
    const box = make(this.#stage, "div", "flex:1;min-width:0;position:relative");
    const canvas = make(
      box,
      "canvas",
      `display:block;width:100%;height:var(--replay-height,360px);border-radius:8px;cursor:grab;
       touch-action:pan-y;
       background:linear-gradient(light-dark(#f8fafc,#1b2430),light-dark(#e6ebf2,#2b3645))`,
      { tabIndex: 0, title: "Drag, or press Shift and an arrow, to turn. Scroll, or + and -, to zoom." },
    );
    const overlay = "position:absolute;pointer-events:none;font-weight:600";
    const corner = `${overlay};top:8px;left:12px;right:12px;overflow-wrap:anywhere`;
    make(box, "div", corner, { textContent: title });
    const pointer = make(
      box,
      "div",
      `${overlay};padding:1px 8px;border-radius:1em;font-size:12px;white-space:nowrap;
       color:#1e293b;background:${Replay.GHOST}`,
      { className: "ghost-pointer", hidden: true },
    );
    this.#steerWith(canvas);
    return { canvas, pointer };
  }

  #steerWith(canvas) {
    const camera = this.#camera;
    const moved = (event) => {
      event.preventDefault();
      event.stopPropagation();
      this.seek(this.frame);
    };
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      camera.turn(-event.movementX / 120, event.movementY / 200);
      moved(event);
    };
    // Without focus the wheel is left to scroll the page.
    canvas.onwheel = (event) => {
      if (document.activeElement !== canvas) return;
      camera.zoom(Math.exp(-event.deltaY / 600));
      moved(event);
    };
    // Bare arrows are left to the page, which may scroll or vote with them.
    canvas.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const turns = { ArrowLeft: [0.15, 0], ArrowRight: [-0.15, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] };
      const zoom = { "+": 1.2, "=": 1.2, "-": 1 / 1.2 }[event.key];
      if (zoom) camera.zoom(zoom);
      else if (event.shiftKey && turns[event.key]) camera.turn(...turns[event.key]);
      else return;
      moved(event);
    };
  }

  #draw({ canvas, pointer, footprints, qpos, ghost, colour = "#3b74c4", failure }) {
    const size = [canvas.clientWidth, canvas.clientHeight].map((n) => n * devicePixelRatio);
    const [pen, layer] = [canvas, this.#layer].map((surface) => {
      [surface.width, surface.height] = size;
      return Object.assign(surface.getContext("2d"), { lineWidth: 0.8 * devicePixelRatio });
    });
    const motions = [qpos, ghost].filter((motion) => motion.length);
    if (!canvas.width || !motions.length) return;
    const feetOnly = this.view === "feet";
    const pose = (motion) => motion[Math.min(this.frame, motion.length - 1)];
    // From above, the body would hide the feet.
    const isDrawn = (link) => !feetOnly || /knee|ankle/.test(link);
    const shapesOf = (motion) => Figure.capsules(pose(motion)).filter(({ name }) => isDrawn(name));
    const viewpoint = this.#camera.viewpoint(motions, this.frame);
    const project = Figure.camera(viewpoint, canvas.width, canvas.height);
    Figure.floor(pen, project, viewpoint.target, ...(feetOnly ? [0.1, 12] : [0.5, 8]));
    if (!feetOnly) footprints.paint(pen, project, this.frame);
    if (ghost.length) {
      // Painted whole and then faded, or each overlap of two capsules would show.
      Figure.body(layer, project, shapesOf(ghost), () => Replay.GHOST);
      pen.globalAlpha = 0.5;
      pen.drawImage(this.#layer, 0, 0);
      pen.globalAlpha = 1;
      const [x, y, z] = pose(ghost);
      const [robotX, robotY] = pose(motions[0]);
      const away = Math.hypot(x - robotX, y - robotY);
      Replay.#pointTo([x, y, feetOnly ? 0 : z], away, pointer, project, canvas);
    }
    if (qpos.length) {
      const failed = failure && this.frame >= failure.frame ? failure.link : null;
      const shapes = shapesOf(qpos);
      Figure.shadow(pen, project, shapes);
      Figure.body(pen, project, shapes, (link) => (link === failed ? Replay.FAILED : colour));
      const link = REPLAY_ROBOT.links.findIndex(({ name }) => name === failed);
      if (link >= 0 && isDrawn(failed)) {
        Figure.ring(pen, project(Figure.links(pose(qpos))[link].at), Replay.FAILED);
      }
    }
    // Over the feet, since a short slide ends under the foot that made it.
    if (feetOnly) footprints.paint(pen, project, this.frame);
  }

  /** Marks the edge of the picture past which the ghost is. */
  static #pointTo(place, metres, pointer, project, { width, height }) {
    const [x, y] = project(place);
    pointer.hidden = x >= 0 && x <= width && y >= 0 && y <= height;
    if (pointer.hidden) return;
    const angle = project.bearing(place);
    const direction = [Math.cos(angle), Math.sin(angle)];
    const longer = Math.max(...direction.map(Math.abs));
    const [left, top] = direction.map((part) => 50 + (48 * part) / longer);
    const arrow = "\u2192\u2198\u2193\u2199\u2190\u2196\u2191\u2197".at(Math.round((4 * angle) / Math.PI));
    pointer.textContent = `${arrow} reference, ${metres.toFixed(1)} m`;
    Object.assign(pointer.style, { left: `${left}%`, top: `${top}%`, translate: `-${left}% -${top}%` });
  }
}
