// The panel that describes the selection.
/** @import { Page } from "steptrace/report/page.js" */
/** @import { Timeline } from "steptrace/report/timeline_canvas.js" */
import { byId, element, fill, reveal, withKey } from "steptrace/common/dom.js";
import { factsOf } from "steptrace/report/facts.js";
import { NO_SELECTION, SELECTABLE } from "steptrace/report/page.js";

/** @param {string} name */
function nameToCopy(name) {
  const [text, button] = [element("code", { id: "chosen-name" }, name), element("button", {}, "Copy")];
  button.onclick = () => {
    getSelection()?.selectAllChildren(text);
    if (document.execCommand("copy")) button.textContent = "Copied"; // A file's page may not use the clipboard's API.
  };
  return element("p", { className: "title" }, text, button);
}

/**
 * @param {Page} page
 * @param {Timeline} timeline
 */
export function addDetails(page, timeline) {
  const panel = byId("details");
  /** @type {{section: HTMLElement | null, key?: string} | undefined} */
  let opener; // Where the keyboard came from, and where it goes back to.
  const close = () => {
    const hadFocus = panel.contains(document.activeElement);
    page.store.go(NO_SELECTION);
    if (hadFocus && opener?.section) withKey(opener.section, opener.key)?.focus({ preventScroll: true });
  };
  byId("close").onclick = close;
  addEventListener("keydown", (event) => event.key === "Escape" && !panel.hidden && close());
  page.store.watch(["step", ...SELECTABLE], () => {
    const [{ selected }, active] = [page, document.activeElement];
    const wasInside = panel.contains(active);
    panel.hidden = !selected;
    document.body.classList.toggle("has-details", Boolean(selected));
    if (!selected) return;
    const { title, content } = factsOf(page, selected);
    const longest = timeline.longestOf(selected);
    const onclick = () => {
      if (longest) timeline.fit(longest);
      reveal("timeline");
    };
    fill("details-body", [
      nameToCopy(title),
      longest && element("button", { onclick }, "Show in the timeline"),
      ...content,
    ]);
    panel.scrollTop = 0;
    const isByKeyboard = active instanceof HTMLButtonElement && active.matches("main :focus-visible");
    if (isByKeyboard && !wasInside) opener = { section: active.closest("section"), key: active.dataset.key };
    if (isByKeyboard || wasInside) panel.focus({ preventScroll: true });
  });
}
