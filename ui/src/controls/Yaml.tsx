import { RotateCw } from 'lucide-react';
import { useEffect, useState } from 'react';

import { controlPath, getJson, toProblem } from '../api/client';
import { Text } from '../parts/Text';
import type { Tab } from './tabs';

export function Yaml({ tab: { node } }: { tab: Tab }) {
  const [attempt, setAttempt] = useState(0);
  const [reply, setReply] = useState<{ yaml?: string; failure?: string }>({});
  useEffect(() => {
    const controller = new AbortController();
    getJson<{ yaml: string }>(controlPath(node, 'yaml'), controller.signal).then(setReply, (error: unknown) => {
      if (!controller.signal.aborted) setReply({ failure: toProblem(error).detail });
    });
    return () => controller.abort();
  }, [node, attempt]);
  return (
    <>
      <div className="dock-tools">
        <span role="status" className={reply.failure ? 'error-text' : 'quiet'}>
          <Text>{reply.failure ?? (reply.yaml ? 'Environment values and secrets are shown as ***.' : 'Loading…')}</Text>
        </span>
        <span className="spacer" />
        <button className="button" onClick={() => setAttempt(attempt + 1)}>
          <RotateCw /> Reload
        </button>
      </div>
      <pre className="dock-text" role="region" aria-label="YAML" tabIndex={0}>
        <Text>{reply.yaml ?? ''}</Text>
      </pre>
    </>
  );
}
