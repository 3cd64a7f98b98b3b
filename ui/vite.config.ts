import { defineConfig } from 'vitest/config';

export default defineConfig({
  // Relative URLs let the app be served under any path prefix.
  base: './',
  build: {
    // The content security policy allows no data: fonts or inline scripts.
    assetsInlineLimit: 0,
    modulePreload: { polyfill: false },
    // Libraries say "use client" for servers that render React; there is none here.
    rolldownOptions: { onwarn: (warning, warn) => warning.code !== 'MODULE_LEVEL_DIRECTIVE' && warn(warning) },
  },
  worker: { format: 'es' },
  test: { testTimeout: 120_000 },
  // Terminals are WebSockets, which the app takes only from a page of the host that the request names.
  server: { proxy: { '/api': { target: 'http://127.0.0.1:4040', ws: true } } },
});
