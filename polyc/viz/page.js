// Brings to life every picture on the page that is not yet alive. It uses no ids and no globals.

function addTabs(holder) {
  const sections = [...holder.children];
  const show = (chosen) => sections.forEach((section, k) => {
    section.hidden = k !== chosen;
    buttons[k].setAttribute("aria-selected", k === chosen);
  });
  const buttons = sections.map((section, k) => make("button", { type: "button", role: "tab", click: () => show(k) }, section.firstChild.textContent));
  if (sections.length > 1) holder.prepend(make("nav", { role: "tablist" }, buttons));
  show(0);
}

/** Of a row of figures, show one beside the one before it. */
function addStages(holder) {
  const figures = [...holder.children];
  const show = (chosen) => figures.forEach((figure, k) => (figure.hidden = k !== chosen && k !== chosen - 1));
  const choices = figures.map((figure, k) => [k, figure.firstChild.textContent]).slice(1);
  if (choices.length > 1) holder.before(make("div", { class: "polyc-controls" }, chooser("before and after", "stage", choices, 1, show)));
  show(1);
}

for (const root of new Set([document.currentScript?.closest(".polyc"), ...document.querySelectorAll(".polyc")])) {
  // To run a script, VS Code copies it with its type but not its class.
  const content = root?.querySelector('script[type="text/html"]');
  if (!root || root.dataset.alive || !(content || root.querySelector("section"))) continue;
  root.dataset.alive = "true";
  if (content) root.innerHTML = content.textContent;
  root.querySelectorAll(".polyc-tabs").forEach(addTabs);
  root.querySelectorAll(".polyc-stages").forEach(addStages);
  root.querySelectorAll(".polyc-space").forEach((host) => new SpaceView(host));
}
