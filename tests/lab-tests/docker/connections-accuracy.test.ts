import { dockerScenario } from '../../../bench/accuracy/docker.ts';
import { testAccuracy } from '../../../bench/accuracy/expectations.ts';

testAccuracy(dockerScenario, {
  Bridge: true,
  'Bridge, IPv6': true,
  'Published port, IPv6': true,
  'Published port of another host': true,
  'Published port, from outside': true,
  'docker-proxy, from a container': true,
  'docker-proxy, from loopback': true,
  'Loopback in a shared namespace': false,
  'Address reuse, containers': true,
});
