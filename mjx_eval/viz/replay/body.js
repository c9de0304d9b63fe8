// Pose the robot's capsules, and paint them on a 2D canvas from far to near.
const Figure = (() => {
  "use strict";
  const add = (a, b, scale = 1) => a.map((value, i) => value + scale * b[i]);
  const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
  const cross = ([a, b, c], [x, y, z]) => [b * z - c * y, c * x - a * z, a * y - b * x];

  function multiply([a, ...u], [b, ...v]) {
    const product = [a * b - dot(u, v), ...add(add(cross(u, v), v, a), u, b)];
    const length = Math.hypot(...product);
    return product.map((value) => value / length);
  }

  function rotate([w, ...u], v) {
    const t = cross(u, v);
    return add(add(v, t, 2 * w), cross(u, t), 2);
  }

  /** Each link's place in the world, given a row of `qpos`. */
  function links(qpos) {
    const posed = [{ at: qpos.slice(0, 3), quat: multiply(qpos.slice(3, 7), [1, 0, 0, 0]) }];
    REPLAY_ROBOT.links.slice(1).forEach(({ parent, offset, turn, axis }, joint) => {
      const { at, quat } = posed[parent];
      const hinge = [Math.cos(qpos[7 + joint] / 2), 0, 0, 0];
      hinge[1 + axis] = Math.sin(qpos[7 + joint] / 2);
      posed.push({ at: add(at, rotate(quat, offset)), quat: multiply(multiply(quat, turn), hinge) });
    });
    return posed;
  }

  const inWorld = ({ at, quat }, point) => add(at, rotate(quat, point));

  function capsules(qpos) {
    const posed = links(qpos);
    return REPLAY_ROBOT.shapes.map(({ link, radius, ends }) => ({
      name: REPLAY_ROBOT.links[link].name,
      radius,
      ends: ends.map((end) => inWorld(posed[link], end)),
    }));
  }

  const NEAR = 0.2; // m; nothing closer to the eye is drawn

  /**
   * A function from a point in the world to [x, y, pixels a metre there].
   * Its `bearing` is the angle on the screen towards a point, even one behind the eye.
   */
  function camera({ target, azimuth, elevation, distance }, width, height) {
    const [cos, sin] = [Math.cos(elevation), Math.sin(elevation)];
    const back = [cos * Math.cos(azimuth), cos * Math.sin(azimuth), sin];
    const right = [-Math.sin(azimuth), Math.cos(azimuth), 0];
    const up = cross(back, right);
    const focal = 2 * Math.min(height, 1.2 * width);
    const project = (point) => {
      const offset = add(point, target, -1);
      const depth = distance - dot(offset, back);
      const scale = depth > NEAR ? focal / depth : NaN;
      return [width / 2 + scale * dot(offset, right), height / 2 - scale * dot(offset, up), scale];
    };
    project.bearing = (point) => {
      const offset = add(point, target, -1);
      return Math.atan2(-dot(offset, up), dot(offset, right));
    };
    return project;
  }

  /** The outline of two circles and what lies between them. */
  function outline(pen, [ax, ay, aScale], [bx, by, bScale], radius) {
    if (!(aScale > 0 && bScale > 0)) return;
    const angle = Math.atan2(by - ay, bx - ax) + Math.PI / 2;
    pen.moveTo(ax + radius * aScale * Math.cos(angle), ay + radius * aScale * Math.sin(angle));
    pen.arc(ax, ay, radius * aScale, angle, angle + Math.PI);
    pen.arc(bx, by, radius * bScale, angle + Math.PI, angle);
    pen.closePath();
  }

  /** Tiles of `tile` metres that fade with distance from the target. */
  function floor(pen, project, [x, y], tile, reach) {
    const [i0, j0] = [Math.round(x / tile), Math.round(y / tile)];
    pen.fillStyle = "#8a97a8";
    for (let i = i0 - reach; i < i0 + reach; i++) {
      for (let j = j0 - reach; j < j0 + reach; j++) {
        const away = Math.hypot(i + 0.5 - x / tile, j + 0.5 - y / tile) / reach;
        const corners = [[i, j], [i + 1, j], [i + 1, j + 1], [i, j + 1]];
        const seen = corners.map(([a, b]) => project([a * tile, b * tile, 0]));
        if (away > 1 || seen.some(([, , scale]) => !scale)) continue;
        pen.globalAlpha = ((i + j) & 1 ? 0.34 : 0.2) * (1 - away * away);
        pen.beginPath();
        seen.forEach(([left, top]) => pen.lineTo(left, top));
        pen.fill();
      }
    }
    pen.globalAlpha = 1;
  }

  /** Straight down, so that a foot touches its shadow when it touches the floor. */
  function shadow(pen, project, shapes) {
    pen.beginPath();
    for (const { ends, radius } of shapes) {
      const [[ax, ay], [bx, by]] = ends;
      const angle = Math.atan2(by - ay, bx - ax) + Math.PI / 2;
      for (let i = 0; i < 14; i++) {
        const [x, y] = i < 7 ? [ax, ay] : [bx, by];
        const turn = angle + ((i < 7 ? i : i - 1) * Math.PI) / 6;
        const [left, top] = project([x + radius * Math.cos(turn), y + radius * Math.sin(turn), 0]);
        pen[i ? "lineTo" : "moveTo"](left, top);
      }
      pen.closePath();
    }
    pen.fillStyle = "rgb(30 41 59 / 22%)";
    pen.fill();
  }

  /** `colourOf` takes a link's name. Each capsule gets an edge, a body and a highlight. */
  function body(pen, project, shapes, colourOf) {
    const seen = shapes.map((shape) => ({ ...shape, ends: shape.ends.map(project) }));
    const nearness = ({ ends: [a, b] }) => a[2] + b[2];
    for (const { name, radius, ends } of seen.sort((a, b) => nearness(a) - nearness(b))) {
      const coats = [[colourOf(name), 1, 0], ...Array.from([0.85, 0.66, 0.46, 0.26], highlight)];
      coats.forEach(([colour, size, lift], coat) => {
        const [a, b] = ends.map(([x, y, s]) => [x - lift * radius * s, y - lift * radius * s, s]);
        pen.beginPath();
        outline(pen, a, b, radius * size);
        pen.fillStyle = colour;
        pen.fill();
        pen.strokeStyle = "rgb(15 23 42 / 55%)";
        if (!coat) pen.stroke();
      });
    }
  }

  const highlight = (size) => ["rgb(255 255 255 / 13%)", size, 0.45 * (1 - size)];

  function ring(pen, [x, y, scale], colour) {
    pen.save();
    pen.beginPath();
    pen.arc(x, y, 0.14 * scale, 0, 2 * Math.PI);
    pen.lineWidth *= 2.5;
    pen.strokeStyle = colour;
    pen.stroke();
    pen.restore();
  }

  return { links, capsules, camera, floor, shadow, body, ring, rotate, inWorld };
})();
