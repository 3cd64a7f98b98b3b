// Paths between two Docker hosts, with the hub as a client that has no probe.

import { address, address6, docker, eventually, on, runContainer } from '../../tests/harness/index.ts';
import { type Client, FIRST_PORT, PORTS, PUBLISHED, ROUNDS, type Scenario } from './scenario.ts';
import { installTraffic, TRAFFIC } from './traffic.ts';

export async function server(host: string, name: string, ...flags: string[]) {
  await runContainer(host, name, '--stop-timeout=0', ...flags, TRAFFIC, 'traffic', 'serve', name, ...PORTS);
  await eventually(async () => (await docker(host, 'logs', name)) === 'ready');
  const format = '{{range .NetworkSettings.Networks}}{{.IPAddress}} {{.GlobalIPv6Address}}{{end}}';
  const [ipv4 = '', ipv6] = (await docker(host, 'inspect', '--format', format, name)).split(' ');
  return { ipv4, ipv6: `[${ipv6}]` };
}

async function client(host: string, name: string, ...flags: string[]): Promise<Client> {
  await runContainer(host, name, ...flags, TRAFFIC);
  return { name, run: (...args) => docker(host, 'exec', name, 'traffic', ...args) };
}

export async function dockerScenario(): Promise<Scenario> {
  const binary = await installTraffic();
  const range = (first: number) => `${first}-${first + ROUNDS.length - 1}`;
  const publish = ['tcp', 'udp'].map((protocol) => `-p${range(FIRST_PORT + PUBLISHED)}:${range(FIRST_PORT)}/${protocol}`);
  // Started in this order, the two servers have one IPv4 address, each on its own host.
  const near = await server('node1', 'near', ...publish);
  await server('node2', 'far', ...publish);
  await server('node1', 'beside');
  const from = (name: string) => client('node1', name);
  const onHost = (host: string, name: string): Client => ({ name, run: (...args) => on(host, binary, ...args) });
  const shift = PUBLISHED;
  const [early, steady] = [await from('early-client'), await from('steady-client')];

  return {
    landmarks: { node1: 'near', node2: 'far' },
    paths: [
      { name: 'Bridge', client: await from('bridge-client'), address: near.ipv4 },
      { name: 'Bridge, IPv6', client: await from('ipv6-client'), address: near.ipv6 },
      { name: 'Published port, IPv6', client: await from('remote-ipv6-client'), address: `[${address6('node2')}]`, shift },
      { name: 'Published port of another host', client: await from('remote-client'), address: address('node2'), shift },
      // docker-proxy answers UDP from the bridge's address, which a connected socket does not accept.
      { name: 'docker-proxy, from a container', client: await from('proxy-client'), address: address('node1'), shift, tcpOnly: true },
      { name: 'docker-proxy, from loopback', client: onHost('node2', 'node2'), address: '127.0.0.1', shift },
      { name: 'Published port, from outside', client: onHost('hub', 'outside'), address: address('node1'), shift },
      {
        name: 'Loopback in a shared namespace',
        client: { ...(await client('node1', 'sidecar', '--network=container:beside')), onNetworkOf: 'node1' },
        address: '[::1]',
      },
    ],
    async churn(call) {
      const name = 'Address reuse, containers';
      const { ipv4 } = await server('node1', 'first-holder');
      for (const client of [early, steady]) await call({ name, client, address: ipv4 });
      await docker('node1', 'stop', 'first-holder');
      if ((await server('node1', 'second-holder')).ipv4 !== ipv4) throw new Error('Docker did not reuse the address');
      await call({ name, client: steady, address: ipv4 });
    },
  };
}
