// Draws an answer's chains from top to bottom: the question's concepts, a row for each hop, and
// the answer. Users' text only ever becomes text nodes.

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export const percent = (share) => (share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function marked(text, names) {
  const escaped = names.filter(Boolean).map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!escaped.length) return [text];
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}])((?:${escaped.join("|")})(?:e?s)?)(?![\\p{L}\\p{N}])`, "iu");
  return text.split(pattern).map((part, at) => (at % 2 ? element("mark", "", part) : part));
}

function citation({ id, source, place, other_sources: others }) {
  const more = others.length > 2 ? ` and ${others.length - 2} more` : "";
  const also = others.length ? `; also in ${others.slice(0, 2).join(", ")}${more}` : "";
  return element("small", "source", (source ? [source, place].filter(Boolean).join(", ") : id) + also);
}

export function passage(hit) {
  return element("div", "fact", element("small", "", hit.title), element("p", "", hit.text), citation(hit));
}

// The answer's place counts characters, not the UTF-16 units that a string is sliced by.
function withAnswer({ text, bridge }, { start, end }) {
  const part = (from, to) => [...text].slice(from, to).join("");
  return [...marked(part(0, start), [bridge]), element("mark", "", part(start, end)), ...marked(part(end), [bridge])];
}

function card(step, hop, content) {
  return element(
    "div", "fact",
    element("small", "", `Hop ${hop + 1} · weight ${percent(step.weight)}`, step.title ? ` · ${step.title}` : ""),
    element("p", "", ...content),
    citation(step),
  );
}

// Chains that begin alike share their cards. Each of the others has a column to itself.
function build(answer, chains) {
  const sorted = [...chains].sort((a, b) => lead(a) - lead(b));
  function lead({ chain }) { return chains.findIndex((other) => other.chain[0].id === chain[0].id); }
  const depth = Math.max(...chains.map(({ chain }) => chain.length));
  const [concepts, ...hops] = Array.from({ length: depth + 1 }, () => element("div", "row"));
  const goal = element("div", "concept answer", answer.concept);
  const nodes = new Map(), edges = [];
  concepts.classList.add("concepts");
  for (const { chain, share } of sorted) {
    const main = chain === answer.chain;
    let last, key = "";
    hops.forEach((row, hop) => {
      const step = chain[hop];
      if (!step) return row.append(element("div", "fact gap"));
      key += JSON.stringify(step.id);
      if (!nodes.has(key)) {
        const placed = main && hop === chain.length - 1 && answer.start !== null;
        const names = [step.bridge, chain[hop + 1]?.bridge ?? answer.concept];
        const node = card(step, hop, placed ? withAnswer(step, answer) : marked(step.text, names));
        nodes.set(key, node);
        node.classList.toggle("main", main);
        row.append(node);
        if (last) edges.push({ from: last, to: node, label: step.bridge ?? "", share, main });
        for (const name of hop ? [] : step.asked) {
          if (!nodes.has(`=${name}`)) nodes.set(`=${name}`, concepts.appendChild(element("div", "concept", name)));
          edges.push({ from: nodes.get(`=${name}`), to: node, label: "", share: 0, main });
        }
      }
      last = nodes.get(key);
    });
    edges.push({ from: last, to: goal, label: `${percent(share)} of the score`, share, main });
  }
  return { rows: [concepts, ...hops, element("div", "row", goal)].filter((row) => row.firstChild), edges };
}

function lines(frame, edges) {
  const origin = frame.getBoundingClientRect(), paths = [], labels = [];
  for (const { from, to, label, share, main } of edges) {
    const a = from.getBoundingClientRect(), b = to.getBoundingClientRect();
    const x1 = a.left + a.width / 2 - origin.left, y1 = a.bottom - origin.top;
    const x2 = b.left + b.width / 2 - origin.left, y2 = b.top - origin.top;
    const ends = to.matches(".answer"), bend = Math.max(y1, y2 - (ends ? 30 : 52)), middle = (bend + y2) / 2;
    paths.push(shape("path", {
      d: `M${x1},${y1} V${bend} C${x1},${middle} ${x2},${middle} ${x2},${y2}`,
      class: main ? "main" : "", "stroke-width": 1.2 + 3 * share,
    }));
    if (label) labels.push(shape("text", { x: ends ? x1 : x2, y: ends ? bend - 8 : y2 - 14 }, label.slice(0, 40)));
  }
  return shape("svg", {}, ...paths, ...labels);
}

export function draw(frame, answer) {
  const others = answer.others.filter(({ share }) => share >= 0.01);
  const chains = [answer, ...others].slice(0, frame.clientWidth < 520 ? 2 : 3);
  const { rows, edges } = build(answer, chains);
  frame.replaceChildren(...rows);
  frame.prepend(lines(frame, edges));
}
