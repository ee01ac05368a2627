export { type CallOptions, Client, type ClientOptions, ReelrankError } from "./client.js";
export { type OwnEvent, type Placement, Shopper, type ShopperOptions } from "./shopper.js";
export type * from "./types.js";
