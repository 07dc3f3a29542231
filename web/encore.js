// The extension's entry point. The host imports every file in this folder, so the others only export.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./dom.js";
import { loadWords, t } from "./words.js";
import { addBadge, addReport, rerunMenu, showNews } from "./nodes.js";
import { Panel } from "./panel/panel.js";
import { settings, syncSettings } from "./settings.js";
import { swapCommand } from "./swap.js";

app.registerExtension({
  name: "Encore",
  settings,
  commands: [swapCommand],
  menuCommands: [{ path: ["Extensions", "Encore"], commands: [swapCommand.id] }],
  nodeCreated(node) {
    addBadge(node);
    addReport(node);
  },
  getNodeMenuItems: rerunMenu,

  async setup() {
    const href = new URL("./encore.css", import.meta.url).href;
    document.head.append(element("link", { rel: "stylesheet", href }));
    api.addEventListener("encore.nodes", ({ detail }) => showNews(detail));
    await Promise.all([loadWords(), syncSettings()]);

    let panel;
    app.extensionManager.registerSidebarTab({
      id: "encore",
      icon: "pi pi-database",
      title: "Encore",
      tooltip: t("Encore: what was reused, and why"),
      type: "custom",
      render(container) {
        if (panel?.container === container) return;
        panel?.close();
        panel = new Panel(container);
      },
      destroy() {
        panel?.close();
        panel = undefined;
      },
    });
  },
});
