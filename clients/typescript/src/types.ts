/** The API's bodies, under the server's own names. A test holds them to its OpenAPI schema. */

export type Id = string | number;
type Scalar = string | number | boolean;
export type Value = Scalar | Scalar[];
/** Unix seconds or milliseconds, or ISO 8601. */
export type Time = number | string;

type Range = { min?: number | string; max?: number | string };
export type Filter = Record<string, Value | (Range & { not?: Value | Range })>;
type Period = { from?: Time; until?: Time };

export interface HistoryEntry {
  item_id: Id;
  type?: string;
  rating?: number;
}

/** Who is asking. */
export interface Visit {
  user_id?: Id;
  user?: Record<string, Value | null>;
  context?: Record<string, Value | null>;
  timestamp?: Time;
  history?: HistoryEntry[];
}

/** All that a web page may say about a list. */
export interface PublicList {
  scenario: string;
  similar_to?: Id[];
  goes_with?: Id[];
  query?: string;
}

export interface List extends Partial<PublicList> {
  k?: number;
  fields?: string[];
  candidates?: Id[];
  exclude?: Id[];
  exclude_seen?: boolean | string[];
  only_seen?: boolean | string[];
  rotate?: number;
  filter?: Filter;
  boost?: ({ filter: Filter; by: number } & Period)[];
  pin?: ({ item_id: Id; position: number } & Period)[];
  max_per?: Record<string, number>;
  order_by?: "score" | "probability" | "trending" | "popular";
  within?: number;
  diversity?: number;
  explore?: number;
  explain?: boolean;
}

export interface ShelfRequest extends List {
  for_each?: string;
  count?: number;
}

export type RankRequest = Visit & List;
export type PageRequest = Visit & { shelves: ShelfRequest[] };
export type Scenario = Omit<ShelfRequest, "scenario"> & { public?: boolean };

export interface RankedItem {
  item_id: string;
  title: string | null;
  score: number;
  probability: number;
  fields?: Record<string, Value | null> | null;
  explored?: boolean;
  because?: { item_id: string; title: string | null } | null;
  why?: { cause: string; matched?: string[] | null } | null;
  rules?: string[] | null;
}

export interface Unmatched {
  rule: string;
  value: unknown;
}

export interface Shelf {
  items: RankedItem[];
  request_id: string;
  /** Its place among the request's shelves, from 0. */
  shelf: number;
  /** With `for_each`: what the shelf is about. For "history" it is an item's id, beside its `title`. */
  value?: string | number | null;
  title?: string | null;
  unmatched?: Unmatched[] | null;
}

interface Answer {
  model_version: string;
  unknown: string[];
  degraded: boolean;
}

export type Ranking = Answer & Omit<Shelf, "shelf" | "value" | "title"> & { held_out?: boolean };
export type Page = Answer & { shelves: Shelf[] };

export interface Event {
  user_id: Id;
  item_id: Id;
  /** "impression", "view", "cart", "purchase", "return", "click", "rating", or a type of your own. */
  type: string;
  event_id?: Id;
  rating?: number;
  value?: number;
  order_id?: Id;
  position?: number;
  request_id?: string;
  variant?: string;
  timestamp?: Time;
  context?: Record<string, Value | null>;
}

export interface Recorded {
  accepted: number;
  duplicates: number;
}

/** Its features are further keys. */
export interface Item {
  item_id: string;
  title: string | null;
  attributes?: Record<string, Value>;
  [feature: string]: unknown;
}

/** Only the values that it names change, and null clears one. */
export interface ItemPatch {
  item_id: Id;
  title?: string;
  group_id?: Id | null;
  attributes?: Record<string, Value | null>;
  withdrawn?: boolean;
  [feature: string]: unknown;
}
