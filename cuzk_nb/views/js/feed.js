// Keeps a page's frame up to date with the kernel's. `Plots` in live.py is the kernel's side.

import { changed, unpack } from "./updates.js";

const CHECKSUM_BYTES = 8;
const QUIET_MS = 600; // After hearing nothing for this long, the page asks for updates.
const PRESENCE_MS = 10_000; // It asks this often in any case, so the kernel knows that it is open.
const PATIENCE_MS = 30_000; // A busy kernel answers late, so questions must not pile up.

export class Feed {
  constructor(model, show) {
    Object.assign(this, { model, show, reading: Promise.resolve(), hasMore: true, heardAt: 0 });
    this.showFinished = this.showFinished.bind(this);
    this.receive = this.receive.bind(this);
    model.on("change:frame", this.showFinished);
    model.on("msg:custom", this.receive);
    this.showFinished();
    this.ask();
    this.timer = setInterval(() => this.askIfDue(), QUIET_MS / 3);
  }

  close() {
    clearInterval(this.timer);
    this.model.off("change:frame", this.showFinished);
    this.model.off("msg:custom", this.receive);
  }

  showFinished() {
    this.update = null; // The number of the last update, while a growing frame is shown.
    this.read(this.model.get("frame"), true);
  }

  // Unpacking takes time, and the changes must be made in the order in which they came.
  read(bytes, isWhole) {
    this.reading = this.reading
      .then(async () => {
        const value = await unpack(bytes);
        this.frame = isWhole ? value : changed(this.frame, value);
        this.show(this.frame);
      })
      .catch(console.error);
  }

  receive(message, buffers) {
    if ("has_more" in message) {
      Object.assign(this, { hasMore: message.has_more, isWaiting: false, heardAt: Date.now() });
      if (message.newest === null && this.update !== null) this.showFinished();
      return;
    }
    if (this.update !== null && message.update <= this.update) return; // Another page asked for it.
    if (message.is_whole || (this.update !== null && message.update === this.update + 1)) {
      Object.assign(this, { update: message.update, heardAt: Date.now() });
      this.read(buffers[0], message.is_whole);
    } else {
      this.hasMore = true; // An update was missed, so the page has to ask.
    }
  }

  askIfDue() {
    const [sinceAsked, sinceHeard] = [Date.now() - this.askedAt, Date.now() - this.heardAt];
    const isDue = sinceHeard > QUIET_MS || sinceAsked > PRESENCE_MS;
    if (this.hasMore && (this.isWaiting ? sinceAsked > PATIENCE_MS : isDue)) this.ask();
  }

  ask() {
    Object.assign(this, { isWaiting: true, askedAt: Date.now() });
    const { buffer, byteOffset, byteLength } = this.model.get("frame");
    const checksum = new Uint8Array(buffer, byteOffset, byteLength).slice(-CHECKSUM_BYTES);
    try {
      this.model.send({ update: this.update, frame: [...checksum], page: performance.timeOrigin });
    } catch {
      this.hasMore = false; // The kernel has gone.
    }
  }
}
