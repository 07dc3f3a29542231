// The extension's entry point. The host imports every file in this folder, so the others only export.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { addBadge } from "./canvas/badges.js";
import { nodeMenu, notePrompt } from "./canvas/menu.js";
import { onGraphChange } from "./canvas/paths.js";
import { setUpUpscaler } from "./canvas/upscale.js";
import { addView, refresh } from "./canvas/views.js";
import { element } from "./dom.js";
import { listPhoto, providePhoto } from "./example.js";
import { warnOfFailedWrites } from "./panel/notices.js";
import { Panel } from "./panel/panel.js";
import { reportJob } from "./panel/upkeep.js";
import { offerResume } from "./resume.js";
import { loadSettings, settings } from "./settings.js";
import { swapCommand } from "./swap.js";
import { followRuns, labelPrompts, onTabChange } from "./tabs.js";
import { loadWords, t } from "./words.js";

let panel;

function showPanel(container) {
  panel?.close();
  panel = container && new Panel(container);
}

function applyLanguage() {
  document.documentElement.style.setProperty("--encore-auto", JSON.stringify(t("auto")));
  showPanel(panel?.container);
  refresh();
}

app.registerExtension({
  name: "Encore",
  settings,
  commands: [swapCommand],
  menuCommands: [{ path: ["Extensions", "Encore"], commands: [swapCommand.id] }],
  nodeCreated(node) {
    addBadge(node);
    setUpUpscaler(node, refresh);
    addView(node);
  },
  beforeConfigureGraph: providePhoto,
  loadedGraphNode: listPhoto,
  afterConfigureGraph: refresh,
  getNodeMenuItems: nodeMenu,

  async setup() {
    const href = new URL("./encore.css", import.meta.url).href;
    document.head.append(element("link", { rel: "stylesheet", href }));
    labelPrompts(notePrompt);
    followRuns(refresh);
    onTabChange(refresh);
    onGraphChange(refresh);
    api.addEventListener("graphChanged", refresh);
    api.addEventListener("encore.nodes", ({ detail }) => warnOfFailedWrites(detail.nodes));
    api.addEventListener("encore.job", ({ detail }) => reportJob(detail));
    app.ui.settings.addEventListener("Comfy.Locale.change", () => setTimeout(applyLanguage));
    await Promise.all([loadWords(), loadSettings()]);

    app.extensionManager.registerSidebarTab({
      id: "encore",
      icon: "pi pi-database",
      title: "Encore",
      tooltip: t("Encore: what was reused, and why"),
      type: "custom",
      render: (container) => panel?.container === container || showPanel(container),
      destroy: () => showPanel(undefined),
    });
    applyLanguage();
    offerResume();
  },
});
