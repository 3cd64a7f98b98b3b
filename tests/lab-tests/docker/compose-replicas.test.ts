// The profile `replicas` of docker-compose.yml. The lab has no registry, so its NATS and MinIO stand in for the images.

import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { connect, docker, eventually, heddle, on, onCleanup, REPO, scratch, sh } from '../../harness/index.ts';
import { MINIO } from '../../replicas/servers.ts';

test('three replicas show one cluster, and share its history', async () => {
  const [cwd, root] = [scratch(), scratch()];
  for (const path of ['Dockerfile', '.dockerignore', 'docker-compose.yml', 'LICENSE', 'deploy']) {
    cpSync(join(REPO, path), join(cwd, path), { recursive: true });
  }
  cpSync(heddle(), join(cwd, 'target/static/release/heddle'));
  cpSync('/bin/busybox', join(cwd, 'target/static/release/busybox'));
  const { nats, minio } = parse(readFileSync(join(cwd, 'docker-compose.yml'), 'utf8')).services;
  await sh(
    'node1',
    `mkdir bin tmp; cp /bin/busybox /usr/sbin/nats-server "$(command -v ${MINIO})" bin; ln -s busybox bin/sh; ln -s busybox bin/mkdir
    cp --parents $(ldd bin/nats-server | grep -o '/[^ ]*') .
    tar c . | docker import --change 'ENTRYPOINT ["nats-server"]' - ${nats.image}; docker tag ${nats.image} ${minio.image}`,
    { cwd: root },
  );
  onCleanup(() => docker('node1', 'rmi', '--force', nats.image, minio.image, 'heddle:local'));
  const env = { COMPOSE_FILE: 'docker-compose.yml:deploy/compose/prebuilt.yml', DOCKER_BUILDKIT: '0' };
  const compose = (...args) => on('node1', 'docker-compose', '--profile', 'replicas', ...args, { cwd, env });
  onCleanup(() => compose('down', '--volumes', '--timeout', '1'));
  await compose('up', '--detach', 'replicas-simulator');

  const names = new Set();
  for (const port of [4041, 4042, 4043]) {
    const api = await connect('node1', `http://127.0.0.1:${port}`);
    await eventually(async () => {
      expect((await api.request('/readyz')).status).toBe(200);
      const { replica, probe_count } = await api.status();
      names.add(replica.name);
      expect([probe_count, (await api.get('/api/v1/history')).bytes > 0]).toEqual([4, true]);
    });
  }
  expect(names.size).toBe(3);
});
