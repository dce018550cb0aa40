import type { Site } from "../support/site.js";

/** What the suite needs in order to try one action's form against the rules for pages. */
export interface FormCase {
  /** Makes the records that the form needs, and gives the address of its page. */
  arrange(site: Site): Promise<string>;
  /** Hidden fields that pick the form, where its page has several for the action. */
  about?: Record<string, string>;
  /** Values to enter, by field name. A checkbox takes "true", and `ticked` takes the label of a box. */
  type?: Record<string, string>;
  /** Ticks every box of the list, for boxes whose labels are not known beforehand. */
  ticksAll?: boolean;
  /** The form works without a session, so neither an ended session nor a lost connection concerns it. */
  isPublic?: boolean;
  /** The form is the one that the workflow editor replaces, so the editor is kept from loading. */
  withoutEditor?: boolean;
  /** The label of the button that does the work. */
  button: string;
  /** The label of a button in the first answer, for a form that asks before it acts. */
  confirm?: string;
  /** What Enter in a field does: nothing, something that changes nothing, or the same as `button`. */
  enter: "nothing" | "previews" | "submits";
  /** The address of the same form for another record. A form that edits a record which has siblings needs it. */
  other?: string;
  /**
   * Does what a second tab could do to make the open form out of date, after which `button` must be refused.
   * Where nothing could, this says why.
   */
  meanwhile: ((site: Site) => Promise<unknown>) | string;
  /** Undoes `meanwhile`, where the form could not be used after it. It may give a new address. */
  restore?(site: Site): Promise<unknown>;
  /** Asserts through the API that the work was done, and only once. */
  expectDone(site: Site): Promise<void>;
}

/** The forms of one area, which are tried in order on one new server, as its admin. */
export interface Area {
  /** The server's config file. */
  config?: string;
  /** The cases, by the name of their action. An action that this suite cannot try names the test that does. */
  cases: Record<string, FormCase | { triedIn: string }>;
}
