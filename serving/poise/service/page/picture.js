// A picture as a policy takes it: from a file to numbers, and from numbers to the screen.

import { Mistake, parseJson } from "./numbers.js";
import { flat, nest, sizeOf } from "./space.js";

const SHORTEST_SIDE = 5;
const BRIGHTNESS = [0.299, 0.587, 0.114]; // of red, green and blue

// Its numbers run through planes, then rows, then columns, then channels. Null if it is no picture.
export function layoutOf({ type, shape, dtype }) {
  if (type !== "Box") return null;
  let sides = shape;
  if (shape.length === 2 && ["uint8", "bool"].includes(dtype)) sides = [1, ...shape, 1];
  if (shape.length === 3) sides = shape[0] < Math.min(shape[1], shape[2]) ? [...shape, 1] : [1, ...shape];
  const [planes, height, width, channels] = sides;
  if (sides.length !== 4 || Math.min(height, width) < SHORTEST_SIDE) return null;
  const colourStride = channels === 3 ? 1 : channels === 1 && planes === 3 ? height * width : 0; // 0 for grey
  return { planes, height, width, channels, colourStride };
}

// The numbers for black and for white.
function scaleOf({ low, high, dtype }) {
  const [black, white] = [low, high].map((bound) => flat(bound)[0]);
  if (black !== null && white !== null && Math.abs(white - black) < 2 ** 16) return [black, white];
  return [0, dtype.startsWith("float") ? 1 : 255];
}

export const blank = (leaf) => nest(leaf.shape, Array(sizeOf(leaf)).fill(scaleOf(leaf)[0]).values());

export function howItIsRead(leaf) {
  const { planes, height, width, channels, colourStride } = layoutOf(leaf);
  const copies = (planes * channels) / (colourStride ? 3 : 1);
  const colours = `${colourStride ? "colour" : "grey"}${copies > 1 ? `, repeated ${copies} times` : ""}`;
  const [black, white] = scaleOf(leaf);
  return `A picture is stretched to ${width} wide by ${height} high, in ${colours}, from ${black} to ${white}. A JSON file is sent as it is.`;
}

export async function readPicture(file, leaf) {
  if (/\.json$/i.test(file.name)) return parseJson(await file.text());
  const { height, width, channels, colourStride } = layoutOf(leaf);
  const pixels = await pixelsOf(file, width, height);
  const [black, white] = scaleOf(leaf);
  const isWhole = !leaf.dtype.startsWith("float");
  const numbers = Array.from({ length: sizeOf(leaf) }, (_, i) => {
    const pixel = 4 * (Math.floor(i / channels) % (height * width));
    const byte = colourStride
      ? pixels[pixel + (Math.floor(i / colourStride) % 3)]
      : BRIGHTNESS.reduce((sum, weight, colour) => sum + weight * pixels[pixel + colour], 0);
    const number = black + ((white - black) * byte) / 255;
    return isWhole ? Math.round(number) : Number(number.toPrecision(5));
  });
  return nest(leaf.shape, numbers.values());
}

async function pixelsOf(file, width, height) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Mistake(`${file.name} is no picture that this browser can read.`);
  });
  const pen = new OffscreenCanvas(width, height).getContext("2d");
  pen.imageSmoothingQuality = "high";
  pen.fillRect(0, 0, width, height); // what is transparent becomes black
  pen.drawImage(bitmap, 0, 0, width, height);
  return pen.getImageData(0, 0, width, height).data;
}

// Of several frames, the first.
export function drawPicture(canvas, value, leaf) {
  const { height, width, channels, colourStride } = layoutOf(leaf);
  const [black, white] = scaleOf(leaf);
  const numbers = flat(value);
  const image = new ImageData(width, height);
  for (let pixel = 0; pixel < width * height; pixel++) {
    const byteOf = (colour) => (255 * (numbers[pixel * channels + colour * colourStride] - black)) / (white - black);
    image.data.set([byteOf(0), byteOf(1), byteOf(2), 255], 4 * pixel);
  }
  Object.assign(canvas, { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
}
