// Work of which only the latest counts. Starting it again ends the earlier at its next `await`.

export class Job {
  #controller = new AbortController();

  start(work) {
    this.stop();
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    work(signal).catch((error) => signal.aborted || reportError(error));
  }

  stop() {
    this.#controller.abort();
  }
}

export async function sleep(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal.throwIfAborted();
}
