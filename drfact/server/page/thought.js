// Draws what the reasoner made of a question: its answer, rationale, facts and thought graph.

import { element, shape } from "./graph.js";

const MOST_TRIPLES = 14;

// Subjects, relations and objects each have a column. A node stays where it first appeared.
function drawGraph(frame, { nodes, triples }) {
  const columns = ["concept", "relation", "concept"].map((kind) => [kind, element("div", "column")]);
  const placed = new Map(), shown = triples.slice(0, MOST_TRIPLES);
  for (const triple of shown) {
    triple.forEach((node, role) => {
      const [kind, column] = columns[role];
      if (!placed.has(node)) placed.set(node, column.appendChild(element("div", kind, nodes[node])));
    });
  }
  frame.replaceChildren(...columns.map(([, column]) => column));
  const origin = frame.getBoundingClientRect();
  function edge(...ends) {
    const [a, b] = ends.map((node) => placed.get(node).getBoundingClientRect()).sort((p, q) => p.left - q.left);
    const [y1, y2] = [a, b].map((box) => box.top + box.height / 2 - origin.top);
    const x1 = a.right - origin.left, x2 = b.left - origin.left, middle = (x1 + x2) / 2;
    return shape("path", { d: `M${x1},${y1} C${middle},${y1} ${middle},${y2} ${x2},${y2}` });
  }
  frame.prepend(shape("svg", {}, ...shown.flatMap(([first, middle, last]) => [edge(first, middle), edge(middle, last)])));
}

export function drawThought(section, { answer, rationale, facts, graph }) {
  const frame = element("div", "thought"), left = graph.triples.length - MOST_TRIPLES;
  section.replaceChildren(
    element("h2", "", `The reasoning for “${answer}”`),
    element("p", "rationale", rationale),
    element("ul", "", ...facts.map(({ text }) => element("li", "", text))),
    frame,
    element("small", "", left > 0 ? `The thought graph has ${left} more triples.` : ""),
  );
  drawGraph(frame, graph);
}
