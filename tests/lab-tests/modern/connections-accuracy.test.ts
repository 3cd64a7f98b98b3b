import { testAccuracy } from '../../../bench/accuracy/expectations.ts';
import { kubernetesScenario } from '../../../bench/accuracy/kubernetes.ts';

testAccuracy(kubernetesScenario, {
  'Pod address': true,
  ClusterIP: true,
  Hairpin: false,
  "NodePort of the server's node": true,
  'NodePort of another node': true,
  hostPort: true,
  // Two host-network pods and a daemon of the host.
  'Host network': false,
  // A finished pod and a running one list one address.
  'Address reuse, pods': true,
});
