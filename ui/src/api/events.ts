import { createParser } from 'eventsource-parser';

/** Reads server-sent events to their end. `onChunk` also hears the comments that keep a quiet stream open. */
export async function readEvents(response: Response, onData: (json: unknown) => void, onChunk?: () => void) {
  const parser = createParser({ onEvent: ({ data }) => onData(JSON.parse(data)) });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    parser.feed(chunk.value);
    onChunk?.();
  }
}
