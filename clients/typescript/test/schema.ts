// Compiled by tests/client/test_typescript.py, beside the types that openapi-typescript makes of a server's schema.
import type * as own from "reelrank-client";
import type { components } from "./generated.js";

type Server = components["schemas"];
/** Compiles only if the first type will do for the second, and has no key that the second lacks. */
type Fits<Ours extends Theirs & Record<Exclude<keyof Ours, keyof Theirs>, never>, Theirs> = Ours;

export const enough: Server["RankRequest"] = { scenario: "home", user_id: "1" };
export const shelves: Server["PageRequest"] = { shelves: [{ scenario: "home" }] };

export type Requests = [
  Fits<own.RankRequest, Server["RankRequest"]>,
  Fits<own.PageRequest, Server["PageRequest"]>,
  Fits<own.ShelfRequest, Server["ShelfRequest"]>,
  Fits<own.Scenario, Server["ScenarioBody"]>,
  Fits<own.Event, Server["EventReport"]>,
];
export type Replies = [
  Fits<Server["RankReply"], own.Ranking>,
  Fits<Server["PageReply"], own.Page>,
  Fits<Server["ShelfReply"], own.Shelf>,
  Fits<Server["ShownItem"], own.RankedItem>,
  Fits<Server["EventsReply"], own.Recorded>,
];

// @ts-expect-error A page cannot add to a scenario.
export const tooMuch: own.PublicList = { scenario: "home", fields: ["margin"] };
