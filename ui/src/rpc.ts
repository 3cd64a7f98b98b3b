// Calls to a function in a web worker.

type Reply<Result> = { id: number; result: Result } | { id: number; error: string };

export class WorkerClient<Request, Result> {
  readonly #create: () => Worker;
  readonly #waiting = new Map<number, { resolve: (result: Result) => void; reject: (error: Error) => void }>();
  #worker: Worker | undefined;
  #nextId = 0;

  constructor(create: () => Worker) {
    this.#create = create;
  }

  /** Starts the worker if need be; after a failure, the next call gets a new one. */
  start(): Worker {
    if (this.#worker) return this.#worker;
    const worker = this.#create();
    worker.onmessage = ({ data }: MessageEvent<Reply<Result>>) => {
      const caller = this.#waiting.get(data.id);
      this.#waiting.delete(data.id);
      if ('error' in data) caller?.reject(new Error(data.error));
      else caller?.resolve(data.result);
    };
    worker.onerror = (event) => {
      worker.terminate();
      this.#worker = undefined;
      for (const { reject } of this.#waiting.values()) reject(new Error(event.message || 'Its script did not load.'));
      this.#waiting.clear();
    };
    return (this.#worker = worker);
  }

  call(request: Request): Promise<Result> {
    return new Promise((resolve, reject) => {
      const id = this.#nextId++;
      this.start().postMessage({ id, request });
      this.#waiting.set(id, { resolve, reject });
    });
  }
}

/** The worker's side. */
export function serve(handle: (request: never) => unknown): void {
  self.onmessage = async ({ data: { id, request } }: MessageEvent<{ id: number; request: never }>) => {
    try {
      const result = await handle(request);
      self.postMessage({ id, result }, { transfer: result instanceof ImageBitmap ? [result] : [] });
    } catch (error) {
      self.postMessage({ id, error: error instanceof Error ? error.message : String(error) });
    }
  };
}
