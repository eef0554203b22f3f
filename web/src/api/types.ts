import type { components } from "../../generated/api";

type Schemas = components["schemas"];

export type Activity = Schemas["Activity"];
export type AgentInfo = Schemas["AgentInfo"];
export type Allow = Schemas["Allow"];
export type Approval = Schemas["Approval"];
export type ApprovalPolicy = Schemas["ApprovalPolicy"];
export type Block = Schemas["Block"];
export type Change = Schemas["Change"];
export type Choices = Schemas["Choices"];
export type Diff = Schemas["Diff"];
export type Failure = Schemas["Error"];
export type Field = Schemas["Field"];
export type FileChange = Schemas["FileChange"];
export type LoginMethod = Schemas["LoginMethod"];
export type LoginStep = Schemas["LoginStep"];
export type Merge = Schemas["Merge"];
export type Merged = Schemas["Merged"];
export type Operation = Schemas["HostOperation"];
export type PlanEntry = Schemas["PlanEntry"];
export type Process = Schemas["Process"];
export type Question = Schemas["Question"];
export type QuestionResponse = Schemas["Response"];
export type Run = Schemas["Run"];
export type Service = Schemas["Service"];
export type Session = Schemas["Session"];
export type SessionEvent = Schemas["Event"];
export type SlashCommand = Schemas["Command"];
export type Strategy = Schemas["Strategy"];
export type Tool = Schemas["Tool"];
export type Turn = Schemas["Turn"];

export type EventOf<Kind extends SessionEvent["kind"]> = Extract<SessionEvent, { kind: Kind }>;
