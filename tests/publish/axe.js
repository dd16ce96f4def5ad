// Runs axe, which takes seconds over the contrast of a thousand cells that look alike. So it gets
// three of each look, and none of a look that has `passed` on another page.
async ({ within, options, passed }) => {
  // axe would read folded code, and then ignore it.
  for (const code of document.querySelectorAll("details:not([open]) pre")) code.replaceChildren();

  const grounds = new Map([[null, ""]]), looks = new Map(), counts = {};
  for (const element of document.querySelectorAll("*")) {
    const { color, fontSize, fontWeight, backgroundColor, backgroundImage, opacity } = getComputedStyle(element);
    const own = [backgroundColor, backgroundImage, opacity].join();
    const ground = grounds.get(element.parentElement) + (own === "rgba(0, 0, 0, 0),none,1" ? "" : own);
    grounds.set(element, ground);
    const look = [ground, color, fontSize, fontWeight].join();
    const hasText = [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && /\w\S|\S\w/.test(node.data));
    if (!hasText || passed.includes(look) || !element.closest(within) || !element.checkVisibility()) continue;
    if ((counts[look] = (counts[look] ?? 0) + 1) > 3) continue;
    looks.set(element, look);
    element.toggleAttribute("data-sampled", true);
  }
  // An underlined link stands out from its paragraph whatever its colour.
  for (const link of document.querySelectorAll("a[href], [role=link]"))
    link.toggleAttribute("data-plain", getComputedStyle(link).textDecorationLine === "none");
  axe.configure({
    rules: [{ id: "color-contrast", selector: "[data-sampled]" }, { id: "link-in-text-block", selector: "[data-plain]" }],
  });

  // Preloading would fetch the theme's imported style sheets again, from the wrong folder.
  const found = await axe.run(within, { resultTypes: ["violations", "incomplete"], preload: false, elementRef: true, ...options });
  const doubted = [...found.violations, ...found.incomplete].flatMap((rule) => rule.nodes.map((node) => node.element));
  doubted.forEach((element) => looks.delete(element));
  const serious = found.violations.filter((rule) => ["serious", "critical"].includes(rule.impact));
  return {
    faults: serious.flatMap((rule) => rule.nodes.map((node) => `${node.html} ${node.failureSummary}`)),
    passed: [...looks.values()],
  };
}
