import { defineConfig } from 'vite';

export default defineConfig({
  // Relative URLs let the app be served under any path prefix.
  base: './',
  // The content security policy allows no data: fonts or inline scripts.
  build: { assetsInlineLimit: 0, modulePreload: { polyfill: false } },
  worker: { format: 'es' },
  server: { proxy: { '/api': 'http://127.0.0.1:4040' } },
});
