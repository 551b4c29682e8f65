// The viewer of an exported page, on deck.gl. Users' text is only ever set as textContent.
const $ = (selector) => document.querySelector(selector);
const scene = JSON.parse($("#scene").textContent);
const { objects } = scene;
const classBoxes = [...document.querySelectorAll("#legend input")];
const surfaceBoxes = [...document.querySelectorAll("#surfaces input")];
const NONE = -1;
const FEWEST_POINTS = 50_000;
const SLOW_FRAME_MS = 50;
const FIELD_OF_VIEW = 30;
const CLICK_PIXELS = 5; // a press that moves further is a drag
const PALE = 235;
const FADE_UNSELECTED = 0.5;
const FADE_UNTICKED = 0.8;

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
const surface = await unpack(scene.surface, Int32Array);
const inCeiling = await unpack(scene.inCeiling, Uint8Array);
const pointColours = {};
for (const [name, text] of Object.entries(scene.pointColours)) pointColours[name] = await unpack(text, Uint8Array);

let drawn = { length: 0 }; // what is on screen: positions, colours and the owner of each point
let shown; // for each object, whether it passes the filters
let selected = NONE;
let moving = false;
let picking = false;
let pointsWhileMoving = owner.length; // they are shuffled, so the first ones are an even sample

const colouring = () => $("[name=colouring]:checked").value;
const tickedClasses = (boxes) => new Set(boxes.filter((box) => box.checked).map((box) => Number(box.value)));
const className = (row) => scene.classNames[objects.class[row]];

// Applies the slider and the legend's boxes, and updates the counts.
function filterObjects() {
  const least = Math.fround($("#score").value);
  const ticked = tickedClasses(classBoxes);
  const counts = new Map();
  shown = objects.score.map((score, row) => {
    if (Math.fround(score) < least) return false;
    counts.set(objects.class[row], (counts.get(objects.class[row]) ?? 0) + 1);
    return ticked.has(objects.class[row]);
  });
  for (const box of classBoxes) {
    box.parentElement.querySelector("output").value = (counts.get(Number(box.value)) ?? 0).toLocaleString("en");
  }
  $("#score-value").value = least.toFixed(2);
  $("#total").value = shown.filter(Boolean).length.toLocaleString("en");
}

function paint() {
  const shownSurfaces = tickedClasses(surfaceBoxes);
  const ofPoint = pointColours[colouring()];
  const [ofObject, ofSurface] = [scene.objectColours[colouring()], scene.surfaceColours[colouring()]];
  const grey = ofObject?.at(NONE);
  const shadow = colouring() === "photo" ? 0.3 : 0.6;
  const background = $("#background").checked;
  const ceiling = $("#ceiling").checked;
  const positions = new Float32Array(xyz.length);
  const rgba = new Uint8Array(4 * owner.length).fill(255);
  const owners = new Int32Array(owner.length);
  let count = 0;
  for (let i = 0; i < owner.length; i++) {
    const row = owner[i] !== NONE && shown[owner[i]] ? owner[i] : NONE;
    const ticked = row !== NONE || shownSurfaces.has(surface[i]);
    const isSelected = row !== NONE && row === selected;
    if (!(ticked || background) || (inCeiling[i] && !ceiling && !isSelected)) continue;
    let fade = selected === NONE || isSelected ? 0 : FADE_UNSELECTED;
    // By instance or class, what is unticked turns grey. Colours of the points' own fade instead.
    if (ofPoint && !ticked && (owner[i] !== NONE || surface[i] !== NONE)) fade = FADE_UNTICKED;
    const source = ofPoint ?? (!ticked ? grey : row === NONE ? ofSurface[surface[i]] : ofObject[row]);
    const at = ofPoint ? 3 * i : 0;
    const brightness = 1 - shadow * (1 - light[i] / 255);
    for (let axis = 0; axis < 3; axis++) {
      positions[3 * count + axis] = xyz[3 * i + axis];
      rgba[4 * count + axis] = source[at + axis] * brightness * (1 - fade) + PALE * fade;
    }
    owners[count++] = row;
  }
  const attributes = {
    getPosition: { value: positions, size: 3 },
    getColor: { value: rgba, size: 4, normalized: true },
  };
  drawn = { length: count, attributes, owners };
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
  $("#card h2").textContent = className(selected);
  $("#card dl").replaceChildren(
    ...Object.entries(facts).flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
}

// A camera that holds the whole of a box. The scene's own is centred on the origin.
function camera({ azimuth, elevation, axes }, extent = scene.extent, centre = [0, 0, 0]) {
  const { clientWidth, clientHeight } = $("#view");
  const [across, up, depth] = axes.map((axis) =>
    axis.reduce((sum, part, i) => sum + Math.abs(part) * extent[i], scene.spacing));
  const perspective = depth * Math.tan((FIELD_OF_VIEW * Math.PI) / 360) / clientHeight;
  const zoom = -Math.log2(1.04 * Math.max(across / clientWidth, up / clientHeight) + perspective / 2);
  // Perspective enlarges the near, lower half, so aim a little below the middle.
  const target = axes[1].map((part, i) => centre[i] - 0.07 * up * axes[1][2] * part);
  return { target, rotationOrbit: -azimuth, rotationX: elevation, zoom, minZoom: zoom - 3, maxZoom: zoom + 10 };
}

function goTo(row) {
  const { minZoom } = camera(scene.views.oblique);
  const side = 2 * Math.max(...objects.size[row], 10 * scene.spacing);
  viewer.setProps({ viewState: { ...camera(scene.views.oblique, [side, side, side], objects.centre[row]), minZoom } });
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
  layerFilter: ({ isPicking }) => picking || !isPicking, // deck.gl would pick on every move and press
  onViewStateChange: ({ viewState }) => viewer.setProps({ viewState }),
  onLoad: () => $("#view canvas").setAttribute("aria-label", "3D view"),
  onInteractionStateChange: ({ isDragging, isZooming }) => {
    if (moving === Boolean(isDragging || isZooming)) return;
    moving = !moving;
    draw();
  },
  onAfterRender: () => {
    if (drawn.owners) $("#status").hidden = true;
    if (moving) keepUp();
  },
  onError: fail,
});

const list = new ObjectList($("#list"), $("#columns"), {
  columns: [
    { name: "Class", value: className },
    { name: "Id", value: (row) => objects.instance[row] },
    { name: "Score", value: (row) => objects.score[row], text: (score) => score.toFixed(2), largestFirst: true },
    { name: "Height", value: (row) => objects.size[row][2], text: (side) => `${side.toFixed(2)} m`, largestFirst: true },
    { name: "Points", value: (row) => objects.points[row], text: (count) => count.toLocaleString("en"), largestFirst: true },
  ],
  colour: (row) => scene.objectColours[colouring()]?.[row],
  onSelect: select,
  onOpen: goTo,
});

let pending;
function select(row) {
  selected = row;
  list.select(row);
  describe();
  cancelAnimationFrame(pending);
  pending = requestAnimationFrame(paint);
}

function refresh() {
  filterObjects();
  list.show([...shown.keys()].filter((row) => shown[row]));
  select(shown[selected] ? selected : NONE);
}

function tick(wanted) {
  for (const box of [...classBoxes, ...surfaceBoxes]) box.checked = wanted(box.value);
  refresh();
}

function objectAt({ clientX, clientY }) {
  const { left, top } = $("#view").getBoundingClientRect();
  picking = true;
  const hit = viewer.pickObject({ x: clientX - left, y: clientY - top, radius: 4 });
  picking = false;
  return hit ? drawn.owners[hit.index] : NONE;
}

// deck.gl's own click has a time limit, which a slow hand or a slow machine misses.
let press;
$("#view").addEventListener("pointerdown", (event) => {
  press = event.isPrimary && event.button === 0 ? event : undefined;
});
addEventListener("pointermove", ({ clientX, clientY }) => {
  if (press && Math.hypot(clientX - press.clientX, clientY - press.clientY) > CLICK_PIXELS) press = undefined;
});
addEventListener("pointerup", ({ pointerId }) => {
  if (press?.pointerId === pointerId && viewer.isInitialized) select(objectAt(press));
  press = undefined;
});
addEventListener("keydown", ({ key }) => key === "Escape" && select(NONE));

$("#controls").addEventListener("input", ({ target }) => (target.id === "size" ? draw() : refresh()));
$("#all").addEventListener("click", () => tick(() => true));
for (const button of document.querySelectorAll("[data-only]")) {
  button.addEventListener("click", () => {
    if (scene.classNames[button.dataset.only] === "ceiling") $("#ceiling").checked = true;
    tick((index) => index === button.dataset.only);
  });
}
for (const [name, view] of Object.entries(scene.views)) {
  $(`#${name}`).addEventListener("click", () => viewer.setProps({ viewState: camera(view) }));
}
refresh();
