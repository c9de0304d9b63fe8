/** Where a replay's panels are seen from. All look the same way, so a wrong heading shows. */
class ReplayCamera {
  static VIEWS = {
    follow: { label: "Following", elevation: 0.22, distance: 3.7 },
    still: { label: "Still", elevation: 0.35, distance: 3.7 },
    feet: { label: "Feet", elevation: 0.75, distance: 1.8 },
  };
  static #SHOT = 5 * REPLAY_ROBOT.fps; // frames; a whole long walk would make the robots specks
  static #FEET_REACH = 0.35; // m that a robot may move before the view of its feet cuts

  #view;
  #elevation;
  #zoom;
  #turn = 0;
  #heading = 0;
  #motions = [];

  constructor() {
    this.view = "follow";
  }

  get view() {
    return this.#view;
  }

  set view(name) {
    this.#view = name;
    this.#elevation = ReplayCamera.VIEWS[name].elevation;
    this.#zoom = 1;
  }

  /** Starts ahead and to the left of these motions, one for each panel. */
  aimAt(motions) {
    this.#motions = motions;
    // The hips' axis stays level for a robot that lies on its back or front.
    const hips = motions.map(([first]) => Figure.rotate(first.slice(3, 7), [0, 1, 0]));
    const [x, y] = [0, 1].map((axis) => hips.reduce((sum, each) => sum + each[axis], 0));
    this.#heading = Math.atan2(y, x) - 0.67;
  }

  turn(across, up) {
    this.#turn += across;
    this.#elevation = Math.max(0, Math.min(1.5, this.#elevation + up));
  }

  zoom(factor) {
    this.#zoom = Math.max(0.25, Math.min(2.5, this.#zoom * factor));
  }

  /** { target, azimuth, elevation, distance } for a panel with these motions, its robot's first. */
  viewpoint(motions, frame) {
    const { target, spread = 0 } = {
      follow: () => ReplayCamera.#following(motions, frame),
      still: () => this.#still(frame),
      feet: () => ReplayCamera.#feet(motions[0], frame),
    }[this.#view]();
    const distance = (ReplayCamera.VIEWS[this.#view].distance + 2 * spread) / this.#zoom;
    return { target, azimuth: this.#heading + this.#turn, elevation: this.#elevation, distance };
  }

  /** The mean position over half a second. */
  static #following(motions, frame) {
    const mean = (motion, axis) => {
      const now = Math.min(frame, motion.length - 1);
      const nearby = motion.slice(Math.max(0, now - 12), now + 13);
      return nearby.reduce((sum, qpos) => sum + qpos[axis], 0) / nearby.length;
    };
    const z = Math.max(...motions.map((motion) => mean(motion, 2)));
    const height = Math.max(Math.min(0.68, z + 0.2), z - 0.3);
    return { target: [mean(motions[0], 0), mean(motions[0], 1), height] };
  }

  /** The middle of where every panel's robot goes during this shot. */
  #still(frame) {
    const start = frame - (frame % ReplayCamera.#SHOT);
    const poses = this.#motions.flatMap((motion) =>
      motion.slice(Math.min(start, motion.length - 1), start + ReplayCamera.#SHOT),
    );
    const [[left, right], [near, far]] = [0, 1].map((axis) => {
      const places = poses.map((qpos) => qpos[axis]);
      return [Math.min(...places), Math.max(...places)];
    });
    const spread = Math.hypot(right - left, far - near) / 2;
    return { target: [(left + right) / 2, (near + far) / 2, 0.6], spread };
  }

  /** It cuts and never pans, since a sliding foot looks planted to a camera that slides with it. */
  static #feet(motion, frame) {
    let [x, y] = motion[0];
    for (const qpos of motion.slice(0, frame + 1)) {
      if (Math.hypot(qpos[0] - x, qpos[1] - y) > ReplayCamera.#FEET_REACH) [x, y] = qpos;
    }
    return { target: [x, y, 0.08] };
  }
}
