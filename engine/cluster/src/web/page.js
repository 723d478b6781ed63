// Keeps asking for overview.json, and draws the list of jobs or one of them.
"use strict";

const PATIENCE_MS = 4000;
const SHOWN_CHARACTERS = 300;
const [notice, view, search, words, state] = ["#notice", "#view", "search", "input", "select"].map((own) =>
  document.querySelector(own),
);
// Without any user and password that the page was opened with, which `fetch` would refuse.
const base = location.origin + location.pathname;

function jobList(jobs) {
  const wanted = words.value.toLowerCase().split(/\s+/);
  const isWanted = (job) => {
    const text = `${job.id} ${job.name} ${job.error ?? ""}`.toLowerCase();
    return [job.state, ""].includes(state.value) && wanted.every((word) => text.includes(word));
  };
  const isRunning = (job) => Number(job.state === "Running");
  const shown = jobs.filter(isWanted).reverse().sort((a, b) => isRunning(b) - isRunning(a));
  const columns = {
    Job: (job) => make("a", { href: `#${encodeURIComponent(job.id)}` }, job.id),
    State: (job) => [stateOf(job), " ", stopButton(job)],
    Started: (job) => clock(job.started),
    Time: (job) => seconds(lasting(job.elapsed)),
    Tasks: ({ stages }) => `${sum(stages, tasksDone)} of ${sum(stages, (stage) => stage.tasks)}`,
    GPU: (job) => (job.stages.some(isOnGpu) ? "Yes" : "No"),
    Statement: ({ name }) =>
      make("div", { class: "excerpt" }, name.length > SHOWN_CHARACTERS ? `${name.slice(0, SHOWN_CHARACTERS)}…` : name),
  };
  return make("div", { class: "jobs", "data-key": "jobs" }, table(shown, columns, (job) => job.id));
}

function overview({ jobs, workers, lost }) {
  const cached = workers.flatMap((worker) => worker.cached.map((files) => ({ worker, ...files })));
  const living = table(workers, {
    Address: (worker) => worker.address,
    Threads: (worker) => worker.threads,
    "Device memory": ({ device }) => (device ? size(device.bytes) : "None"),
    Device: ({ device }) => device?.name ?? "None",
  });
  const losses = table(lost.toReversed(), {
    Address: ({ address }) => address,
    Lost: ({ time }) => make("span", { class: "lost" }, clock(time)),
    Cause: ({ cause }) => cause,
  });
  const columns = table(cached, {
    Worker: ({ worker }) => worker.address,
    Size: ({ bytes }) => size(bytes),
    "Files and columns": ({ files, columns }) => [make("div", {}, files), columns.join(", ")],
  });
  return [
    jobList(jobs),
    section("Workers", living),
    lost.length ? section("Lost workers", losses) : [],
    section("Cached on devices", columns),
  ];
}

let latest;
let listPosition = 0;

function draw() {
  if (!latest) return;
  const job = latest.jobs.find(({ id }) => `#${encodeURIComponent(id)}` === location.hash);
  const missing = make("p", { class: "empty" }, "There is no such job. Only the last 200 that ended are kept.");
  search.hidden = location.hash !== "";
  update(view, make("div", {}, job ? details(job) : search.hidden ? missing : overview(latest)));
}

async function ask(path, options) {
  const answer = await fetch(base + path, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

let answered = new Date();

async function refresh() {
  try {
    latest = await (await ask("overview.json")).json();
    [answered, notice.textContent] = [new Date(), ""];
    draw();
  } catch (error) {
    notice.textContent = `No answer since ${answered.toLocaleTimeString()}, so this may be out of date: ${error.message}`;
  }
  view.classList.toggle("stale", notice.textContent !== "");
  setTimeout(refresh, 1000);
}

view.addEventListener("click", ({ target }) => {
  if (!target.dataset.job) return;
  const request = ask("stop", { method: "POST", headers: { "X-Pelton-Stop": target.dataset.job } });
  request.catch((error) => alert(`The job was not stopped: ${error.message}`));
});
search.addEventListener("input", draw);
history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  if (!search.hidden && location.hash === "") listPosition = scrollY;
});
addEventListener("hashchange", () => {
  draw();
  scrollTo(0, location.hash ? 0 : listPosition);
});
refresh();
