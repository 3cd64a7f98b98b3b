import { afterAll, afterEach, inject } from 'vitest';
import { cleanUp } from '../cleanup.ts';
import { logTails } from '../process.ts';

process.env.LAB_STATE = inject('labState');

afterEach(({ task }) => {
  if (task.result?.state === 'fail') console.error(logTails());
});

afterAll(cleanUp);
