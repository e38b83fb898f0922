// Draws how a layer's main pieces lie in tiles: a square for each position, a frame for each tile.
const CELL = 13;
const LEFT = 44;
const TOP = 15;
const COLUMNS = 32;
const MOST_TILES_DOWN = 2;

function draw(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  parent.append(element);
  return element;
}

const number = (value) => value.toLocaleString("en-US");

// Up to `most` of the indices below `count`. null stands for those left out before the last.
function some(count, most) {
  if (count <= most) return [...Array(count).keys()];
  return [...Array(Math.max(most - 2, 1)).keys(), null, count - 1];
}

// Draws one piece at `x`, and gives the x at which it ends.
function drawPiece(svg, x, { shape: [, height, width], tile: [tileHeight, tileWidth] }, rows) {
  for (const across of some(Math.ceil(width / tileWidth), COLUMNS / tileWidth)) {
    if (across === null) {
      draw(svg, "text", { x: x + CELL, y: TOP + 4 * CELL, "text-anchor": "middle" }, "\u22ef");
      x += 2 * CELL;
      continue;
    }
    for (let row = 0; row < rows; row++) {
      for (let column = 0; column < tileWidth; column++) {
        const used = row < height && across * tileWidth + column < width;
        draw(svg, "rect", {
          class: used ? "sample" : "padding",
          x: x + column * CELL + 1,
          y: TOP + row * CELL + 1,
          width: CELL - 2,
          height: CELL - 2,
        });
      }
    }
    for (let row = 0; row < rows; row += tileHeight) {
      const size = { width: tileWidth * CELL, height: tileHeight * CELL };
      draw(svg, "rect", { class: "tile", x, y: TOP + row * CELL, ...size });
    }
    x += tileWidth * CELL;
  }
  return x;
}

function drawDepth(svg, y, { shape: [, , , channels], tile: [, , depth] }) {
  const stored = Math.ceil(channels / depth) * depth;
  const box = { x: LEFT, y, height: 9 };
  draw(svg, "rect", { class: "padding", ...box, width: 160 });
  draw(svg, "rect", { class: "sample", ...box, width: (160 * channels) / stored });
  draw(svg, "text", { x: LEFT - 5, y: y + 8, "text-anchor": "end" }, "depth");
  draw(svg, "text", { x: LEFT + 168, y: y + 8 }, `${number(channels)} of ${number(stored)} channels used`);
}

// Sample numbers are known only where the model itself has a single row or column.
function drawRowStarts(svg, layer) {
  if (!["folded", "height_one"].includes(layer.form)) return;
  const height = layer.pieces.shape[1];
  const rowLength = Math.ceil(layer.shape.at(-1) / height);
  for (let row = 0; row < Math.min(height, layer.pieces.tile[0]); row++) {
    const place = { x: LEFT - 5, y: TOP + row * CELL + 10, "text-anchor": "end" };
    draw(svg, "text", place, number(row * rowLength));
  }
}

function drawTiles(figure, layer) {
  const { count, shape: [, height, width], tile: [tileHeight, tileWidth] } = layer.pieces;
  const rows = Math.min(Math.ceil(height / tileHeight), MOST_TILES_DOWN) * tileHeight;
  const bottom = TOP + rows * CELL;
  const svg = draw(figure, "svg", {
    viewBox: `0 0 ${LEFT + (COLUMNS + 2) * CELL} ${bottom + 20}`,
    role: "img",
    "aria-label": layer.layout,
  });
  const columns = Math.ceil(width / tileWidth) * tileWidth;
  const fit = Math.max(Math.floor((COLUMNS + 1) / (columns + 1)), 1);
  let x = LEFT;
  for (let piece = 0; piece < Math.min(count, fit); piece++) {
    const cropped = rows < height ? `, ${rows} of ${number(height)} rows` : "";
    const label = fit === 1 ? `piece 1 of ${number(count)}${cropped}` : `piece ${piece + 1}`;
    draw(svg, "text", { x, y: TOP - 5 }, label);
    x = drawPiece(svg, x, layer.pieces, rows) + CELL;
  }
  if (fit > 1 && count > fit) draw(svg, "text", { x: x - 6, y: TOP + 4 * CELL }, "\u22ef");
  drawRowStarts(svg, layer);
  drawDepth(svg, bottom + 8, layer.pieces);
}

function showLayer(figure, layer) {
  const caption = document.createElement("figcaption");
  figure.replaceChildren(caption);
  if (!layer) {
    caption.textContent = "This model has no such layer.";
  } else if (!layer.fill || !layer.pieces.tile) {
    caption.textContent = `No tiles to show${layer.layout ? ": " + layer.layout : ""}.`;
  } else {
    const { count, shape, tile } = layer.pieces;
    caption.textContent =
      `${layer.layout}: ${number(count)} ${count === 1 ? "piece" : "pieces"} of ` +
      `${shape.slice(1).join(" x ")}, in tiles of ${tile.join(" x ")} that are ${layer.fill} full.`;
    drawTiles(figure, layer);
  }
}
