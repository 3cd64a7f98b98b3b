import { connect, createServer, type Server } from 'node:net';

/**
 * Passes a probe's connection on, with the time at which each frame was sent moved by `offsetMs`. A
 * static binary's clock cannot be faked. zstd frames concatenate and the last value of a protobuf
 * field wins, so each WebSocket message only needs a tail.
 */
export function shiftClock(appSocket: string, offsetMs: number): Server {
  const tail = () => {
    const field = [0x20];
    for (let rest = BigInt(Date.now() + offsetMs); rest > 0; rest >>= 7n) field.push(Number(rest & 0x7fn) | (rest > 0x7f ? 0x80 : 0));
    const zstd = [0x28, 0xb5, 0x2f, 0xfd, 0x20, field.length, (field.length << 3) | 1, 0, 0, ...field];
    return Buffer.from([0x80, 0x80 | zstd.length, 0, 0, 0, 0, ...zstd]);
  };
  return createServer((probe) => {
    const upstream = connect(appSocket);
    for (const socket of [probe, upstream]) socket.on('error', () => {}).on('close', () => [probe, upstream].map((it) => it.destroy()));
    upstream.pipe(probe);
    let pending = Buffer.alloc(0);
    let upgraded = false;
    probe.on('data', (data: Buffer) => {
      pending = Buffer.concat([pending, data]);
      for (let size; (size = upgraded ? frameSize(pending) : requestSize(pending)) <= pending.length; upgraded = true) {
        const part = Buffer.from(pending.subarray(0, size));
        pending = pending.subarray(size);
        const report = upgraded && part[0] === 0x82;
        upstream.write(report ? Buffer.concat([part.fill(0x02, 0, 1), tail()]) : part);
      }
    });
  });
}

function requestSize(data: Buffer): number {
  return data.includes('\r\n\r\n') ? data.indexOf('\r\n\r\n') + 4 : Infinity;
}

function frameSize(data: Buffer): number {
  const short = data.length < 2 ? 127 : data.readUInt8(1) & 0x7f;
  if (short < 126) return 6 + short;
  if (data.length < 10) return Infinity;
  return short === 126 ? 8 + data.readUInt16BE(2) : 14 + Number(data.readBigUInt64BE(2));
}
