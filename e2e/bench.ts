// How smoothly the editor drags, with 200 steps all in view.
import { expect, open, test } from "./support/test.js";

test("dragging among 200 steps", async ({ page, site }) => {
  const after = (step: number) =>
    [step - 10, step - 9].filter((earlier) => earlier >= 0 && earlier < step - (step % 10));
  const steps = Array.from(
    { length: 200 },
    (_, step) =>
      `  s${step}: { after: [${after(step).map((earlier) => `s${earlier}`)}], nodes: role = "a", do: converge }\n`,
  );
  await site.api("workflows/large", "PUT", `steps:\n${steps.join("")}`);
  await open(page, site, "/workflows/large");
  const box = page.getByRole("button", { name: "s105", exact: true });

  for (const what of ["one step", "all 200"]) {
    await box.hover();
    await page.mouse.down();
    const { x, y } = (await box.boundingBox())!;
    const frames = await page.evaluate(
      async ([x, y]) => {
        const times = [];
        for (let frame = 0; frame <= 240; frame++) {
          const place = { clientX: x + 2 * (frame % 60), clientY: y + (frame % 60), bubbles: true };
          document.querySelector(".canvas")!.dispatchEvent(new PointerEvent("pointermove", place));
          times.push(await new Promise<number>((drawn) => requestAnimationFrame(drawn)));
        }
        return times.slice(1).map((time, frame) => time - times[frame]);
      },
      [x, y],
    );
    await page.mouse.move(x + 40, y + 40);
    await page.mouse.up();
    expect((await box.boundingBox())!.x).not.toBe(x);
    frames.sort((left, right) => left - right);
    console.log(
      `Dragging ${what}: a frame takes ${frames[120].toFixed(1)} ms (median), ${frames[228].toFixed(1)} ms (p95)`,
    );
    await page.keyboard.press("Control+a");
  }
});
