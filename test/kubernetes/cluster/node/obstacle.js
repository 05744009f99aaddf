/** What keeps a container from starting for now. A kubelet gives `reason` in its status, and tries again. */
export class Obstacle extends Error {
  constructor(reason, message = "") {
    super(message);
    this.reason = reason;
  }
}
