// A photo that can be pinched, dragged and tapped. Points and boxes are in the photo's own pixels.

const FINGER_PIXELS = 22;
const TAP_PIXELS = 8;
const MARGIN_PIXELS = 56;
const MOST_SCALE = 8;

export const centreOf = ([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2];

const distance = ([x, y], [u, v]) => Math.hypot(x - u, y - v);

export const isUnderFinger = (point, target, scale) => distance(point, target) * scale <= FINGER_PIXELS;

/** A box may be far smaller than a finger, so the nearest one within reach is meant. */
export function nearestBox(boxes, [x, y], scale) {
  const closest = ([x0, y0, x1, y1]) => [Math.min(Math.max(x, x0), x1), Math.min(Math.max(y, y0), y1)];
  const within = boxes.filter(({ xyxy }) => isUnderFinger([x, y], closest(xyxy), scale));
  const awayFrom = ({ xyxy }) => 1000 * distance([x, y], closest(xyxy)) + distance([x, y], centreOf(xyxy));
  return within.sort((a, b) => awayFrom(a) - awayFrom(b))[0];
}

export class Zoom {
  /** Screen pixels for each of the photo's. */
  scale = 1;
  ontap = () => {};
  onmove = () => {};
  /** May return a function that takes the drag's points, in place of panning. */
  ongrab = () => null;

  #frame;
  #size = [1, 1];
  #centre = [0, 0];
  #isWhole = true;
  #pointers = new Map();
  #press = null;

  /** `frame` holds an img and an svg. */
  constructor(frame) {
    this.#frame = frame;
    frame.onpointerdown = (event) => this.#down(event);
    frame.onpointermove = (event) => this.#move(event);
    frame.onpointerup = frame.onpointercancel = (event) => this.#up(event);
    frame.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.by(2 ** (-event.deltaY / (event.ctrlKey ? 100 : 300)), this.#onScreen(event));
    }, { passive: false });
    frame.onkeydown = (event) => event.target === frame && !event.defaultPrevented && this.#key(event);
    new ResizeObserver(() => this.#look(this.#centre, this.#isWhole ? 0 : this.scale)).observe(frame);
  }

  /** Another photo of the same size keeps the view, so that two of one card can be compared. */
  open(width, height) {
    if (String([width, height]) === String(this.#size)) return;
    this.#size = [width, height];
    Object.assign(this.#frame.querySelector("img").style, { width: `${width}px`, height: `${height}px` });
    this.#look(this.#centre, 0);
  }

  /** Brings a box to the middle, large enough to judge, with its neighbours around it. */
  focus(box) {
    const side = Math.max(box[2] - box[0], box[3] - box[1]);
    this.#look(centreOf(box), Math.min(this.#frame.clientWidth, this.#frame.clientHeight) / (5 * side));
  }

  /** `fixed` is the point of the screen, from the frame's middle, that stays where it is. */
  by(factor, fixed = [0, 0]) {
    const [point, scale] = [this.#onPhoto(fixed), Math.min(this.scale * factor, MOST_SCALE)];
    this.#look(point.map((value, axis) => value - fixed[axis] / scale), scale);
  }

  #look(centre, scale) {
    const room = [this.#frame.clientWidth, this.#frame.clientHeight];
    if (!room[0]) return;
    const whole = Math.min(...room.map((length, axis) => length / this.#size[axis]));
    this.scale = Math.max(Math.min(scale, MOST_SCALE), whole);
    this.#isWhole = this.scale === whole;
    const seen = room.map((length) => length / this.scale);
    // It can be dragged a little past its edges, out from under the buttons.
    const reach = seen.map((length) => length / 2 - MARGIN_PIXELS / this.scale);
    this.#centre = this.#size.map((length, axis) =>
      this.#isWhole || 2 * reach[axis] >= length ? length / 2 : Math.min(Math.max(centre[axis], reach[axis]), length - reach[axis]));
    const [left, top] = this.#centre.map((value, axis) => value - seen[axis] / 2);
    this.#frame.querySelector("img").style.transform = `scale(${this.scale}) translate(${-left}px, ${-top}px)`;
    this.#frame.querySelector("svg").setAttribute("viewBox", [left, top, ...seen].join(" "));
    this.onmove();
  }

  #pan(shift) {
    this.#look(this.#centre.map((value, axis) => value - shift[axis] / this.scale), this.scale);
  }

  #onScreen({ clientX, clientY }) {
    const { left, top, width, height } = this.#frame.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  #onPhoto(point) {
    return point.map((value, axis) => this.#centre[axis] + value / this.scale);
  }

  #down(event) {
    if (event.target.closest("button") || event.button) return;
    const start = this.#onScreen(event);
    this.#frame.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, start);
    this.#press = this.#pointers.size === 1 ? { start, isTap: true, drag: this.ongrab(this.#onPhoto(start)) } : null;
  }

  #move(event) {
    const [before, now] = [this.#pointers.get(event.pointerId), this.#onScreen(event)];
    if (!before) return;
    this.#pointers.set(event.pointerId, now);
    if (this.#press && distance(now, this.#press.start) > TAP_PIXELS) this.#press.isTap = false;
    if (this.#press?.drag) return this.#press.drag(this.#onPhoto(now));
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other) this.by(distance(now, other) / (distance(before, other) || 1), centreOf([...before, ...other]));
    this.#pan(now.map((value, axis) => (value - before[axis]) / this.#pointers.size));
  }

  #up(event) {
    if (!this.#pointers.delete(event.pointerId)) return;
    if (this.#press?.isTap && event.type === "pointerup") this.ontap(this.#onPhoto(this.#press.start));
    this.#press = null;
  }

  #key(event) {
    const pan = { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] }[event.key];
    const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
    if (event.ctrlKey || event.metaKey || !(pan || factor || event.key === "Enter")) return;
    event.preventDefault();
    if (pan) this.#pan(pan);
    else if (factor) this.by(factor);
    else this.ontap(this.#centre);
  }
}
