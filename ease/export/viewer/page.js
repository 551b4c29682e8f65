// The viewer of an exported page, on deck.gl. Users' text is only ever set as textContent.
const $ = (selector) => document.querySelector(selector);
const scene = JSON.parse($("#scene").textContent);
const { objects } = scene;
const classBoxes = [...document.querySelectorAll("#legend input")];
const NONE = -1;
const FEWEST_POINTS = 50_000;
const SLOW_FRAME_MS = 50;
const FIELD_OF_VIEW = 30;

async function unpack(text, Type) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(stream).arrayBuffer());
}

const xyz = await unpack(scene.xyz, Float32Array);
const owner = await unpack(scene.owner, Int32Array);
const light = await unpack(scene.light, Uint8Array);
const belowCeiling = await unpack(scene.belowCeiling, Uint8Array);
const colours = {};
for (const [name, text] of Object.entries(scene.colours)) colours[name] = await unpack(text, Uint8Array);

let drawn; // what is on screen: positions, colours and the owner of each point
let selected = NONE;
let moving = false;
let pointsWhileMoving = owner.length; // they are shuffled, so the first ones are an even sample

// Which objects pass the slider and the legend's boxes. Updates the counts on the way.
function filterObjects() {
  const least = Math.fround($("#score").value);
  const ticked = new Set(classBoxes.filter((box) => box.checked).map((box) => Number(box.value)));
  const counts = new Map();
  const shown = objects.score.map((score, row) => {
    if (Math.fround(score) < least) return false;
    counts.set(objects.class[row], (counts.get(objects.class[row]) ?? 0) + 1);
    return ticked.has(objects.class[row]);
  });
  for (const box of classBoxes) {
    box.parentElement.querySelector("output").value = (counts.get(Number(box.value)) ?? 0).toLocaleString("en");
  }
  $("#score-value").value = least.toFixed(2);
  $("#total").value = shown.filter(Boolean).length.toLocaleString("en");
  return shown;
}

function paint() {
  const shown = filterObjects();
  if (!shown[selected]) selected = NONE;
  const colouring = $("[name=colouring]:checked").value;
  const source = colours[colouring];
  const perObject = colouring === "instance" || colouring === "class";
  const shadow = colouring === "photo" ? 0.3 : 0.6;
  const background = $("#background").checked;
  const ceiling = $("#ceiling").checked;
  const positions = new Float32Array(xyz.length);
  const rgba = new Uint8Array(4 * owner.length).fill(255);
  const owners = new Int32Array(owner.length);
  let count = 0;
  for (let i = 0; i < owner.length; i++) {
    const row = owner[i] !== NONE && shown[owner[i]] ? owner[i] : NONE;
    if (row === NONE && (!background || !(ceiling || belowCeiling[i]))) continue;
    const at = 3 * (perObject ? row + 1 : i); // per-object tables start with the background's colour
    const brightness = 1 - shadow * (1 - light[i] / 255);
    const fade = selected === NONE || row === selected ? 0 : 0.5;
    for (let axis = 0; axis < 3; axis++) {
      positions[3 * count + axis] = xyz[3 * i + axis];
      rgba[4 * count + axis] = source[at + axis] * brightness * (1 - fade) + 235 * fade;
    }
    owners[count++] = row;
  }
  const attributes = {
    getPosition: { value: positions, size: 3 },
    getColor: { value: rgba, size: 4, normalized: true },
  };
  drawn = { length: count, attributes, owners };
  describe();
  draw();
}

function draw() {
  const count = moving ? Math.min(drawn.length, pointsWhileMoving) : drawn.length;
  const points = count > 0 && new PointsLayer({
    id: "points", data: drawn, count, pickable: true,
    diameter: 2.4 * scene.spacing * Math.sqrt(drawn.length / count) * $("#size").value,
  });
  const box = selected !== NONE && new deck.LineLayer({
    id: "box", data: boxEdges(selected), getColor: [32, 36, 44], getWidth: 1.5,
    getSourcePosition: (edge) => edge[0], getTargetPosition: (edge) => edge[1],
  });
  viewer.setProps({ layers: [points, box] });
}

// Each slow frame halves the number of points that are drawn while the view moves.
async function keepUp() {
  const start = performance.now();
  await new Promise(requestAnimationFrame);
  if (performance.now() - start < SLOW_FRAME_MS || pointsWhileMoving <= FEWEST_POINTS) return;
  pointsWhileMoving = Math.max(pointsWhileMoving >> 1, FEWEST_POINTS);
  draw();
}

function boxEdges(row) {
  const [centre, size, yaw] = [objects.centre[row], objects.size[row], objects.yaw[row]];
  const corner = (bits) => {
    const [along, across, up] = size.map((side, axis) => side * (((bits >> axis) & 1) - 0.5));
    return [
      centre[0] + along * Math.cos(yaw) - across * Math.sin(yaw),
      centre[1] + along * Math.sin(yaw) + across * Math.cos(yaw),
      centre[2] + up,
    ];
  };
  return [0, 1, 2, 3, 4, 5, 6, 7].flatMap((bits) =>
    [1, 2, 4].filter((bit) => !(bits & bit)).map((bit) => [corner(bits), corner(bits | bit)]));
}

function describe() {
  $("#card").hidden = selected === NONE;
  if (selected === NONE) return;
  const [length, width, height] = objects.size[selected].map((side) => `${side.toFixed(2)} m`);
  const facts = {
    Instance: objects.instance[selected],
    Score: objects.score[selected].toFixed(2),
    Length: length, Width: width, Height: height,
    Points: objects.points[selected].toLocaleString("en"),
  };
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  $("#card h2").textContent = $(`#legend [value="${objects.class[selected]}"] + .name`).textContent;
  $("#card dl").replaceChildren(
    ...Object.entries(facts).flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
}

// A camera that holds the whole of the scene's box, which is centred on the origin.
function camera({ azimuth, elevation, axes }) {
  const { clientWidth, clientHeight } = $("#view");
  const [across, up, depth] = axes.map((axis) =>
    axis.reduce((sum, part, i) => sum + Math.abs(part) * scene.extent[i], scene.spacing));
  const perspective = depth * Math.tan((FIELD_OF_VIEW * Math.PI) / 360) / clientHeight;
  const zoom = -Math.log2(1.04 * Math.max(across / clientWidth, up / clientHeight) + perspective / 2);
  // Perspective enlarges the near, lower half, so aim a little below the middle.
  const target = axes[1].map((part) => -0.07 * up * axes[1][2] * part);
  return { target, rotationOrbit: -azimuth, rotationX: elevation, zoom, minZoom: zoom - 3, maxZoom: zoom + 10 };
}

function fail(error) {
  $("#status").hidden = false;
  $("#status").textContent = `This page needs a browser with WebGL 2 turned on. (${error.message})`;
}

const viewer = new deck.Deck({
  parent: $("#view"),
  views: new deck.OrbitView({ orbitAxis: "Z", fovy: FIELD_OF_VIEW, near: 0.05, far: 2000 }),
  viewState: camera(scene.views.oblique),
  controller: { doubleClickZoom: false },
  deviceProps: { webgl: { antialias: false } },
  pickingRadius: 4,
  layerFilter: ({ renderPass }) => renderPass !== "picking:hover", // would redraw on every mouse move
  onViewStateChange: ({ viewState }) => viewer.setProps({ viewState }),
  onClick: ({ layer, index }) => {
    selected = layer ? drawn.owners[index] : NONE;
    paint();
  },
  onInteractionStateChange: ({ isDragging, isZooming }) => {
    if (moving === Boolean(isDragging || isZooming)) return;
    moving = !moving;
    draw();
  },
  onAfterRender: () => {
    $("#status").hidden = true;
    if (moving) keepUp();
  },
  onError: fail,
});

let pending;
$("aside").addEventListener("input", ({ target }) => {
  if (target.id === "size") return draw();
  cancelAnimationFrame(pending);
  pending = requestAnimationFrame(paint);
});
for (const [name, view] of Object.entries(scene.views)) {
  $(`#${name}`).addEventListener("click", () => viewer.setProps({ viewState: camera(view) }));
}
paint();
