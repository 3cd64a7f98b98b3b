import type { components } from './schema';

type Schemas = components['schemas'];

export type Completions = Schemas['Completions'];
export type Condition = Schemas['Condition'];
export type Edge = Schemas['Edge'];
export type EdgeDetails = Schemas['EdgeDetails'];
export type Facets = Schemas['Facets'];
export type Finding = Schemas['Finding'];
export type FindingList = Schemas['FindingList'];
export type Kind = Schemas['NodeKind'];
export type LogEvent = Schemas['LogEvent'];
export type LogLine = Schemas['LogLine'];
export type Node = Schemas['Node'];
export type NodeDetails = Schemas['NodeDetails'];
export type Offer = Schemas['Offer'];
export type Problem = Schemas['Problem'];
export type Probe = Schemas['ProbeStatus'];
export type Session = Schemas['Session'];
export type Severity = Schemas['Severity'];
export type Status = Schemas['Status'];
export type Summary = Schemas['Summary'];
export type TerminalEvent = Schemas['TerminalEvent'];
export type TerminalRequest = Schemas['TerminalRequest'];
export type View = Schemas['View'];
export type ViewList = Schemas['ViewList'];
export type ViewName = Schemas['ViewName'];
export type WatchEvent = Schemas['WatchEvent'];
