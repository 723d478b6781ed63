// Draws one job.
"use strict";

const MOST_BARS = 400;

const counted = (stage) => stage.attempts.filter((attempt) => !attempt.is_superseded);
const total = (stage, field) => sum(counted(stage), (attempt) => attempt[field]);
const tasksDone = (stage) => stage.merged_tasks + counted(stage).filter(({ state }) => state === "Succeeded").length;
const isOnGpu = (stage) => counted(stage).some((attempt) => attempt.on_gpu);

function device(stage) {
  if (!isOnGpu(stage)) return "CPU";
  const isWhole = counted(stage).every((own) => own.on_gpu) && !stage.notes.some((note) => note.startsWith("On the CPU"));
  return isWhole ? "GPU" : "GPU and CPU";
}

/** From the start of its first attempt to the end of its last. */
function timeOf({ attempts }) {
  const starts = attempts.map((attempt) => moment(attempt.started));
  const ends = attempts.map((attempt, at) => starts[at] + lasting(attempt.elapsed));
  return attempts.length ? ends.reduce((a, b) => Math.max(a, b)) - starts.reduce((a, b) => Math.min(a, b)) : 0;
}

/** Each stage stands just left of the leftmost one that reads it. */
function graph(stages) {
  const [width, height, shown] = [170, 112, 4];
  const places = stages.map(() => ({ depth: 0 }));
  for (let number = stages.length - 1; number >= 0; number--) {
    for (const input of stages[number].inputs) if (input < number) places[input].depth = Math.max(places[input].depth, places[number].depth + 1);
  }
  let rows = 0;
  const place = (number) => {
    const isNew = (input) => input < number && places[input].row === undefined;
    const inputs = stages[number].inputs.flatMap((input) => (isNew(input) ? place(input) : []));
    places[number].row = inputs.length ? (inputs[0] + inputs.at(-1)) / 2 : rows++;
    return places[number].row;
  };
  const read = new Set(stages.flatMap((stage) => stage.inputs));
  stages.forEach((_, number) => read.has(number) || place(number));
  const deepest = Math.max(0, ...places.map(({ depth }) => depth));
  places.forEach((own) => Object.assign(own, { x: 2 + (deepest - own.depth) * (width + 44), y: 2 + own.row * (height + 14) }));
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
      make("title", {}, stage.details.join("\n")),
      make("rect", { class: isOnGpu(stage) ? "stage gpu" : "stage", width, height, rx: 6 }),
      make("text", { class: "title", x: 10, y: 20 }, `Stage ${number}${isOnGpu(stage) ? ` · ${device(stage)}` : ""}`),
      lines.map((line, at) => make("text", { x: 10, y: 42 + 18 * at }, line)),
    );
  });
  const reach = (axis, extent) => Math.max(0, ...places.map((own) => own[axis] + extent + 2));
  return make("div", { class: "drawing" }, make("svg", { width: reach("x", width), height: reach("y", height) }, edges, boxes));
}

function timeline(job) {
  const [left, width, step] = [250, 820, 18];
  const whole = Math.max(lasting(job.elapsed), 1e-6);
  const all = job.stages.flatMap((stage, number) => stage.attempts.map((attempt) => ({ number, ...attempt })));
  const bars = all.slice(0, MOST_BARS).map((attempt, at) => {
    const start = Math.max(0, moment(attempt.started) - moment(job.started));
    const length = lasting(attempt.elapsed);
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

const stopButton = ({ id, state }) => (state === "Running" ? make("button", { "data-job": id }, "Stop") : []);

function details(job) {
  const failures = job.stages.flatMap((stage, number) =>
    stage.attempts.filter((attempt) => attempt.error).map((attempt) => ({ number, ...attempt })),
  );
  const stages = table(job.stages, {
    Stage: (_, number) => number,
    Time: (stage) => seconds(timeOf(stage)),
    Tasks: (stage) => `${tasksDone(stage)} of ${stage.tasks}`,
    "Rows read": (stage) => total(stage, "rows_read").toLocaleString(),
    "Bytes read": (stage) => size(total(stage, "bytes_read")),
    Rows: (stage) => total(stage, "rows").toLocaleString(),
    Shuffled: (stage) => size(total(stage, "bytes")),
    Spilled: (stage) => size(total(stage, "spilled_bytes")),
    On: device,
    Steps: (stage) => [
      (stage.details.length ? stage.details : stage.operators).map((line) => make("div", {}, line)),
      stage.notes.map((note) => make("div", { class: "note" }, note)),
    ],
  });
  const causes = table(failures, {
    Stage: ({ number }) => number,
    Task: ({ task }) => task,
    Worker: ({ worker }) => worker,
    Cause: ({ error }) => error,
  });
  return [
    make("h2", {}, `Job ${job.id} · `, stateOf(job), ` · ${seconds(lasting(job.elapsed))} `, stopButton(job)),
    make("pre", { "data-key": job.id }, job.name),
    job.error ? make("pre", { class: "failed" }, job.error) : [],
    job.stages.length ? section("Stages", graph(job.stages), stages) : [],
    job.stages.some((stage) => stage.attempts.length) ? section("Timeline", timeline(job)) : [],
    failures.length ? section("Failed attempts", causes) : [],
  ];
}
