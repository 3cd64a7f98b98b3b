// A probe's CPU and memory under steady churn. As root: npx tsx bench/accuracy/churn.ts [MINUTES]

import { readFileSync } from 'node:fs';
import { cleanUp, docker, eventually, runContainer, sleep, startApp, startProbe, useLab } from '../../tests/harness/index.ts';
import { installTraffic, mebibytes, TRAFFIC } from './traffic.ts';

const minutes = Number(process.argv[2] ?? 5);
if (!(minutes >= 1)) throw new Error(`the number of minutes must be at least 1, not '${process.argv[2]}'`);

try {
  await useLab('docker', 1);
  await installTraffic();
  const app = await startApp();
  const probe = await startProbe('node1', app, { args: ['--ebpf', 'on'] });
  await runContainer('node1', 'server', TRAFFIC, 'traffic', 'serve', 'server', '7000');
  await eventually(async () => (await app.api.status()).probes[0]?.capture === 'ebpf');
  const server = `${await docker('node1', 'inspect', '--format={{.NetworkSettings.IPAddress}}', 'server')}:7000`;
  // Each process makes ten connections and exits.
  for (const style of ['tcp', 'udp']) {
    await runContainer('node1', style, TRAFFIC, 'sh', '-c', `while :; do traffic call 1 10 200 ${style} ${server} >/dev/null; done`);
  }

  const cpuTicks = () => {
    const fields = readFileSync(`/proc/${probe.machinePid}/stat`, 'utf8').split(') ')[1]?.split(' ') ?? [];
    return Number(fields[11]) + Number(fields[12]);
  };
  console.log('| Minute | Connections | CPU | Memory |\n| --- | --- | --- | --- |');
  for (let minute = 1; minute <= minutes; minute++) {
    const before = cpuTicks();
    await sleep(60_000);
    const edges = (await app.api.view('containers')).edges.filter((edge) => edge.port === 7000);
    const connections = edges.reduce((all, edge) => all + edge.connections, 0);
    console.log(`| ${minute} | ${connections} | ${((cpuTicks() - before) / 60).toFixed(1)}% | ${mebibytes(probe).toFixed(1)} MiB |`);
  }
} finally {
  await cleanUp();
}
