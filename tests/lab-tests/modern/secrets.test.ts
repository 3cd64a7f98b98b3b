import { test } from 'vitest';
import { expectNoSecretFromKubernetes } from '../secrets-support.ts';

test("neither the shop's password nor any other is in a frame, a reply or a log", expectNoSecretFromKubernetes);
