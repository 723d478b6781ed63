// Draws overview.json. Text from a job only ever becomes a text node.
"use strict";

const SHAPES = new Set(["svg", "g", "rect", "path", "text", "title"]);
const MOST_BARS = 400;

function make(tag, attributes, ...children) {
  const element = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children.flat());
  return element;
}

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const lasting = (duration) => duration.secs + duration.nanos / 1e9;
const moment = (time) => time.secs_since_epoch + time.nanos_since_epoch / 1e9;
const seconds = (count) => (count < 1 ? `${Math.round(count * 1000)} ms` : `${count.toFixed(1)} s`);
const attemptsOf = (job) => job.stages.flatMap((stage) => stage.attempts);
const isOnGpu = (stage) => stage.attempts.some((attempt) => attempt.on_gpu);
const stateOf = ({ state }) => make("span", { class: state.toLowerCase() }, state);

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function tasksDone(stage) {
  const latest = new Map(stage.attempts.map((attempt) => [attempt.task, attempt.state]));
  return [...latest.values()].filter((state) => state === "Succeeded").length;
}

/** The last column takes the room that is left. */
function table(title, rows, columns) {
  const cells = Object.values(columns);
  const cell = (row, number) => (value, at) =>
    make("td", { class: at === cells.length - 1 ? "wide" : "" }, value(row, number));
  const header = make("tr", {}, Object.keys(columns).map((name) => make("th", {}, name)));
  const body = rows.map((row, number) => make("tr", {}, cells.map(cell(row, number))));
  return [make("h2", {}, title), rows.length ? make("table", {}, header, body) : make("p", { class: "empty" }, "None")];
}

function overview({ jobs, workers }) {
  const cached = workers.flatMap((worker) => worker.cached.map((files) => ({ worker, ...files })));
  return [
    table("Workers", workers, {
      Address: (worker) => worker.address,
      Threads: (worker) => worker.threads,
      "Device memory": ({ device }) => (device ? size(device.bytes) : ""),
      Device: ({ device }) => device?.name ?? "None",
    }),
    table("Cached on devices", cached, {
      Worker: ({ worker }) => worker.address,
      Size: ({ bytes }) => size(bytes),
      Files: ({ files }) => files,
      Columns: ({ columns }) => columns.join(", "),
    }),
    table("Jobs", jobs.toReversed(), {
      Job: (job) => make("a", { href: `#${encodeURIComponent(job.id)}` }, job.id),
      State: stateOf,
      Started: (job) => new Date(moment(job.started) * 1000).toLocaleTimeString(),
      Time: (job) => seconds(lasting(job.elapsed)),
      Tasks: ({ stages }) => `${sum(stages, tasksDone)} of ${sum(stages, (stage) => stage.tasks)}`,
      GPU: (job) => (job.stages.some(isOnGpu) ? "Yes" : ""),
      Statement: (job) => job.name,
    }),
  ];
}

/** Each stage stands to the right of those that it reads. */
function graph(stages) {
  const [width, height, shown] = [170, 112, 4];
  const places = [];
  const rowsTaken = [];
  for (const { inputs } of stages) {
    const column = Math.max(0, ...inputs.map((input) => places[input].column + 1));
    const row = rowsTaken[column] ?? 0;
    rowsTaken[column] = row + 1;
    places.push({ column, x: 2 + column * (width + 44), y: 2 + row * (height + 14) });
  }
  const edges = stages.flatMap(({ inputs }, number) =>
    inputs.map((input) => {
      const [from, to] = [places[input], places[number]];
      const [x, start, end] = [from.x + width, from.y + height / 2, to.y + height / 2];
      return make("path", { d: `M${x} ${start}C${x + 24} ${start} ${to.x - 24} ${end} ${to.x} ${end}m-6 -4l6 4l-6 4` });
    }),
  );
  const boxes = stages.map((stage, number) => {
    const { operators } = stage;
    const lines = operators.length > shown ? [...operators.slice(0, 2), "…", operators.at(-1)] : operators;
    return make(
      "g",
      { transform: `translate(${places[number].x} ${places[number].y})` },
      make("title", {}, operators.join(", ")),
      make("rect", { class: isOnGpu(stage) ? "stage gpu" : "stage", width, height, rx: 6 }),
      make("text", { class: "title", x: 10, y: 20 }, `Stage ${number}${isOnGpu(stage) ? " · GPU" : ""}`),
      lines.map((line, at) => make("text", { x: 10, y: 42 + 18 * at }, line)),
    );
  });
  const reach = (axis, extent) => Math.max(0, ...places.map((place) => place[axis] + extent + 2));
  return make("div", { class: "drawing" }, make("svg", { width: reach("x", width), height: reach("y", height) }, edges, boxes));
}

function timeline(job) {
  const [left, width, step] = [250, 820, 18];
  const whole = Math.max(lasting(job.elapsed), 1e-6);
  const all = job.stages.flatMap((stage, number) => stage.attempts.map((attempt) => ({ number, ...attempt })));
  const bars = all.slice(0, MOST_BARS).map((attempt, at) => {
    const start = Math.max(0, moment(attempt.started) - moment(job.started));
    const length = attempt.state === "Running" ? whole - start : lasting(attempt.elapsed);
    const bar = {
      class: `bar ${attempt.on_gpu ? "gpu" : ""} ${attempt.state.toLowerCase()}`,
      x: left + (width * start) / whole,
      y: at * step + 3,
      width: Math.max(2, (width * length) / whole),
      height: step - 6,
    };
    return [
      make("text", { y: at * step + 13 }, `Stage ${attempt.number}, task ${attempt.task} · ${attempt.worker}`),
      make("rect", bar, make("title", {}, `${attempt.state}: ${seconds(length)}, ${attempt.rows} rows`)),
    ];
  });
  const y = bars.length * step + 16;
  const axis = [
    make("text", { y }, all.length > MOST_BARS ? `and ${all.length - MOST_BARS} more` : ""),
    make("text", { x: left, y }, "0"),
    make("text", { x: left + width, y, "text-anchor": "end" }, seconds(whole)),
  ];
  return make("div", { class: "drawing" }, make("svg", { width: left + width + 4, height: y + 6 }, bars.flat(), axis));
}

function details(job) {
  const total = (field) => (stage) => sum(stage.attempts, (attempt) => attempt[field]);
  const failures = job.stages.flatMap((stage, number) =>
    stage.attempts.filter((attempt) => attempt.error).map((attempt) => ({ number, ...attempt })),
  );
  return [
    make("h2", {}, `Job ${job.id} · `, stateOf(job), ` · ${seconds(lasting(job.elapsed))}`),
    make("pre", {}, job.name),
    job.error ? make("pre", { class: "failed" }, job.error) : [],
    graph(job.stages),
    table("Stages", job.stages, {
      Stage: (_, number) => number,
      Tasks: (stage) => `${tasksDone(stage)} of ${stage.tasks}`,
      Rows: (stage) => total("rows")(stage).toLocaleString(),
      Shuffled: (stage) => size(total("bytes")(stage)),
      Spilled: (stage) => size(total("spilled_bytes")(stage)),
      Operators: (stage) => stage.operators.join(", "),
    }),
    attemptsOf(job).length ? [make("h2", {}, "Timeline"), timeline(job)] : [],
    failures.length
      ? table("Failed attempts", failures, {
          Stage: ({ number }) => number,
          Task: ({ task }) => task,
          Worker: ({ worker }) => worker,
          Cause: ({ error }) => error,
        })
      : [],
  ];
}

let drawn = "";

async function refresh() {
  const notice = document.querySelector("#notice");
  try {
    const answer = await fetch(`${location.origin}${location.pathname}overview.json`);
    const text = await answer.text();
    notice.textContent = answer.ok ? "" : text;
    // Drawing the same again would undo the reader's selection.
    if (!answer.ok || drawn === location.hash + text) return;
    drawn = location.hash + text;
    const all = JSON.parse(text);
    const job = all.jobs.find(({ id }) => `#${encodeURIComponent(id)}` === location.hash);
    document.querySelector("main").replaceChildren(...(job ? details(job) : overview(all)).flat());
  } catch (error) {
    notice.textContent = `No answer: ${error.message}`;
  }
}

addEventListener("hashchange", refresh);
setInterval(refresh, 1000);
refresh();
