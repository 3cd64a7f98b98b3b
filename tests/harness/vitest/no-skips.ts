import type { Reporter, TestModule, Vitest } from 'vitest/node';

/** Fails the run if a test was skipped, unless tests were picked by name. */
export class NoSkips implements Reporter {
  private pickedByName = false;

  onInit(vitest: Vitest) {
    this.pickedByName = vitest.config.testNamePattern !== undefined;
  }

  onTestRunEnd(modules: readonly TestModule[]) {
    if (this.pickedByName) return;
    for (const test of modules.flatMap((module) => [...module.children.allTests('skipped')])) {
      console.error(`A skipped test is a failure: ${test.fullName}`);
      process.exitCode = 1;
    }
  }
}
