import { Store } from "../lib/store";

/** The turn whose changes the review shows. For any other session it shows all of them. */
export const reviewedTurn = new Store<{ session: string; turn: number | null } | null>(null);
