// Numbers as people type and read them.

// What is wrong with something that was typed or chosen.
export class Mistake extends Error {}

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const MAYBE_THOUSANDS = /^[-+]?[1-9]\d{0,2},\d{3}$/;

export function parseNumber(typed) {
  const text = typed.trim().replace("−", "-");
  if (!NUMBER.test(text)) throw new Mistake("Write a number, such as 10.5.");
  const decimal = text.replace(",", ".");
  if (MAYBE_THOUSANDS.test(text)) throw new Mistake(`Write ${text.replace(",", "")} or ${decimal}.`);
  return finite(Number(decimal));
}

export function parseJson(text) {
  try {
    return JSON.parse(text, (_, value) => (typeof value === "number" ? finite(value) : value));
  } catch (error) {
    throw error instanceof Mistake ? error : new Mistake(`This is not JSON (${error.message}).`);
  }
}

// An infinity would be sent as null.
function finite(number) {
  if (!Number.isFinite(number)) throw new Mistake("That number is too large.");
  return number;
}

export const clamp = (number, low, high) => Math.min(Math.max(number, low), high);

export const range = (length, at) => Array.from({ length }, (_, i) => at(i));

// To the largest power of ten within the tolerance; with none, to a float32's digits.
export function rounded(number, tolerance) {
  if (!(tolerance > 0)) return Number(number.toPrecision(7));
  const unit = 10 ** Math.floor(Math.log10(tolerance));
  return Number((Math.round(number / unit) * unit).toPrecision(15));
}

export function short(number, digits = 4) {
  const size = Math.abs(number);
  if (size && (size < 1e-6 || size >= 1e12)) return number.toExponential(digits - 1);
  const wholeDigits = Math.round(size).toString().length;
  return number.toLocaleString("en", { maximumSignificantDigits: Math.max(digits, wholeDigits) });
}

// Enough to tell the numbers apart.
export function digitsFor(numbers) {
  const distinctAt = (digits) => new Set(numbers.map((number) => number.toPrecision(digits))).size;
  return [5, 6, 7, 8].find((digits) => distinctAt(digits) === new Set(numbers).size) ?? 9;
}

export const percent = (share) => `${short(100 * share)}%`;

export const counted = (count, noun) => `${short(count)} ${noun}${count === 1 ? "" : "s"}`;
