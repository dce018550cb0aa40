import type { Locator, Page, Request, Route } from "@playwright/test";
import type { Site } from "../support/site.js";
import { expect, open } from "../support/test.js";
import type { FormCase } from "./case.js";

/** The gap between the clicks of a slow double click. It is long enough for the page to change between them. */
const DOUBLE_CLICK_MS = 470;
const TEXT_INPUTS = "input:is(:not([type]), [type=text], [type=number], [type=password], [type=checkbox])";
const FIELDS = "input:not([type=hidden]), textarea, select";
/** No draft keeps a secret. */
const DRAFT_FIELDS = `:is(${FIELDS}):not([type=password], [data-secret])`;

/** One form in the browser, with a record of what the server did for it. */
export class Trial {
  /** The submits that have changed something, of any form. */
  private done: Request[] = [];
  private answers = 0;
  private holdsUpdates = false;
  private address = "";

  constructor(
    private readonly page: Page,
    private readonly site: Site,
    private readonly action: string,
    private readonly form: FormCase,
  ) {}

  async begin(): Promise<void> {
    await this.page.unrouteAll({ behavior: "ignoreErrors" });
    await this.page.route(
      (url) => !/^\/(assets|api)\//.test(url.pathname),
      (route) => this.observe(route),
    );
    if (this.form.withoutEditor) await this.page.route("**/open-editor.js", (route) => route.abort());
    this.address = await this.form.arrange(this.site);
    await this.openAndType();
  }

  /** Enter does only what the case says, and that is never the work of a red button. */
  async pressEnter(): Promise<void> {
    const field = this.locate().locator(TEXT_INPUTS).first();
    if (this.form.enter === "submits") {
      await expect(this.locate().locator("button:not([type=button])").first()).toHaveText(this.form.button);
      await expect(this.button(this.form.button)).not.toHaveClass(/danger/);
    } else if (await field.isVisible()) {
      const before = this.answers;
      await field.press("Enter");
      if (this.form.enter === "previews") await expect.poll(() => this.answers).toBeGreaterThan(before);
      await this.settle();
      expect(this.done, "Enter changed something").toEqual([]);
    }
  }

  /** Another record's form holds nothing of this one's, and Back shows this record again. */
  async leaveAndComeBack(): Promise<void> {
    const kind = await this.locate().getAttribute("data-kind");
    const typed = await this.values(DRAFT_FIELDS);
    const keepsDraft = (kind === "edit" || kind === "create") && this.typesText() && typed.length > 0;
    if (!keepsDraft && !this.form.other) return;
    const here = this.page.url();
    const questions: string[] = [];
    this.page.once("dialog", (dialog) => questions.push(dialog.type()) && void dialog.accept());
    await this.follow(this.form.other ?? "/account");
    await expect(this.page).not.toHaveURL(here);
    await this.untilConnected();
    this.page.removeAllListeners("dialog");
    if (keepsDraft) expect(questions, "leaving did not ask").toEqual(["beforeunload"]);
    if (this.form.other) {
      const forms = this.page.locator(`form[action="/actions/${this.action}"]`);
      expect(await forms.evaluateAll(editedFields), "text has followed to another record").toEqual([]);
    }
    await this.page.goBack();
    await this.untilConnected();
    if (keepsDraft) await expect.poll(() => this.values(DRAFT_FIELDS), "Back lost the text").toEqual(typed);
    await this.openAndType();
  }

  /** A restart of the server loses no text. */
  async restartServer(): Promise<void> {
    if (!this.typesText() || this.form.isPublic) return;
    const typed = await this.values(FIELDS);
    await this.site.restartServer(() => expect(this.page.locator("[data-connection=lost]")).toBeVisible());
    await this.untilConnected();
    await this.settle();
    expect(await this.values(FIELDS), "a restart lost the text").toEqual(typed);
  }

  /** After the session has ended, the form does nothing, says why, and keeps its text. */
  async endSession(): Promise<void> {
    if (this.form.isPublic) return;
    const typed = await this.values(FIELDS);
    const context = this.page.context();
    const cookies = await context.cookies();
    await context.clearCookies();
    await this.press(this.form.button);
    await expect(this.page.getByText("You are signed out, so nothing was done")).toBeInViewport();
    expect(this.done).toEqual([]);
    expect(await this.values(FIELDS), "an ended session lost the text").toEqual(typed);
    await context.addCookies(cookies);
    await this.openAndType();
  }

  /** After a second tab has changed what the form shows, the form is refused. */
  async changeInSecondTab(): Promise<void> {
    const { meanwhile, confirm, button } = this.form;
    if (typeof meanwhile === "string") return;
    if (confirm) await this.press(button);
    this.holdsUpdates = true;
    await meanwhile(this.site);
    await this.press(confirm ?? button);
    expect(this.done, "the form acted on what was no longer on screen").toEqual([]);
    await expect(this.page.locator(":is(.answer, .toasts) > .notice:not(.good)").first()).toBeInViewport();
    const restored = await this.form.restore?.(this.site);
    if (typeof restored === "string") this.address = restored;
    await this.openAndType();
  }

  /** A slow double click does the work once, and so does the same request sent again. */
  async doubleClick(): Promise<void> {
    const { confirm, button } = this.form;
    if (confirm) await this.press(button);
    const target = this.button(confirm ?? button);
    await target.hover();
    const path = new URL(this.page.url()).pathname;
    for (const pause of [DOUBLE_CLICK_MS, 0]) {
      await this.page.mouse.down();
      await this.page.mouse.up();
      await this.page.waitForTimeout(pause);
    }
    await expect.poll(() => this.done.length, "the form did nothing").toBeGreaterThan(0);
    await this.settle();
    expect(this.done.map((request) => request.url())).toHaveLength(1);
    if (new URL(this.page.url()).pathname === path) {
      await expect(this.page.locator(":is(.answer, .toasts) > .notice").first()).toBeInViewport();
    }
    expect(await (await this.page.request.fetch(this.done[0])).json()).toMatchObject({ is_done: true });
    await this.form.expectDone(this.site);
  }

  private async observe(route: Route): Promise<void> {
    const request = route.request();
    const isSubmit = request.headers()["content-type"]?.includes("form-urlencoded");
    if (!isSubmit) return this.holdsUpdates && request.method() === "GET" ? route.abort() : route.continue();
    this.holdsUpdates = false;
    const response = await route.fetch();
    const outcome = await response.json();
    if (outcome.is_done) this.done.push(request);
    await route.fulfill({ response });
    this.answers++;
  }

  private locate(): Locator {
    const subject = Object.entries(this.form.about ?? {}).map(
      ([name, value]) => `:has(input[type=hidden][name="${name}"][value=${JSON.stringify(value)}])`,
    );
    return this.page.locator(`form[action="/actions/${this.action}"]${subject.join("")}`).first();
  }

  private button(label: string): Locator {
    // The plain workflow form has its button beside the page's heading.
    const place = this.form.withoutEditor ? this.page.locator("#editor-buttons") : this.locate();
    return place.getByRole("button", { name: label, exact: true }).last();
  }

  private async press(label: string): Promise<void> {
    const before = this.answers;
    await this.button(label).click();
    await expect.poll(() => this.answers, `“${label}” sent nothing`).toBeGreaterThan(before);
    await this.settle();
  }

  private typesText(): boolean {
    return Object.keys(this.form.type ?? {}).some((name) => name !== "ticked");
  }

  /** Opens the page with no draft, reveals the form, and enters the case's values. */
  private async openAndType(): Promise<void> {
    await this.page.evaluate(() => sessionStorage.clear());
    await this.open();
    await expect(this.locate()).toBeAttached();
    for (const summary of await this.locate().locator("xpath=ancestor::details/summary").all()) {
      if (!(await summary.evaluate((element) => element.closest("details")?.open))) await summary.click();
    }
    for (const [name, value] of Object.entries(this.form.type ?? {})) await this.enter(name, value);
    if (this.form.ticksAll) for (const box of await this.page.locator("[name=ticked]").all()) await box.check();
    await this.page.evaluate(() => document.activeElement instanceof HTMLElement && document.activeElement.blur());
    await this.settle();
  }

  private async open(): Promise<void> {
    if (!this.form.isPublic && !this.form.withoutEditor) return open(this.page, this.site, this.address);
    await this.page.goto(this.site.url + this.address);
    // A page for someone who is signed out has no connection, but its scripts do add a place for toasts.
    await expect(this.page.locator(this.form.isPublic ? ".toasts" : "[data-connection=open]")).toBeAttached();
  }

  private async enter(name: string, value: string): Promise<void> {
    if (name === "ticked") return this.page.getByRole("checkbox", { name: value, exact: true }).check();
    const id = await this.locate().getAttribute("id");
    const own = this.locate().locator(`[name="${name}"]:not([type=hidden])`);
    const field = own.or(this.page.locator(`[form="${id}"][name="${name}"]`)).first();
    const type = await field.evaluate((element: HTMLInputElement) => element.type);
    if (type === "checkbox") await field.setChecked(value === "true");
    else if (type === "select-one") await field.selectOption(value);
    else await field.fill(value);
  }

  /** Gives what some of the form's fields hold. */
  private values(selector: string): Promise<string[]> {
    return this.locate()
      .locator(selector)
      .evaluateAll((fields: HTMLInputElement[]) => fields.map((it) => `${it.name}=${it.value} ${it.checked}`));
  }

  /** Clicks a link to an address, as if the page had one. */
  private async follow(address: string): Promise<void> {
    await this.page.evaluate((href) => {
      const link = Object.assign(document.createElement("a"), { href });
      document.body.append(link);
      setTimeout(() => link.click());
    }, address);
  }

  private async untilConnected(): Promise<void> {
    await expect(this.page.locator("[data-connection=open] > body:not([inert])")).toBeVisible();
  }

  /** Waits until the page has dealt with every submit so far. */
  private async settle(): Promise<void> {
    await this.page.waitForTimeout(250);
    await expect(this.page.locator("form[aria-busy]")).toHaveCount(0);
  }
}

/** Names the fields of some forms that differ from what the server put in them. This runs in the browser. */
function editedFields(forms: Element[]): string[] {
  const fields = forms.flatMap((form) => [...form.querySelectorAll<HTMLInputElement>("input, textarea")]);
  const isEdited = (field: HTMLInputElement): boolean =>
    field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
  return fields.filter(isEdited).map((field) => field.name);
}
