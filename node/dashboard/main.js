// The frame around every page, and which page an address means.

import { ApiError, call } from "./api.js";
import { fill, h } from "./dom.js";
import { clusterPage } from "./pages/cluster.js";
import { editorPage } from "./pages/editor.js";
import { groupPage } from "./pages/group.js";
import { groupsPage } from "./pages/groups.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { lineagePage } from "./pages/lineage.js";
import { overviewPage } from "./pages/overview.js";
import { topicPage } from "./pages/topic.js";
import { topicsPage } from "./pages/topics.js";
import { current } from "./route.js";
import { themeButton } from "./theme.js";
import { badge, empty } from "./widgets.js";

/** @typedef {import("./page.js").Page} Page */

/** @type {{path: string, title: string, page: Page, item?: Page}[]} */
const SECTIONS = [
  { path: "", title: "Overview", page: overviewPage },
  { path: "topics", title: "Topics", page: topicsPage, item: topicPage },
  { path: "groups", title: "Groups", page: groupsPage, item: groupPage },
  { path: "jobs", title: "Jobs", page: jobsPage, item: jobPage },
  { path: "sql", title: "SQL", page: editorPage },
  { path: "lineage", title: "Lineage", page: lineagePage },
  { path: "cluster", title: "Cluster", page: clusterPage },
];
const VERDICT_INTERVAL_MS = 4000;

const [menu, verdict, main] = [h("nav", { "aria-label": "Sections" }), h("div", { class: "verdict" }), h("main")];
let leaving = new AbortController();
/** The other nodes' dashboards, for when this one stops answering. @type {HTMLElement[]} */
let others = [];

function show() {
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.remove();
  const [path = "", name] = current().segments;
  const section = SECTIONS.find((each) => each.path === path);
  const page = name === undefined ? section?.page : section?.item;
  document.title = [name, section?.title, "Skidway"].filter(Boolean).join(" · ");
  fill(
    menu,
    SECTIONS.map((each) => h("a", { href: `#/${each.path}`, "aria-current": each === section && "page" }, each.title)),
  );
  fill(main, page ? page(leaving.signal, name ?? "") : empty("There is no such page", "Choose one from the menu."));
}

async function showVerdict() {
  try {
    if (!document.hidden) {
      const { health, node, brokers } = await call("ClusterView", "/cluster");
      const elsewhere = brokers.filter((broker) => broker.id !== node && broker.http_address);
      others = elsewhere.map(({ id, http_address }) => h("a", { href: `//${http_address}/` }, `Open node ${id}`));
      fill(verdict, h("a", { href: "#/" }, badge(health.verdict)), h("small", {}, `Seen from node ${node}`));
    }
  } catch (error) {
    // Asking again would only fill the node's log with denials.
    if (error instanceof ApiError && error.status === 403) return fill(verdict, h("small", {}, error.message));
    fill(verdict, badge("no answer", "bad"), others);
  }
  setTimeout(showVerdict, VERDICT_INTERVAL_MS);
}

const brand = h("a", { class: "brand", href: "#/" }, h("img", { src: "assets/icon.svg", alt: "" }), "Skidway");
document.body.append(h("aside", {}, brand, menu, verdict, themeButton()), main);
addEventListener("hashchange", show);
show();
showVerdict();
