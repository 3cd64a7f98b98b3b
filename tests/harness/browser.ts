import { join } from 'node:path';
import type { Browser, BrowserContext, BrowserContextOptions, Page } from 'playwright-core';
import { onCleanup } from './cleanup.ts';
import { REPO } from './lab.ts';

export interface BrowserOptions extends BrowserContextOptions {
  /** By default `hub`. */
  host?: string;
  /** More flags for Chromium. */
  args?: string[];
}

export interface OpenBrowser {
  browser: Browser;
  context: BrowserContext;
  page: Page;
  /** Console errors and uncaught exceptions of every page in `context`. */
  errors: string[];
  close(): Promise<void>;
}

/** Launches Chromium inside a lab host, where it reaches lab addresses and nothing else. */
export async function openBrowser({ host = 'hub', args = [], ...options }: BrowserOptions = {}): Promise<OpenBrowser> {
  // Loading Playwright takes a second, which tests without a browser are spared.
  const { chromium } = await import('playwright-core');
  const browser = await chromium.launch({
    executablePath: join(REPO, 'tests/harness/chromium-in-lab'),
    env: { ...process.env, LAB_HOST: host },
    args: ['--disable-quic', '--no-proxy-server', '--enable-unsafe-swiftshader', ...args],
  });
  const close = onCleanup(() => browser.close());
  const context = await browser.newContext({ viewport: { width: 1280, height: 720 }, ...options });
  context.setDefaultTimeout(60_000);
  const errors: string[] = [];
  context.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
  context.on('weberror', (event) => errors.push(String(event.error())));
  return { browser, context, page: await context.newPage(), errors, close };
}
