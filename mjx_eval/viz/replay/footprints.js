/** The marks that heels and toes leave on the floor: a dot if planted, and a streak if sliding. */
class ReplayFootprints {
  static COLOUR = "#d6249f";
  static #SOLE = [[-0.045, 0, -0.035], [0.12, 0, -0.035]]; // heel and toe, from the ankle
  static #FEET = REPLAY_ROBOT.links.flatMap(({ name }, link) => (/ankle_roll/.test(name) ? link : []));
  static #TOUCHING = 0.012; // m above the floor
  static #LASTING = 3 * REPLAY_ROBOT.fps; // frames

  #motion;
  #soles = []; // by frame, posed on demand so that a long clip opens at once

  constructor(motion) {
    this.#motion = motion;
  }

  /** For each recent touch of a heel or toe, the points of the floor that it has covered. */
  marks(frame) {
    const last = Math.min(frame, this.#motion.length - 1);
    const [marks, touches] = [[], []];
    for (let now = Math.max(0, last - ReplayFootprints.#LASTING); now <= last; now++) {
      this.#solesAt(now).forEach(([x, y, z], point) => {
        if (z > ReplayFootprints.#TOUCHING) touches[point] = null;
        else if (!touches[point]) marks.push((touches[point] = [[x, y, 0]]));
        else {
          const [lastX, lastY] = touches[point].at(-1);
          if (Math.hypot(x - lastX, y - lastY) > 0.003) touches[point].push([x, y, 0]);
        }
      });
    }
    return marks;
  }

  paint(pen, project, frame) {
    pen.save();
    pen.strokeStyle = pen.fillStyle = ReplayFootprints.COLOUR;
    pen.lineCap = pen.lineJoin = "round";
    for (const mark of this.marks(frame)) {
      const seen = mark.map(project).filter(([, , scale]) => scale);
      if (!seen.length) continue;
      const [left, top, scale] = seen[0];
      pen.beginPath();
      pen.arc(left, top, 0.012 * scale, 0, 2 * Math.PI);
      pen.fill();
      pen.beginPath();
      seen.forEach(([x, y]) => pen.lineTo(x, y));
      pen.lineWidth = 0.01 * scale;
      pen.stroke();
    }
    pen.restore();
  }

  #solesAt(frame) {
    if (!this.#soles[frame]) {
      const posed = Figure.links(this.#motion[frame]);
      this.#soles[frame] = ReplayFootprints.#FEET.flatMap((link) =>
        ReplayFootprints.#SOLE.map((point) => Figure.inWorld(posed[link], point)),
      );
    }
    return this.#soles[frame];
  }
}
