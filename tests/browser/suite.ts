import type { Page } from 'playwright-core';
import { afterEach, beforeAll, expect, vi } from 'vitest';
import type { OpenBrowser } from '../harness/index.ts';
import { exported, openUi, violations } from './support.ts';

export const PATIENCE = { timeout: 60_000, interval: 100 };

/** Retries an assertion. */
export const soon = <T>(check: () => T | Promise<T>) => vi.waitFor(check, PATIENCE);

/** One browser for a file. Each test fails on a console error, or on a serious axe violation where it ends. */
export function useBrowser(): OpenBrowser {
  const ui = {} as OpenBrowser;
  beforeAll(async () => {
    Object.assign(ui, await openUi());
  });
  afterEach(async () => {
    const errors = ui.errors.splice(0);
    expect(await violations(ui.page)).toEqual([]);
    expect(errors).toEqual([]);
  });
  return ui;
}

/** Chromium logs each failed request. This accepts those that a test provoked, and no others. */
export function expectErrors({ errors }: OpenBrowser, pattern: RegExp): void {
  expect(errors.splice(0).filter((error) => !pattern.test(error))).toEqual([]);
}

export async function textOf(page: Page, role: Parameters<Page['getByRole']>[0], name?: string): Promise<string> {
  return page.getByRole(role, { name, exact: true }).innerText();
}

/** The map's marks, as Chromium reads them from the exported SVG. The screen is painted from the same marks. */
export async function picture(page: Page) {
  const source = (await exported(page, 'Map as SVG')).toString();
  return page.evaluate((source) => {
    const svg = document.adoptNode(new DOMParser().parseFromString(source, 'image/svg+xml').documentElement);
    document.body.append(svg);
    const marks = {
      tags: [...new Set([...svg.querySelectorAll('*')].map(({ tagName }) => tagName))].sort(),
      texts: [...svg.querySelectorAll('text')].map((element) => {
        const { x, y, width, height } = element.getBBox();
        // A line's box is a quarter taller than its letters.
        const faint = Number(element.getAttribute('opacity') ?? 1) < 0.5;
        return { text: element.textContent, faint, x, y: y + height / 8, width, height: height * 0.75 };
      }),
      paths: [...svg.querySelectorAll('path')].map((path) =>
        Object.fromEntries([...path.attributes].map(({ name, value }) => [name, value])),
      ),
    };
    svg.remove();
    return marks;
  }, source);
}

export function overlapping<T extends { x: number; y: number; width: number; height: number }>(boxes: T[]): T[][] {
  const meet = (a: T, b: T) =>
    a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  return boxes.flatMap((a, index) =>
    boxes
      .slice(index + 1)
      .filter((b) => meet(a, b))
      .map((b) => [a, b]),
  );
}
