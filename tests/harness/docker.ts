import { onCleanup } from './cleanup.ts';
import { on, tryOn, type Words } from './lab.ts';

export function docker(host: string, ...words: Words): Promise<string> {
  return on(host, 'docker', ...words);
}

/** `docker run --detach --name NAME ...args`. Returns the container's ID; clean-up removes it. */
export function runContainer(host: string, name: string, ...args: string[]): Promise<string> {
  onCleanup(() => tryOn(host, 'docker', 'rm', '--force', name));
  return docker(host, 'run', '--detach', '--name', name, ...args);
}
