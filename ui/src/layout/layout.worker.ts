import { serve } from '../rpc';
import type { Layout, LayoutCall } from './model';
import { nextLayout } from './update';

/** Kept here, because copying it back with each call would hold the page up. */
let last: Layout | undefined;

serve(({ input, continues }: LayoutCall) => (last = nextLayout({ input, previous: continues ? last : undefined })));
