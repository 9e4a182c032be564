// One field of the form for each kind of feature.

import { labelOf } from "./features.js";
import { Mistake, parseJson, parseNumber } from "./numbers.js";
import { blank, drawPicture, howItIsRead, readPicture } from "./picture.js";
import { element, note, option, say } from "./view.js";

let made = 0;

class Field {
  constructor(feature, input) {
    this.feature = feature;
    this.input = input;
    this.note = note("");
    this.note.id = `field-note-${made++}`;
    input.setAttribute("aria-describedby", this.note.id);
    this.node = element("div", {}, element("label", {}, feature.name, input), this.note);
  }

  // Undefined, if what stands there is a mistake; the note then says which.
  read() {
    let value, words;
    try {
      value = this.parse(this.input.value);
      words = this.hint(value);
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      words = error.message;
    }
    say(this.note, words, value === undefined);
    this.input.ariaInvalid = value === undefined;
    return value;
  }

  write(value) {
    this.input.value = JSON.stringify(value);
  }

  hint() {
    return "";
  }
}

// Its input is plain text: one of type "number" silently drops what it does not know, such as a comma.
class NumberField extends Field {
  constructor(feature) {
    super(feature, element("input", { spellcheck: false, placeholder: feature.mayBeMissing ? "missing" : "" }));
  }

  parse(text) {
    const { mayBeMissing, isWhole, isCategory, low, high } = this.feature;
    if (mayBeMissing && !text.trim()) return null;
    const number = parseNumber(text);
    if (isWhole && !Number.isInteger(number)) throw new Mistake("Write a whole number.");
    if (isCategory && (number < low || number > high)) throw new Mistake(`Write a number from ${low} to ${high}.`);
    return number;
  }

  hint(number) {
    const { hint, mayBeMissing } = this.feature;
    const reading = this.input.value.includes(",") ? `read as ${number}; ` : "";
    return `${reading}${hint}${mayBeMissing ? "; empty if missing" : ""}`;
  }
}

class MenuField extends Field {
  constructor(feature) {
    super(feature, element("select", {}, ...feature.choices.map((value) => option(JSON.stringify(value), labelOf(value)))));
  }

  parse(text) {
    if (!text) throw new Mistake("Choose one."); // the address named a value that is not on offer
    return JSON.parse(text);
  }
}

class ListField extends Field {
  constructor(feature) {
    super(feature, element("textarea", { rows: 5, spellcheck: false }));
    this.node.className = "wide";
  }

  parse(text) {
    return parseJson(text);
  }

  hint() {
    return `${this.feature.leaf.shape.join(" × ")} numbers, as JSON`;
  }
}

class PictureField extends Field {
  #canvas = element("canvas", { role: "img", ariaLabel: "What the policy is sent" });
  #picture; // or the mistake that stands in its place

  constructor(feature) {
    super(feature, element("input", { type: "file", accept: "image/*,.json" }));
    this.node.className = "wide";
    this.node.append(this.#canvas);
    this.input.oninput = () => this.#load(this.input.files[0]);
    this.write(blank(feature.leaf));
  }

  parse() {
    if (this.#picture instanceof Error) throw this.#picture;
    return this.#picture;
  }

  write(picture) {
    this.#picture = picture;
    this.#canvas.hidden = picture instanceof Error;
    if (!this.#canvas.hidden) drawPicture(this.#canvas, picture, this.feature.leaf);
  }

  hint() {
    return `${this.input.files.length ? "" : "Blank, until you choose a file. "}${howItIsRead(this.feature.leaf)}`;
  }

  async #load(file) {
    const { leaf } = this.feature;
    if (!file) return this.write(blank(leaf));
    this.write(new Mistake("Reading the file…"));
    const picture = await readPicture(file, leaf).catch((error) => new Mistake(error.message));
    if (file !== this.input.files[0]) return;
    this.write(picture);
    this.node.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

export function fieldFor(feature) {
  const field = new { number: NumberField, menu: MenuField, list: ListField, picture: PictureField }[feature.kind](feature);
  if ("typical" in feature) field.write(feature.typical);
  return field;
}
