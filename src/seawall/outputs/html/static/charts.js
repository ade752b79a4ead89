// Draws each element that has a data-chart attribute. Call drawCharts(element) after adding more of them.
const drawCharts = (() => {
  "use strict";
  const PALETTE = ["#1f6feb", "#d9620f", "#1a8a5a", "#9a3fc4", "#c4314b", "#0b8a9c", "#8a6d1a", "#d458a8"];
  const FIXED_STROKES = { reference: "#1c2430", envelope: "#a9c6f5" };
  const GREY = "#5b6675";
  const FONT = '12px Inter, system-ui, sans-serif';
  const LANE = 19;
  const MOST_LANES = 4;
  const tone = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
  const PREFIXES = [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"]];
  const iso = (seconds) => new Date(seconds * 1000).toISOString();
  const FORMATS = {
    number(value) {
      const [size, prefix] = PREFIXES.find(([size]) => value >= size) || [1, ""];
      return compact.format(value / size) + prefix;
    },
    share: (value) => `${compact.format(value * 100)}%`,
    time: (value) => iso(value).slice(0, 19).replace("T", " "),
  };

  function timeTicks(plot, ticks, axis, space, step) {
    const clock = (tick) => iso(tick).slice(11, step < 1 ? 23 : step < 60 ? 19 : 16);
    const day = (tick) => iso(tick).slice(0, 10);
    return ticks.map((tick, k) =>
      step >= 86400 ? day(tick) : k && day(tick) === day(ticks[k - 1]) ? clock(tick) : `${clock(tick)}\n${day(tick)}`);
  }

  function axis(kind, logarithmic, more) {
    const isPowerOfTen = (tick) => Math.abs(Math.log10(tick) - Math.round(Math.log10(tick))) < 1e-9;
    const filter = logarithmic ? { filter: (plot, ticks) => ticks.map((t) => (isPowerOfTen(t) ? t : null)) } : {};
    const values = (plot, ticks) => ticks.map((tick) => (tick == null ? "" : FORMATS[kind](tick)));
    return {
      font: FONT, labelFont: FONT, stroke: GREY, ticks: { show: false }, ...filter,
      grid: { stroke: "#e9edf2", width: 1, ...filter }, values: kind === "time" ? timeTicks : values, ...more,
    };
  }

  // Each mark takes the first lane with room for it. Those that find none share the last, without labels.
  function placeMarks(marks, toPixel) {
    const lanes = Array.from({ length: MOST_LANES }, () => []);
    return marks.map((mark) => {
      const [from, to] = [toPixel(mark.start), toPixel(mark.end)];
      const width = Math.max(to - from, 9 + 7 * mark.label.length);
      const left = (from + to - width) / 2;
      const lane = lanes.findIndex((taken) => taken.every(([a, b]) => left > b + 1 || left + width < a - 1));
      if (lane >= 0) lanes[lane].push([left, left + width]);
      return { ...mark, from, to, left, width, lane };
    });
  }

  function drawMarks(plot, marks, lanes) {
    const { ctx, bbox } = plot;
    const ratio = uPlot.pxRatio;
    const [top, height, width] = [bbox.top / ratio, bbox.height / ratio, bbox.width / ratio];
    ctx.save();
    ctx.scale(ratio, ratio);
    ctx.translate(bbox.left / ratio, 0);
    ctx.beginPath();
    ctx.rect(-8, 0, width + 16, top + height);
    ctx.clip();
    Object.assign(ctx, { font: `600 ${FONT}`, textAlign: "center", textBaseline: "middle" });
    for (const mark of placeMarks(marks, (time) => plot.valToPos(time, "x")).reverse()) {
      const span = Math.max(mark.to - mark.from, 1.5);
      ctx.fillStyle = tone(mark.tone);
      ctx.globalAlpha = 0.13;
      if (mark.tone !== "low" && span < width / 6) ctx.fillRect(mark.from, top, span, height);
      ctx.globalAlpha = 1;
      if (mark.lane < 0 || mark.lane >= lanes) {
        ctx.fillRect(mark.from, top - 2, span, 4);
        continue;
      }
      const y = top - 3 - LANE * (mark.lane + 1);
      ctx.fillRect(mark.left, y + 2, mark.width, LANE - 3);
      ctx.fillStyle = "#fff";
      const middle = (Math.max(mark.left, 0) + Math.min(mark.left + mark.width, width)) / 2;
      ctx.fillText(mark.label, middle, y + LANE / 2 + 1);
    }
    ctx.restore();
  }

  function seriesOf(chart) {
    let coloured = 0;
    const spell = (kind) => (plot, value) => (value == null ? "" : FORMATS[kind](value));
    const lines = chart.lines.map((line) => {
      const isReference = line.style === "reference";
      const round = Math.floor(coloured / PALETTE.length);
      const stroke = FIXED_STROKES[line.style] || PALETTE[coloured++ % PALETTE.length];
      return {
        label: line.name, stroke, value: spell(chart.y_axis), points: { show: chart.x.length < 2 },
        width: line.style === "line" ? 1.8 : 1.2, dash: isReference ? [5, 4] : round ? [2, 2 * round] : [],
        fill: line.style === "area" ? `${stroke}26` : undefined, pxAlign: false,
        ...(chart.stepped && !isReference ? { paths: uPlot.paths.stepped({ align: 1 }) } : {}),
      };
    });
    return [{ label: chart.x_name, value: spell(chart.x_axis) }, ...lines];
  }

  function yScale(chart) {
    if (chart.log_y_from) return { distr: 3, range: (plot, low, high) => [chart.log_y_from, high * 1.5] };
    if (chart.y_axis === "share") return { range: [0, 1.02] };
    return chart.from_zero ? { range: (plot, low, high) => [0, high * 1.08 || 1] } : {};
  }

  function draw(element) {
    if (element.firstChild || !element.clientWidth) return;
    const chart = JSON.parse(element.dataset.chart);
    const x = chart.x.map((value) => value + chart.origin);
    const isTime = chart.x_axis === "time";
    const toPixel = (time) => ((time - x[0]) / (x.at(-1) - x[0])) * (element.clientWidth - 80);
    const lanes = Math.max(-1, ...placeMarks(chart.marks, toPixel).map((mark) => mark.lane)) + 1;
    const size = () => ({ width: element.clientWidth, height: chart.height + lanes * LANE });
    const ends = (plot, low, high) => [low, high];
    const plot = new uPlot({
      ...size(),
      class: chart.lines.length > 1 ? null : "alone",
      padding: [10 + lanes * LANE, 24, 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      scales: { x: { time: isTime, ...(chart.log_x ? { distr: 3, range: ends } : {}) }, y: yScale(chart) },
      axes: [
        axis(chart.x_axis, chart.log_x, isTime ? { size: 40, space: 90 } : { size: 26, label: chart.x_name, labelSize: 18 }),
        axis(chart.y_axis, chart.log_y_from, { size: 56, space: 28 }),
      ],
      series: seriesOf(chart),
      legend: { markers: { dash: (plot, k) => (plot.series[k].dash?.length ? "dashed" : "solid") } },
      cursor: { y: false },
      hooks: { draw: [(plot) => drawMarks(plot, chart.marks, lanes)] },
    }, [x, ...chart.lines.map((line) => line.values)], element);
    new ResizeObserver(() => {
      if (element.clientWidth && !matchMedia("print").matches) plot.setSize(size());
    }).observe(element);
  }

  return (root) => root.querySelectorAll("[data-chart]").forEach((element) => {
    if (!element.closest("details:not([open])")) draw(element);
  });
})();

drawCharts(document);
document.addEventListener("toggle", (event) => drawCharts(event.target), true);
