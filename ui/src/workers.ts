import type { Layout, LayoutRequest } from './layout/model';
import type { PaintRequest } from './map/paint.worker';
import { WorkerClient } from './rpc';

export const layoutWorker = new WorkerClient<LayoutRequest, Layout>(
  () => new Worker(new URL('./layout/layout.worker.ts', import.meta.url), { type: 'module' }),
);

export const paintWorker = new WorkerClient<PaintRequest, ImageBitmap | Blob>(
  () => new Worker(new URL('./map/paint.worker.ts', import.meta.url), { type: 'module' }),
);
