// What goes below the picture: findings, notes and the counts of memory accesses.

import { formatCount, html } from "./dom.js";

function drawFinding(finding) {
  const [headline, ...details] = finding.split("\n");
  return html("pre", { class: "pg-finding" }, html("b", {}, headline), ...details.map((line) => `\n${line}`));
}

function drawAccesses(accesses) {
  const cost = (total, requests) => {
    if (total === null) return "";
    return requests > 0 ? `${formatCount(total)} (${+(total / requests).toFixed(1)} a request)` : "0";
  };
  const columns = [
    ["Line", (access) => `${access.line ?? ""}`],
    ["Access", (access) => `${access.kind} ${access.array}`],
    ["Memory", (access) => access.space],
    ["Warp requests", (access) => formatCount(access.requests)],
    ["32-byte sectors", (access) => cost(access.sectors, access.requests)],
    ["Bank passes", (access) => cost(access.passes, access.requests)],
  ].filter(([, spell]) => accesses.some(spell));
  const headings = columns.map(([heading]) => html("th", {}, heading));
  const rows = accesses.map((access) =>
    html("tr", {}, ...columns.map(([, spell]) => html("td", {}, spell(access)))),
  );
  return html(
    "details",
    { class: "pg-accesses" },
    html("summary", { class: "pg-quiet" }, "Memory accesses (modelled, not measured)"),
    html("table", {}, html("thead", {}, html("tr", {}, ...headings)), html("tbody", {}, ...rows)),
  );
}

export function drawReports(scene) {
  return [
    ...scene.findings.map(drawFinding),
    ...scene.notes.map((note) => html("div", { class: "pg-note pg-quiet" }, note)),
    ...(scene.accesses.length > 0 ? [drawAccesses(scene.accesses)] : []),
  ];
}
