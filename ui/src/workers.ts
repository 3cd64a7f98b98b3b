import type { Layout, LayoutCall } from './layout/model';
import type { PaintRequest, Part } from './map/paint.worker';
import { WorkerClient } from './rpc';

export const layoutWorker = new WorkerClient<LayoutCall, Layout>(
  () => new Worker(new URL('./layout/layout.worker.ts', import.meta.url), { type: 'module' }),
);

export const paintWorker = new WorkerClient<Part | PaintRequest, ImageBitmap | Blob | undefined>(
  () => new Worker(new URL('./map/paint.worker.ts', import.meta.url), { type: 'module' }),
);
