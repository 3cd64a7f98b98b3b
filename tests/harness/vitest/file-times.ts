import { relative } from 'node:path';
import type { Reporter, TestModule } from 'vitest/node';

/** Lists the seconds that each file took, with the hooks that the times of its tests leave out. */
export class FileTimes implements Reporter {
  onTestRunEnd(modules: readonly TestModule[]) {
    const times = modules.map((module) => ({ file: module.moduleId, ms: module.diagnostic().duration }));
    for (const { file, ms } of times.sort((a, b) => b.ms - a.ms)) {
      console.log(`${(ms / 1000).toFixed().padStart(5)} s  ${relative('.', file)}`);
    }
  }
}
