import { draw, element, passage, percent } from "./graph.js";
import { drawThought } from "./thought.js";

const [form, question, token, status, main, list, why, graph, thought, near] = [
  "#ask", "#question", "#token", "#status", "main", "#answers div", "#why", "#graph", "#thought", "#nearest",
].map((selector) => document.querySelector(selector));
const explains = fetch("health").then((reply) => reply.json()).then((health) => health.explains, () => false);
let shown, explained, latest = 0;

// A token comes in the fragment, which no server or log sees, and lasts as long as the tab.
token.value = new URLSearchParams(location.hash.slice(1)).get("token") ?? sessionStorage.token ?? "";
sessionStorage.token = token.value;
history.replaceState(null, "", location.pathname);

function show(answer) {
  shown = answer;
  why.textContent = `Why “${answer.concept}”`;
  draw(graph, answer);
}

function option(answer, rank) {
  const radio = Object.assign(element("input", ""), { type: "radio", name: "answer", checked: !rank });
  radio.addEventListener("change", () => show(answer));
  return element("label", "", radio, element("span", "", answer.concept), element("small", "", percent(answer.score)));
}

async function post(route, text) {
  const headers = { "Content-Type": "application/json" };
  if (token.value) headers.Authorization = `Bearer ${(sessionStorage.token = token.value)}`;
  const body = JSON.stringify({ question: text, top: 8, chains: 3 });
  const response = await fetch(route, { method: "POST", headers, body }).catch(() => {
    throw new Error("The server did not answer. Is it still running?");
  });
  token.hidden = response.status !== 401;
  if (!token.hidden) {
    token.focus();
    throw new Error("Enter the server's token, and ask again.");
  }
  const result = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  if (!response.ok) throw new Error(result.detail);
  return result;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest, text = question.value;
  status.textContent = "Searching…";
  const { answers = [], nearest = [], concepts, message } = await post("ask", text).catch((error) => error);
  if (turn !== latest) return;
  main.hidden = !answers.length;
  thought.hidden = true;
  near.hidden = !nearest.length;
  near.lastChild.replaceChildren(...nearest.map(passage));
  list.replaceChildren(...answers.map(option));
  if (answers.length) show(answers[0]);
  status.textContent = message ?? (
    !answers.length ? "Not found: the documents do not seem to answer this."
    : !concepts.length ? "The question names no concept of this index. These are only the nearest."
    : answers.length === 1 ? "1 answer, with the facts that support it."
    : `${answers.length} answers. Choose one, or use Tab and the arrow keys, to see its chains.`
  );
  if (!answers.length || !(await explains)) return;
  const result = await post("explain", text).catch((error) => error);
  if (turn !== latest) return;
  if (result.message) return void (status.textContent = result.message);
  thought.hidden = false;
  drawThought(thought, (explained = result));
});

addEventListener("resize", () => {
  if (!main.hidden) show(shown);
  if (!thought.hidden) drawThought(thought, explained);
});
