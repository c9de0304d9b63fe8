/**
 * Plays motions of the robot side by side, on one clock and with one camera.
 *
 *   const replay = new Replay(element);
 *   await replay.load([{ title, qpos, ghost, colour, failure }, ...]);
 *
 * `qpos` and `ghost` come from `pack` in replay.py, or from `Replay.unpack`. `failure` is
 * { frame, link }. Only `qpos` is needed, and a motion that ends early holds its last pose.
 */
class Replay {
  static FAILED = "#dc2626";
  static GHOST = "#f0a020";

  frame = 0;
  frames = 0;
  playing = false;
  /** Called with the frame after each drawing. */
  onframe = () => {};

  #panels = [];
  #loads = 0;
  #request = 0;
  #orbit = { azimuth: 0, elevation: 0.22, distance: 3.7 };
  #layer = document.createElement("canvas");
  #stage;
  #button;
  #slider;
  #clock;
  #speed;

  constructor(element) {
    const make = Replay.#make;
    this.#stage = make(element, "div", "display:flex;gap:8px");
    const bar = make(element, "div", "display:flex;gap:10px;align-items:center;margin-top:8px");
    this.#button = make(bar, "button", "width:5em", { type: "button", textContent: "Play" });
    this.#slider = make(bar, "input", "flex:1;min-width:0", { type: "range", ariaLabel: "Frame" });
    this.#clock = make(bar, "span", "font-variant-numeric:tabular-nums;white-space:nowrap");
    this.#speed = make(bar, "select", "", { ariaLabel: "Speed" });
    for (const speed of [0.1, 0.25, 0.5, 1, 2]) {
      this.#speed.add(new Option(`${speed}\u00d7`, speed, false, speed === 1));
    }
    this.#button.onclick = () => (this.playing ? this.pause() : this.play());
    this.#slider.oninput = () => {
      this.pause();
      this.seek(this.#slider.valueAsNumber);
    };
    new ResizeObserver(() => this.seek(this.frame)).observe(this.#stage);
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
    this.#panels = unpacked.map((panel) => ({ ...panel, canvas: this.#addCanvas(panel.title) }));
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
    let [before, owed] = [null, 0];
    const tick = (now) => {
      owed += ((now - (before ?? now)) / 1000) * REPLAY_ROBOT.fps * this.#speed.value;
      before = now;
      this.#request = requestAnimationFrame(tick);
      if (owed >= 1) this.seek((this.frame + Math.floor(owed)) % this.frames);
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

  #addCanvas(title = "") {
    const make = Replay.#make;
    const box = make(this.#stage, "div", "flex:1;min-width:0;position:relative");
    const canvas = make(
      box,
      "canvas",
      `display:block;width:100%;height:var(--replay-height,360px);border-radius:8px;cursor:grab;
       touch-action:pan-y;background:linear-gradient(#f8fafc,#e6ebf2)`,
      { tabIndex: 0, title: "Drag to turn. Click, then scroll to zoom." },
    );
    const corner = "position:absolute;top:8px;left:12px;right:12px;pointer-events:none";
    make(box, "div", `${corner};color:#1e293b;font-weight:600`, { textContent: title });
    const orbit = this.#orbit;
    const within = (value, low, high) => Math.max(low, Math.min(high, value));
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      orbit.azimuth -= event.movementX / 120;
      orbit.elevation = within(orbit.elevation + event.movementY / 200, 0, 1.5);
      this.seek(this.frame);
    };
    // Without focus the wheel is left to scroll the page.
    canvas.onwheel = (event) => {
      if (document.activeElement !== canvas) return;
      event.preventDefault();
      orbit.distance = within(orbit.distance * Math.exp(event.deltaY / 600), 1.5, 15);
      this.seek(this.frame);
    };
    return canvas;
  }

  /** Follows the mean position over half a second, and starts ahead and to the left. */
  #camera(motions, { width, height }) {
    const mean = (motion, axis) => {
      const now = Math.min(this.frame, motion.length - 1);
      const nearby = motion.slice(Math.max(0, now - 12), now + 13);
      return nearby.reduce((sum, qpos) => sum + qpos[axis], 0) / nearby.length;
    };
    const [motion, z] = [motions[0], Math.max(...motions.map((each) => mean(each, 2)))];
    const target = [mean(motion, 0), mean(motion, 1), Math.max(Math.min(0.68, z + 0.2), z - 0.3)];
    // The hips' axis stays level for a robot that lies on its back or front.
    const [x, y] = Figure.rotate(motion[0].slice(3, 7), [0, 1, 0]);
    const azimuth = this.#orbit.azimuth + Math.atan2(y, x) - 0.67;
    return [target, Figure.camera(target, { ...this.#orbit, azimuth }, width, height)];
  }

  #draw({ canvas, qpos, ghost, colour = "#3b74c4", failure }) {
    const size = [canvas.clientWidth, canvas.clientHeight].map((n) => n * devicePixelRatio);
    const [pen, layer] = [canvas, this.#layer].map((surface) => {
      [surface.width, surface.height] = size;
      return Object.assign(surface.getContext("2d"), { lineWidth: 0.8 * devicePixelRatio });
    });
    const motions = [qpos, ghost].filter((motion) => motion.length);
    if (!canvas.width || !motions.length) return;
    const pose = (motion) => motion[Math.min(this.frame, motion.length - 1)];
    const [target, project] = this.#camera(motions, canvas);
    Figure.floor(pen, project, target);
    if (ghost.length) {
      // Painted whole and then faded, or each overlap of two capsules would show.
      Figure.body(layer, project, Figure.capsules(pose(ghost)), () => Replay.GHOST);
      pen.globalAlpha = 0.5;
      pen.drawImage(this.#layer, 0, 0);
      pen.globalAlpha = 1;
    }
    if (qpos.length) {
      const failed = failure && this.frame >= failure.frame ? failure.link : null;
      const shapes = Figure.capsules(pose(qpos));
      Figure.shadow(pen, project, shapes);
      Figure.body(pen, project, shapes, (link) => (link === failed ? Replay.FAILED : colour));
      const link = REPLAY_ROBOT.links.findIndex(({ name }) => name === failed);
      if (link >= 0) Figure.ring(pen, project(Figure.links(pose(qpos))[link].at), Replay.FAILED);
    }
  }
}
