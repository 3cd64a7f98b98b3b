// Gives each project its lab.

import type { TestProject } from 'vitest/node';
import { cleanUp } from '../cleanup.ts';
import { type Profile, useLab } from '../lab.ts';

declare module 'vitest' {
  interface ProvidedContext {
    profile: Profile;
    nodes: number;
    labState: string;
  }
}

export default async function setup(project: TestProject) {
  const { profile, nodes } = project.getProvidedContext();
  try {
    project.provide('labState', await useLab(profile, nodes));
  } catch (error) {
    await cleanUp();
    throw error;
  }
  return cleanUp;
}
