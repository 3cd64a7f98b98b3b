import { serve } from '../rpc';
import { nextLayout } from './update';

serve(nextLayout);
